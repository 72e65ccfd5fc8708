"""A plan as an MSCCL XML file, which is proved as it will be read before it is kept."""

import os
from pathlib import Path

from plait._formats import msccl
from plait._formats.msccl_export import export
from plait._formats.schedule import Claim, Source
from plait._util.files import write_atomically
from plait.algorithms.timeline import order_table
from plait.check import prove
from plait.errors import PlanError
from plait.plan import Plan
from plait.schedules.verdict import judge


def save_xml(plan: Plan, path: str | os.PathLike[str]) -> list[str]:
    """Returns the limits of the GPU runtimes' loaders that the file breaks."""
    try:
        prove(plan)
        text, broken_limits = export(plan, order_table(plan)[:, 0])
        _prove_as_read(Source(Path(path), text), plan)
    except PlanError as error:
        raise PlanError(f"{os.fspath(path)} is not written: {error}") from None
    write_atomically(path, text.encode())
    return broken_limits


def _prove_as_read(source: Source, plan: Plan) -> None:
    """With no claim, so that a rooted file must show its root as it will to any later reader."""
    (schedule,) = msccl.read(source, Claim())
    verdict = judge(schedule)
    if not verdict.ok or verdict.plan is None:
        reasons = "\n".join(map(str, verdict.findings or verdict.schedule.warnings))
        raise PlanError(f"the XML could not be proved when it was read back:\n{reasons}")
    # The reader only warns of a hang that spares some sizes.
    if hangs := [warning for warning in schedule.warnings if "hangs on a GPU" in warning]:
        raise PlanError(f"the XML {hangs[0]}")
    if (root := verdict.plan.collective.root) != plan.collective.root:
        raise PlanError(f"the XML names no root, and its messages point to rank {root}")

"""Plans as text, as JSON and in files. The forms load on first use, to keep start-up short."""

import os
from importlib import import_module

from plait._util.files import write_atomically
from plait.errors import PlanError
from plait.plan.model import Plan


def to_text(plan: Plan) -> str:
    from plait.plan.text_writer import write

    return write(_require_whole(plan))


def from_text(text: str, source: str = "") -> Plan:
    """The origin of each task is its line, in the file that `source` names."""
    from plait.plan.text_reader import read

    return read(text.removeprefix("\ufeff"), source)


def to_json(plan: Plan) -> str:
    from plait.plan.json_form import write

    return write(_require_whole(plan))


def from_json(text: str) -> Plan:
    from plait.plan.json_form import read

    return read(text.removeprefix("\ufeff"))


def save_plan(plan: Plan, path: str | os.PathLike[str]) -> list[str]:
    """Write MSCCL XML if the name ends in .xml, JSON if in .json, and else text.

    A reader never sees half a file. XML is proved before it is kept, and PlanError says why a plan
    has none. Returns a sentence for each limit of MSCCL's or RCCL's loader that the XML breaks.
    """
    name = os.fspath(path).lower()
    if name.endswith(".xml"):
        # By name, because XML needs the prover and the reader, which build on this package.
        broken_limits: list[str] = import_module("plait.schedules.saving").save_xml(plan, path)
        return broken_limits
    write = to_json if name.endswith(".json") else to_text
    write_atomically(path, write(plan).encode(errors="replace"))
    return []


def _require_whole(plan: Plan) -> Plan:
    if plan.known_faults:
        first = plan.known_faults[0]
        raise PlanError(
            "the plan is not written: its file has faults that a plan's own forms cannot hold, "
            f"so the copy could pass for correct; the first is {first.kind}: {first.message}"
        )
    return plan

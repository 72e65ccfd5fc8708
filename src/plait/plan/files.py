"""Plans as text, as JSON and in files. The forms load on first use, to keep start-up short."""

import os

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


def save_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    """Write JSON if the name ends in .json, and else text. A reader never sees half a file."""
    write = to_json if os.fspath(path).lower().endswith(".json") else to_text
    write_atomically(path, write(plan).encode(errors="replace"))


def _require_whole(plan: Plan) -> Plan:
    if plan.known_faults:
        first = plan.known_faults[0]
        raise PlanError(
            "the plan is not written: its file has faults that a plan's own forms cannot hold, "
            f"so the copy could pass for correct; the first is {first.kind}: {first.message}"
        )
    return plan

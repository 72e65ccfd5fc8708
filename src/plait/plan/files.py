"""Plans as text, as JSON and in files. The forms load on first use, to keep start-up short."""

import os

from plait.errors import PlanError
from plait.files import write_atomically
from plait.plan.model import Plan

MAX_FILE_BYTES = 1 << 29


def to_text(plan: Plan) -> str:
    from plait.plan.text_writer import write

    return write(plan)


def from_text(text: str, source: str = "") -> Plan:
    """The origin of each task is its line, in the file that `source` names."""
    from plait.plan.text_reader import read

    return read(text.removeprefix("\ufeff"), source)


def to_json(plan: Plan) -> str:
    from plait.plan.json_form import write

    return write(plan)


def from_json(text: str) -> Plan:
    from plait.plan.json_form import read

    return read(text.removeprefix("\ufeff"))


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Read a plan in either form, without proving it.

    Raises OSError if the file cannot be opened, and PlanError if it holds no plan.
    """
    from pathlib import Path

    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(data) > MAX_FILE_BYTES:
            raise PlanError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig", "replace")
        if text.lstrip().startswith(("{", "[")):
            return from_json(text)
        return from_text(text, Path(path).name)
    except PlanError as error:
        raise PlanError(f"{path}: {error}") from None


def save_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    """Write JSON if the name ends in .json, and else text. A reader never sees half a file."""
    write = to_json if os.fspath(path).lower().endswith(".json") else to_text
    write_atomically(path, write(plan).encode(errors="replace"))

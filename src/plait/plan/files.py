"""Plans as text, as JSON and in files. The forms load on first use, to keep start-up short."""

import os

from plait.errors import PlanError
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
    from pathlib import Path

    target = Path(path)
    data = (to_json if target.suffix.lower() == ".json" else to_text)(plan).encode(errors="replace")
    if target.exists() and not target.is_file():
        target.write_bytes(data)  # A pipe or device must not be replaced.
        return
    target = target.resolve()
    temporary = target.with_name(f".plait-{os.urandom(8).hex()}")
    try:
        with temporary.open("xb") as file:
            try:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None

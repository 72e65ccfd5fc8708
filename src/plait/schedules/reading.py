"""Tells a file's format from its content, and hands it to that format's reader."""

import codecs
import os
import re
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path

from plait._formats.files import read_bytes
from plait._formats.schedule import Case, Claim, Schedule, Source
from plait._formats.text import repeated, text_of
from plait.errors import PlanError
from plait.plan import from_json, from_text
from plait.schedules.foreign import XML_PROLOG, foreign_format

Reader = Callable[[Source, Claim], Iterable[Schedule]]

NO_CLAIM = Claim()
FORMATS = (
    "MSCCL or RCCL XML, MSCCL++ JSON, SCCL's JSON, a log with HCCL task dumps, "
    "a CCU launch file, a batch pattern, or a Plait plan"
)


def read_schedules(path: str | os.PathLike[str], claim: Claim = NO_CLAIM) -> Iterable[Schedule]:
    """Raises OSError if the file cannot be opened, and PlanError if it holds no schedule."""
    source = _source(Path(path))
    return _reader_for(source.text)(source, claim)


def _source(path: Path) -> Source:
    data = read_bytes(path)
    return Source(path, text_of(data), data.startswith(codecs.BOM_UTF8))


def _reader_for(text: str) -> Reader:
    first_line = _first_statement(text).lower()
    if re.match(XML_PROLOG + r"<algo\b", text, re.DOTALL):
        return _reader_in("_formats.msccl")
    if first_line.startswith("{"):
        if re.search(r'"format"\s*:\s*"plait-ccu', text, re.IGNORECASE):
            return _reader_in("ccu.launch")
        if re.search(r'"format"\s*:\s*"plait-plan', text, re.IGNORECASE):
            return _read_own
        if re.search(r'sccl_type"\s*:', text):
            return _reader_in("_formats.sccl")
        _refuse_by_name(text)
        if re.search(r'"gpus"\s*:', text):
            return _reader_in("_formats.mscclpp")
        if re.search(r'"format"\s*:', text):
            return _read_own
    if first_line.startswith("plait-batch"):
        return _reader_in("_formats.batch")
    if first_line.startswith("plait-plan"):
        return _read_own
    if import_module("plait._formats.hccl.marks").has_dump(text):
        return _reader_in("_formats.hccl")
    if import_module("plait.ccu.forms").has_microcode(text):
        return _reader_in("ccu.forms")
    _refuse_by_name(text)
    # What is left of these has the wrong shape, and their readers can say where.
    if first_line.startswith("<"):
        return _reader_in("_formats.msccl")
    if first_line.startswith("{"):
        return _reader_in("_formats.mscclpp")
    if not text or text.isspace():
        raise PlanError("the file is empty")
    if "\0" in text[:1024]:
        raise PlanError(
            "the file is not UTF-8 text; if it is UTF-16, save it as UTF-8, "
            "and if it is CCU microcode, name it in a launch file (see docs/checker/ccu.md)"
        )
    raise PlanError(f"no schedule was found: it begins with {first_line!r}; allowed: {FORMATS}")


def _refuse_by_name(text: str) -> None:
    if name := foreign_format(text):
        raise PlanError(f"the file is {name}")


def _first_statement(text: str) -> str:
    """The start of the first line that is neither blank nor a comment."""
    match = re.match(repeated(r"\s++|#.*+") + "(.{0,40})", text)
    return match[1] if match else ""


def _reader_in(module: str) -> Reader:
    """Only the reader that is needed is loaded: checking a small file is mostly start-up."""
    reader: Reader = import_module(f"plait.{module}").read
    return reader


def _read_own(source: Source, claim: Claim) -> list[Schedule]:
    is_json = _first_statement(source.text).startswith("{")
    plan = from_json(source.text) if is_json else from_text(source.text, source.path.name)
    stated = plan.collective
    if claim.collective not in (None, stated.name) or claim.root not in (None, stated.root):
        root = "" if stated.root is None else f" with root {stated.root}"
        raise PlanError(f"the plan states that it is for {stated.name}{root}; change that in it")
    return [Schedule((Case(plan),), len(plan))]

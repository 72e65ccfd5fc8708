"""Opens a file, tells its format from its content, and hands it to that format's reader."""

import os
import re
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path

from plait.errors import PlanError
from plait.formats.schedule import Case, Claim, Schedule, Source
from plait.plan import from_json, from_text

MAX_FILE_BYTES = 1 << 29
# Real schedules shrink up to 60 times. A small file is not held to this.
MAX_PACKING_RATIO, ALWAYS_UNPACKED_BYTES = 200, 1 << 26
GZIP_MARK = b"\x1f\x8b"

Reader = Callable[[Source, Claim], Iterable[Schedule]]


def read_schedules(path: str | os.PathLike[str], claim: Claim = Claim()) -> Iterable[Schedule]:  # noqa: B008
    """Raises OSError if the file cannot be opened, and PlanError if it holds no schedule."""
    source = Source(Path(path), read_text(Path(path)))
    return _reader_for(source.text)(source, claim)


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise PlanError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    if data.startswith(GZIP_MARK):
        data = _unpacked(data)
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def _unpacked(packed: bytes) -> bytes:
    import gzip
    import io
    import zlib

    limit = min(MAX_FILE_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * len(packed)))
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise PlanError(f"the gzip data is damaged or cut short: {error}") from None
    if len(data) > limit:
        raise PlanError(
            f"the file unpacks to more than {limit >> 20} MiB, the limit for "
            f"{len(packed)} bytes of gzip"
        )
    return data


def _reader_for(text: str) -> Reader:
    def module(name: str) -> Reader:
        reader: Reader = import_module(f"plait.{name}").read
        return reader

    if re.match(r"\s*<", text):
        return module("formats.msccl")
    if re.match(r"\s*\{", text):
        if re.search(r'"format"\s*:\s*"plait-ccu', text):
            return module("ccu.launch")
        if re.search(r'"gpus"\s*:', text):
            return module("formats.mscclpp")
        return lambda source, claim: [Schedule((Case(plan := from_json(source.text)),), len(plan))]
    if re.search(r"^\s*plait-batch", text, re.M):
        return module("formats.batch")
    if re.search(r"^\s*plait-plan", text, re.M):
        return lambda source, claim: [Schedule((Case(plan := from_text(source.text)),), len(plan))]
    return module("formats.hccl")

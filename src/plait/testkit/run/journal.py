"""The journal: a file to which each result is appended, so that no interruption loses one."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec
import platformdirs

from plait.errors import ArgumentError
from plait.testkit import sources
from plait.testkit.job import Job
from plait.testkit.results import CaseResult
from plait.testkit.sources import Source

HEADER = b'{"format":"plait-test-journal","version":1}\n'
KEPT_SECONDS = 30 * 24 * 3600


class Line(msgspec.Struct):
    case: str  # a digest, so that a case that was edited since is run again
    result: CaseResult
    sources: list[Source] | None = None  # those that no earlier line has; None in old journals


class Journal:
    """The journal of one job, in the user's cache folder. Without `resume` it starts empty."""

    def __init__(self, job: Job, resume: bool) -> None:
        self._file = _opened(_path(job), resume)
        self._offsets: dict[int, int] = {}
        self._lines = msgspec.json.Decoder(Line)
        self._sources: set[Source] = set()
        self._unwritten: list[Source] = []
        self._last_written = os.fstat(self._file.fileno()).st_mtime
        if not (end := self._index() if resume else 0):
            self._clear()
        elif end < self._file.seek(0, os.SEEK_END):
            self._file.truncate(end)  # A killed run may have left half a line.

    def drop_if_outdated(self, started: list[Source]) -> Path | None:
        """Empties itself if a file that its results depend on has changed, and gives that path."""
        if not self._offsets:
            changed = None
        elif self._sources:
            changed = sources.first_change(self._sources, set(started))
        else:
            changed = sources.first_newer(started, self._last_written)
        if changed is not None:
            self._clear()
        self.note(started)
        return changed

    def note(self, found: Iterable[Source]) -> None:
        """Keeps the sources, to be written with the next result."""
        for source in found:
            if source not in self._sources and sources.is_checkable(source):
                self._sources.add(source)
                self._unwritten.append(source)

    def find(self, case_id: int, case: str) -> CaseResult | None:
        if (offset := self._offsets.get(case_id)) is None:
            return None
        self._file.seek(offset)
        line = self._lines.decode(self._file.readline())
        return line.result if line.case == _digest(case.encode()) else None

    def add(self, case: str, result: CaseResult) -> None:
        line = msgspec.json.encode(Line(_digest(case.encode()), result, self._unwritten)) + b"\n"
        self._offsets[result.id], self._unwritten = self._append(line), []

    def close(self) -> None:
        self._file.close()

    def _clear(self) -> None:
        self._offsets, self._sources = {}, set()
        self._file.truncate(0)
        self._append(HEADER)

    def _append(self, line: bytes) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(line)
        self._file.flush()
        return offset

    def _index(self) -> int:
        self._file.seek(0)
        if (first := self._file.readline()) != HEADER:
            if first.endswith(b"\n"):
                raise ArgumentError("the run to resume was made by a later Plait; upgrade Plait")
            return 0
        end = len(HEADER)
        with suppress(msgspec.DecodeError):
            while (line := self._file.readline()).endswith(b"\n"):
                entry = self._lines.decode(line)
                self._sources.update(entry.sources or ())
                if entry.sources is not None or not _used_former_default(entry.result):
                    self._offsets[entry.result.id] = end
                end += len(line)
        return end


def _used_former_default(result: CaseResult) -> bool:
    """Before sources were kept, `default` was a rule that passed wrong kernels."""
    return any(
        check.metrics.get("max_abs_error") != 0
        for comparison in result.comparisons
        if comparison.standard.partition(" ")[0] in ("default", "stand_quantize")
        for check in comparison.outputs
    )


def _path(job: Job) -> Path:
    """Limits and places to save at may change between a run and its resumption."""
    same_results = msgspec.structs.replace(
        job, timeout=0, max_case_bytes=None, max_worker_bytes=None, save_folder=None
    )
    identity = msgspec.json.encode([os.fsencode(Path.cwd()), same_results])
    return platformdirs.user_cache_path("plait") / "tests" / f"{_digest(identity)}.jsonl"


def _opened(path: Path, resume: bool) -> IO[bytes]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for old in path.parent.glob("*.jsonl"):
            with suppress(FileNotFoundError):
                if old != path and old.stat().st_mtime < time.time() - KEPT_SECONDS:
                    old.unlink()
        file = path.open("a+b")
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if not resume:
            return TemporaryFile()  # It can still run; it just cannot be resumed.
        cause = "it is still going" if isinstance(error, BlockingIOError) else error
        raise ArgumentError(f"the run cannot be resumed: {cause}") from None
    return file


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()

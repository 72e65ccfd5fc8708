"""Each result is appended to a file as it comes: no interruption loses one, and none is held."""

import fcntl
import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec
import platformdirs

from plait.errors import ArgumentError
from plait.testkit.job import Job
from plait.testkit.results import CaseResult

HEADER = b'{"format":"plait-test-journal","version":1}\n'
KEPT_SECONDS = 30 * 24 * 3600


class Line(msgspec.Struct):
    case: str  # a digest, so that a case that was edited since is run again
    result: CaseResult


class Journal:
    """One for each job, in the user's cache folder. Without `resume` it starts empty."""

    def __init__(self, job: Job, resume: bool) -> None:
        self._file = _opened(_path(job), resume)
        self._offsets: dict[int, int] = {}
        self._lines = msgspec.json.Decoder(Line)
        end = self._index() if resume else 0
        self._file.truncate(end)  # A killed run may have left half a line.
        if not end:
            self._append(HEADER)

    def find(self, case_id: int, case: str) -> CaseResult | None:
        if (offset := self._offsets.get(case_id)) is None:
            return None
        self._file.seek(offset)
        line = self._lines.decode(self._file.readline())
        return line.result if line.case == _digest(case.encode()) else None

    def add(self, case: str, result: CaseResult) -> None:
        line = msgspec.json.encode(Line(_digest(case.encode()), result)) + b"\n"
        self._offsets[result.id] = self._append(line)

    def close(self) -> None:
        self._file.close()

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
                self._offsets[self._lines.decode(line).result.id] = end
                end += len(line)
        return end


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

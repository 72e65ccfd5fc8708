"""Finds which rank's failure caused the others, from their exits and what they wrote to stderr.

The order of exits is not enough. A rank that raises closes its communicator on the way out, and
its peers may get PeerLostError and exit while it is still tearing down.
"""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from plait._launch.launcher import Exit

RANK_PREFIX = re.compile(rb"^\[rank\d+\]: ")  # PyTorch puts it before each line of a traceback.
ABORT = re.compile(rb"plait: rank \d+ aborts the job with code (\d+): ")  # see _mpi/errors.py
LINE_BYTES = 2000
STALE_SECONDS = 5.0  # What a rank printed longer than this before the first failure, it survived.


@dataclass
class Evidence:
    """The exceptions that one rank's stderr has shown."""

    unfinished: bytes = b""
    in_traceback: bool = False
    exception: str = ""
    exception_time: float = 0  # Both times are 0 if it never happened.
    lost_peer_time: float = 0
    abort_status: int | None = None

    def forget_before(self, moment: float) -> None:
        if self.exception_time < moment:
            self.exception_time = 0
        if self.lost_peer_time < moment:
            self.lost_peer_time = 0

    def read(self, data: bytes) -> None:
        *lines, rest = (self.unfinished + data).split(b"\n")
        self.unfinished = rest[:LINE_BYTES]
        for line in lines:
            line = RANK_PREFIX.sub(b"", line[:LINE_BYTES])
            if line.startswith(b" "):  # Quoted source, which may name any error.
                continue
            if abort := ABORT.search(line):
                self.abort_status = int(abort[1])
            if b"PeerLostError" in line:
                self.lost_peer_time = time.monotonic()
            if self.in_traceback:
                self.exception = line.decode(errors="replace")
                self.exception_time = time.monotonic()
            self.in_traceback = line.startswith(b"Traceback (most recent call last)")


class RootCause:
    """The finder of the rank that failed first."""

    def __init__(self) -> None:
        self._evidence: dict[int, Evidence] = defaultdict(Evidence)
        self.abort_status: int | None = None  # that the first rank to abort the job has asked for

    def listen(self, rank: int, stream: int, data: bytes) -> None:
        if stream == 2:
            self._evidence[rank].read(data)
            if self.abort_status is None:
                self.abort_status = self._evidence[rank].abort_status

    def culprit(self, exits: Sequence[Exit]) -> Exit | None:
        """The earliest failure that does not follow from another; None if nothing failed."""
        failures = [end for end in exits if end.code != 0]
        for end in failures:
            self._evidence[end.rank].forget_before(failures[0].time - STALE_SECONDS)
        return min(failures, key=self._order, default=None)

    def explain(self, exits: Sequence[Exit]) -> str | None:
        """Which rank failed first and how; None if none failed."""
        if not (first := self.culprit(exits)):
            return None
        evidence = self._evidence[first.rank]
        how = f"raised {evidence.exception}" if self.has_raised(first) else first.describe()
        message = f"rank {first.rank} failed first: it {how}"
        # If nobody failed for a reason of its own, a peer left without making its calls.
        left = [f"rank {end.rank}" for end in exits if end.code == 0 and not end.stopped]
        if evidence.lost_peer_time and left:
            message += f" (exited with status 0: {', '.join(left)})"
        return message

    def has_raised(self, end: Exit) -> bool:
        return bool(self._evidence[end.rank].exception_time) and (end.code == 1 or end.stopped)

    def _order(self, end: Exit) -> tuple[int, float]:
        evidence = self._evidence[end.rank]
        lost_peer = bool(evidence.lost_peer_time)
        if (
            self.abort_status is not None
            and evidence.abort_status is None
            and not self.has_raised(end)
        ):
            return 2, end.time  # It has only followed.
        if self.has_raised(end):
            return lost_peer, min(end.time, evidence.exception_time)
        return 2 if end.stopped else lost_peer, end.time

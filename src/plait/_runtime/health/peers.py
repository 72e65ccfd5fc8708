"""What this rank knows of the others: from shared memory on its host, and by report elsewhere."""

import math
import time
from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING

from plait import _core
from plait._runtime.health.gossip import StatusReport
from plait._runtime.process import PeerProcess, exited

if TYPE_CHECKING:
    from plait._runtime.health.control_plane import ControlPlane

# A rank whose wait has not ticked for this long is not waiting, but busy or stopped.
SILENT_SECONDS = 0.3
# The last report of a rank on another host may take a longer way than the end of its connection.
LAST_REPORT_SECONDS = 0.4
ANSWER_SECONDS = 0.4


class State(IntEnum):
    OPEN = 0
    CLOSING = 1
    CLOSED = 2
    FAILED = 3


class Peers:
    def __init__(
        self,
        engine: _core.Engine,
        rank: int,
        size: int,
        local: dict[int, PeerProcess],
        timeout: float,
    ) -> None:
        self._engine, self._rank, self._size, self._timeout = engine, rank, size, timeout
        self.local = local
        self.control_plane: ControlPlane | None = None

    def connect(self, peers: Iterable[int]) -> None:
        """Have the data links to these ranks opened, where they are needed."""
        if self.control_plane is not None:
            self.control_plane.connect(peers)

    def exited(self) -> set[int]:
        gone = exited(self.local)
        if self.control_plane is not None:
            long_ago = time.monotonic() - LAST_REPORT_SECONDS
            vanished = self.control_plane.gossip.vanished_at.copy()
            gone |= {
                rank for rank, at in vanished.items() if at < long_ago and rank not in self.local
            }
        return gone

    def out_of_touch(self) -> frozenset[int]:
        """Those that have gone, nobody knows how or after which call."""
        return frozenset() if self.control_plane is None else self.control_plane.gossip.out_of_touch

    def reports(self, since: float = 0.0) -> list[StatusReport]:
        """A rank on another host that has not spoken since then counts as waiting for nobody."""
        reports = []
        for rank in range(self._size):
            if self.control_plane is None or rank in self.local:
                reports.append(_status(self._engine, rank, self._timeout))
            elif self.control_plane.gossip.heard_at[rank] < since:
                reports.append(
                    self.control_plane.gossip.reports[rank]._replace(
                        waits_for=None, seconds_since_flow=math.inf
                    )
                )
            else:
                reports.append(self.control_plane.gossip.reports[rank])
        return reports

    def fresh_reports(self) -> list[StatusReport]:
        """Ask ranks on other hosts first. A stopped one never answers."""
        asked = time.monotonic()
        if self.control_plane is not None:
            self.control_plane.publish(asks=True)
            heard_at = self.control_plane.gossip.heard_at
            while min(heard_at) < asked and time.monotonic() < asked + ANSWER_SECONDS:
                time.sleep(0.005)
        return self.reports(asked)

    def record(self, report: StatusReport, sequence: int) -> tuple[int, bytes] | None:
        """The signature and description of one of a rank's latest calls."""
        if report.rank in self.local:
            return self._engine.record(report.rank, sequence)
        found = (entry for entry in report.records if entry[0] == sequence)
        return next(((signature, text.encode()) for _, signature, text in found), None)


def own_report(engine: _core.Engine, rank: int, timeout: float) -> StatusReport:
    report = _status(engine, rank, timeout)
    # No rank gets further than one call ahead, unless by calls that it refuses.
    records = [
        (n, engine.record(rank, n)) for n in range(max(report.entered - 1, 1), report.entered + 1)
    ]
    return report._replace(
        records=tuple((n, record[0], record[1].decode()) for n, record in records if record)
    )


def _status(engine: _core.Engine, rank: int, timeout: float) -> StatusReport:
    status = engine.status(rank)
    if status is None:  # another thread has just stopped the engine
        return StatusReport(rank)
    is_waiting = status.seconds_since_wait < min(SILENT_SECONDS, timeout / 2)
    return StatusReport(
        rank,
        state=status.state,
        reason=status.reason.decode(errors="replace"),
        entered=status.entered,
        finished=status.finished,
        waits_for=status.waited_for if is_waiting else None,
        seconds_since_flow=status.seconds_since_flow,
    )

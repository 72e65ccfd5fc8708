"""What this rank knows of the others: from shared memory on its host, and by report elsewhere."""

import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from plait import _core
from plait._runtime.health.status import StatusReport, local_report
from plait._runtime.process import PeerProcess, exited

if TYPE_CHECKING:
    from plait._runtime.health.control_plane import ControlPlane

# The last report of a rank on another host may take a longer way than the end of its connection.
LAST_REPORT_SECONDS = 0.4
ANSWER_SECONDS = 0.4


class Peers:
    """The other ranks of a communicator, as the watchdog sees them."""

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

    def publish(self) -> None:
        """Tell ranks on other hosts where this one is."""
        if self.control_plane is not None:
            self.control_plane.publish()

    def exited(self) -> set[int]:
        gone = exited(self.local)
        if self.control_plane is not None:
            long_ago = time.monotonic() - LAST_REPORT_SECONDS
            gossip = self.control_plane.gossip
            vanished = (rank for rank, at in gossip.vanished_at.copy().items() if at < long_ago)
            gone |= gossip.died.union(vanished).difference(self.local)
        return gone

    def out_of_touch(self) -> frozenset[int]:
        """Those that have gone, nobody knows how or after which call."""
        return frozenset() if self.control_plane is None else self.control_plane.gossip.out_of_touch

    def reports(self, since: float = 0.0) -> list[StatusReport]:
        """A rank on another host that has not spoken since then counts as waiting for nobody."""
        reports = []
        for rank in range(self._size):
            if self.control_plane is None or rank in self.local:
                reports.append(local_report(self._engine, rank, self._timeout))
            elif self.control_plane.gossip.heard_at[rank] < since:
                stale = self.control_plane.gossip.reports[rank]
                reports.append(stale._replace(waits_for=None, seconds_since_flow=math.inf))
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

"""What ranks on other hosts have said of themselves, passed from neighbour to neighbour.

A rank reports only when something may be wrong: when it has waited a while, is asked, or leaves.
"""

import time

from plait._runtime.health.status import StatusReport
from plait._runtime.net.connection import ControlMessage


class Gossip:
    """The latest news of each rank.

    The control plane's thread alone writes it, one entry at a time, so any thread may read it.
    """

    def __init__(self, size: int) -> None:
        self.reports = [StatusReport(rank) for rank in range(size)]
        self.heard_at = [0.0] * size
        self.vanished_at: dict[int, float] = {}  # nobody listens at these ranks' addresses
        self.died: frozenset[int] = frozenset()  # and these have sent no last report
        self.cut: str | None = None  # an encoded PeerLostError
        # Nor at these, but they may have left in good order while no news could get here.
        self.out_of_touch: frozenset[int] = frozenset()

    def all_news(self) -> list[ControlMessage]:
        """What a new neighbour may have missed. Reports come first, as they explain the rest."""
        news: list[ControlMessage] = [
            {"report": report} for report in self.reports if report.version
        ]
        news += [{"vanished": rank} for rank in self.vanished_at]
        return news if self.cut is None else [*news, {"cut": self.cut}]

    def learn(self, news: ControlMessage) -> bool:
        """Returns whether it was new, and so has to be passed on."""
        if "report" in news:
            report = StatusReport(*news["report"])
            if report.version <= self.reports[report.rank].version:
                return False
            self.reports[report.rank] = report
            self.heard_at[report.rank] = time.monotonic()
        elif "vanished" in news:
            if news["vanished"] in self.vanished_at:
                return False
            self.vanished_at[news["vanished"]] = time.monotonic()
        elif "died" in news:
            if news["died"] in self.died:
                return False
            self.died |= {news["died"]}
        elif self.cut is None:
            self.cut = news["cut"]
        else:
            return False
        return True


def neighbours(rank: int, size: int) -> set[int]:
    """A ring with chords: few connections, short paths, and no rank that all depend on."""
    distances = [4**power for power in range(size.bit_length()) if 4**power < size]
    return {(rank + sign * distance) % size for distance in distances for sign in (1, -1)}

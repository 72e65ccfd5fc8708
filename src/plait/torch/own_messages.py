"""The messages that a rank sends to itself. The communicator keeps one that nobody receives."""

from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import plait


class OwnMessages:
    """The counts of a rank's messages to itself and of their receives, by tag."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._sent: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._reported: Counter[int] = Counter()
        self._unwatched: dict[int, WeakSet[plait.Work[Any]]] = {}

    def add_send(self, tag: int) -> Callable[[], None]:
        """Returns the check that this one has its receive."""
        self._sent[tag] += 1
        number = self._sent[tag]
        return lambda: self._require_received(tag, number)

    def add_receive(self, tag: int) -> None:
        self._received[tag] += 1

    def add_receive_from_any(self, tag: int, work: "plait.Work[Any]") -> None:
        self._unwatched.setdefault(tag, WeakSet()).add(work)
        if self._sent[tag]:
            self.watch_receives_from_any(tag)

    def watch_receives_from_any(self, tag: int) -> None:
        """Each counts until it has taken another rank's message. Call this before a send.

        They are not watched sooner, as a receive that is watched fails when its peers leave.
        """

        def settle(work: "plait.Work[Any]") -> None:
            if not work.failed() and work.wait() != self._rank:
                self._received[tag] -= 1

        for work in self._unwatched.pop(tag, ()):
            self.add_receive(tag)
            work.add_done_callback(settle)

    def require_all_received(self) -> None:
        for tag, number in (self._sent - self._reported).items():
            self._require_received(tag, self._reported[tag] + number)

    def _require_received(self, tag: int, number: int) -> None:
        if number > self._received[tag]:
            self._reported[tag] = max(number, self._reported[tag])
            raise plait.MismatchError(
                f"rank {self._rank} sent itself a message with tag {tag}, and has posted no "
                "receive for it; post the irecv before waiting for the isend",
                ranks=[self._rank],
            )

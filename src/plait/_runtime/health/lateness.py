"""Tells a wait for ranks that are late from one that cannot end.

A wait is *blocked* for as long as it has depended on nothing that runs. Each heartbeat carries that
time for its process's waits, in whichever communicator they are. A waiter takes the time from the
heartbeat of the rank that it waits for, and adds the silence since. So behind a rank that runs the
time stays local zero, and behind a stopped rank, or round a cycle of waits, it grows.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence

from plait import _core
from plait._core import ANY_PEER
from plait._runtime import process
from plait._runtime.health.stall import Stall, Waiter

# A collective may wait for very many ranks, and hearing one on another host takes a link to it.
MAX_NEW_LINKS = 8
LONGEST_SILENCE = 1.5 * process.HEARTBEAT_SECONDS  # of a rank that runs


def has_other_threads() -> bool:
    """Whether the program has more than one. Another might still do what the first waits for."""
    threads = threading.enumerate()
    return sum(it.is_alive() and not it.name.startswith("plait-") for it in threads) > 1


class Lateness:
    """The judge of a communicator's long waits, by its peers' heartbeats."""

    def __init__(
        self, owner: process.Process, rank: int, connect: Callable[[Iterable[int]], None]
    ) -> None:
        self._process, self._rank, self._connect = owner, rank, connect

    def hopeless(
        self, stalls: Sequence[Stall], snapshot: _core.Snapshot, patience: float
    ) -> Stall | None:
        """A stall that has outlasted the patience, and is not for a rank that is merely late.

        It also passes on for how long this process's waits have been blocked.
        """
        # News of a rank that runs loses up to a heartbeat at each rank that it passes.
        doubt = patience / 2 + self._process.most_ranks * process.HEARTBEAT_SECONDS
        blocked = self._blocked_stalls(stalls, snapshot, math.inf)
        found = [
            stall for stall, seconds in blocked if stall.seconds > patience and seconds > doubt
        ]
        return found[-1] if found else None

    def deadlocked(self, stalls: Sequence[Stall], snapshot: _core.Snapshot) -> Stall | None:
        """A stall in a cycle of waits. A rank that is stopped, or has other threads, may go on."""
        if has_other_threads():
            return None
        doubt = (self._process.most_ranks + 1) * LONGEST_SILENCE
        blocked = self._blocked_stalls(stalls, snapshot, LONGEST_SILENCE)
        found = (stall for stall, seconds in blocked if stall.waiter and seconds > doubt)
        return next(found, None)

    def _blocked_stalls(
        self, stalls: Sequence[Stall], snapshot: _core.Snapshot, longest_silence: float
    ) -> list[tuple[Stall, float]]:
        """The long ones, each with the time for which it has been blocked."""
        long = [stall for stall in stalls if stall.seconds >= process.HEARTBEAT_SECONDS]
        liveness = snapshot.liveness if long else []
        times = [
            min(stall.seconds, self._blocked_seconds(stall, liveness, longest_silence))
            for stall in long
        ]
        # A thread in `wait_any` is blocked only while all of its operations are.
        least: dict[int, float] = {}
        for stall, blocked in zip(long, times, strict=True):
            if stall.is_one_of_several:
                least[stall.waiter] = min(blocked, least.get(stall.waiter, blocked))
        found = []
        for stall, own in zip(long, times, strict=True):
            blocked = least[stall.waiter] if stall.is_one_of_several else own
            if stall.waiter != Waiter.NONE:
                self._process.native.report_blocked(stall.waiter == Waiter.MAIN_THREAD, blocked)
            found.append((stall, blocked))
        return found

    def _blocked_seconds(
        self, stall: Stall, liveness: Sequence[_core.Liveness], longest_silence: float
    ) -> float:
        def behind(peer: int) -> float:
            heard = liveness[peer]
            if peer == self._rank:
                return stall.seconds
            if heard.silent_seconds > longest_silence:
                return 0.0
            if stall.all_have_entered:  # they do their parts whatever else they wait for
                return heard.silent_seconds
            # A thread that listens for messages does not keep the main thread from coming.
            other = heard.other_blocked_seconds * (stall.waiter == Waiter.OTHER_THREAD)
            return heard.silent_seconds + max(heard.main_blocked_seconds, other)

        takes_any = stall.message is not None and stall.message.peer == ANY_PEER
        unlinked = [peer for peer in stall.awaited if not liveness[peer].is_linked]
        if stall.seconds > 10 * process.HEARTBEAT_SECONDS:
            self._connect(unlinked if takes_any else stall.awaited[:MAX_NEW_LINKS])
        if takes_any:
            return min(map(behind, stall.awaited))
        # Of a rank that this one exchanges nothing with, its neighbours in the plan will know.
        unknown = set(unlinked).difference(stall.neighbours)
        return max((behind(peer) for peer in stall.awaited if peer not in unknown), default=0.0)

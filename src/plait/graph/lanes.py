"""Which steps may overlap in time, and so for how long each buffer must be kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plait.graph.interface import LANES, Lane

NOTHING = -1


class Turn(NamedTuple):
    """A step's place among the threads."""

    thread: int
    after: tuple[int, ...]  # steps of other threads that it waits for


def take_turns(lanes: Sequence[Lane], needs: Sequence[Iterable[int]], threads: int) -> list[Turn]:
    """A thread runs its steps in order. With too few, pixels and communication share one."""
    used = [lane for lane in LANES if lane in lanes]
    thread_of = {lane: min(number, threads - 1) for number, lane in enumerate(used)}
    turns: list[Turn] = []
    latest: dict[int, int] = {}  # by thread
    before_last_decode: dict[int, int] = {}
    for step, lane in enumerate(lanes):
        thread, awaited = thread_of[lane], {}
        if lane == "decode":
            # One image ahead keeps both lanes busy. More would only keep more images alive.
            awaited, before_last_decode = before_last_decode, dict(latest)
        for need in needs[step]:
            awaited[turns[need].thread] = max(need, awaited.get(turns[need].thread, NOTHING))
        awaited.pop(thread, None)
        turns.append(Turn(thread, tuple(awaited.values())))
        latest[thread] = step
    return turns


class Clock:
    """Tells from when on a step has certainly ended, however the threads interleave."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        threads = max((turn.thread + 1 for turn in turns), default=0)
        # Per step and thread, the last step that it follows.
        followed: list[list[int]] = []
        ends: list[list[int]] = []
        latest = [[NOTHING] * threads for _ in range(threads)]
        for step, (thread, after) in enumerate(turns):
            seen = [
                max(column)
                for column in zip(latest[thread], *(ends[s] for s in after), strict=True)
            ]
            followed.append(seen)
            latest[thread] = [step if each == thread else last for each, last in enumerate(seen)]
            ends.append(latest[thread])
        # For each step, the first from which all follow it.
        self._settled = [0] * len(turns)
        for thread in range(threads):
            later = len(turns)
            for step in reversed(range(len(turns))):
                if turns[step].thread == thread:
                    while followed[later - 1][thread] >= step:
                        later -= 1
                    self._settled[step] = later

    def released_at(self, users: Iterable[int]) -> int:
        """The first step that may overwrite a buffer with these users, as may all after it."""
        return max(self._settled[user] for user in users)

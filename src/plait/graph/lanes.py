"""Which steps may overlap in time, and so for how long each buffer must be kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plait.graph.interface import LANES, Lane

NOTHING = -1


class Assignment(NamedTuple):
    """A step's place among the threads."""

    thread: int
    after: tuple[int, ...]  # steps of other threads that it waits for


def assign_threads(
    lanes: Sequence[Lane], needs: Sequence[Iterable[int]], threads: int
) -> list[Assignment]:
    """A thread runs its steps in order. With too few, pixels and communication share one."""
    used = [lane for lane in LANES if lane in lanes]
    thread_of = {lane: min(number, threads - 1) for number, lane in enumerate(used)}
    assignments: list[Assignment] = []
    latest: dict[int, int] = {}  # by thread
    before_last_decode: dict[int, int] = {}
    for step, lane in enumerate(lanes):
        thread, awaited = thread_of[lane], {}
        if lane == "decode":
            # One image ahead keeps both lanes busy. More would only keep more images alive.
            awaited, before_last_decode = before_last_decode, dict(latest)
        for need in needs[step]:
            awaited[assignments[need].thread] = max(
                need, awaited.get(assignments[need].thread, NOTHING)
            )
        awaited.pop(thread, None)
        assignments.append(Assignment(thread, tuple(awaited.values())))
        latest[thread] = step
    return assignments


class Lifetimes:
    """The point from which each step has certainly ended, however the threads interleave."""

    def __init__(self, assignments: Sequence[Assignment]) -> None:
        threads = max((assignment.thread + 1 for assignment in assignments), default=0)
        # Per step and thread, the last step that it follows.
        followed: list[list[int]] = []
        ends: list[list[int]] = []
        latest = [[NOTHING] * threads for _ in range(threads)]
        for step, (thread, after) in enumerate(assignments):
            seen = [
                max(column)
                for column in zip(latest[thread], *(ends[s] for s in after), strict=True)
            ]
            followed.append(seen)
            latest[thread] = [step if each == thread else last for each, last in enumerate(seen)]
            ends.append(latest[thread])
        # For each step, the first from which all follow it.
        self._released = [0] * len(assignments)
        for thread in range(threads):
            later = len(assignments)
            for step in reversed(range(len(assignments))):
                if assignments[step].thread == thread:
                    while followed[later - 1][thread] >= step:
                        later -= 1
                    self._released[step] = later

    def released_at(self, users: Iterable[int]) -> int:
        """The first step that may overwrite a buffer with these users, as may all after it."""
        return max(self._released[user] for user in users)

"""Where outputs come from: a replay of the copies and reductions, on intervals.

A *value* is what one task makes of one stretch of its sources, within which every unit has the same
history. Values 0 to ranks - 1 are the ranks' inputs.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from plait.algorithms.timeline import NO_TASK
from plait.plan import Buffer, Plan, Slice, Task
from plait.plan.model import Column

UNWRITTEN, UNKNOWN = -1, -2  # values of memory that no task, or a broken one, has written
BASE_STEPS, STEPS_PER_SLICE = 1 << 19, 4
MANY = 1000

Place = tuple[int, int]  # a value, and a unit of it


class TooManyRanges(Exception):
    """The plan cuts its buffers into more ranges than are worth following."""


class SymbolicValue(NamedTuple):
    task: int
    operands: tuple[Place, ...]  # where its unit 0 comes from
    content: Place  # the same data, before any copies
    length: int = 0


class Piece(NamedTuple):
    part: Slice
    place: Place


class IntervalBuffer:
    """A buffer, as intervals that each hold consecutive units of one value."""

    def __init__(self) -> None:
        self.starts = [0]
        self.places: list[Place] = [(UNWRITTEN, 0)]

    def at(self, unit: int) -> Place:
        index = bisect_right(self.starts, unit) - 1
        value, first = self.places[index]
        return value, first + unit - self.starts[index]

    def cuts(self, start: int, stop: int) -> list[int]:
        return self.starts[bisect_right(self.starts, start) : bisect_left(self.starts, stop)]

    def write(self, starts: list[int], stop: int, places: list[Place]) -> None:
        replaced = slice(bisect_left(self.starts, starts[0]), bisect_right(self.starts, stop))
        self.places[replaced] = [*places, self.at(stop)]
        self.starts[replaced] = [*starts, stop]


class Lineage:
    """The state after the tasks have run in this order. Any step may raise TooManyRanges."""

    def __init__(self, plan: Plan, tasks: list[Task], order: list[int], is_broken: Column) -> None:
        self._plan = plan
        self._steps_left = BASE_STEPS + STEPS_PER_SLICE * len(plan.slices)
        self._buffers: dict[tuple[int, Buffer], tuple[IntervalBuffer, int]] = {}
        self.values = [SymbolicValue(NO_TASK, (), (rank, 0)) for rank in range(plan.ranks)]
        for rank in range(plan.ranks):
            self._add_buffers(rank)
        for row in order:
            if is_broken[row]:
                self._spoil(row, tasks[row])
            elif tasks[row].sources and tasks[row].sources[0].length:
                self._move(row, tasks[row])

    def output(self, rank: int) -> Iterator[Piece]:
        memory, base = self._buffers[rank, Buffer.OUTPUT]
        if size := self._plan.size(rank, Buffer.OUTPUT):
            for start, stop in pairwise([base, *memory.cuts(base, base + size), base + size]):
                part = Slice(rank, Buffer.OUTPUT, start - base, stop - start)
                yield Piece(part, memory.at(start))

    def content(self, place: Place) -> Place:
        value, unit = place
        if value >= 0:
            value, first = self.values[value].content
            unit += first
        return value, unit if value >= 0 else 0

    def contributions(self, place: Place) -> Counter[Place]:
        """How often, up to MANY, each place of an input is in a value; likewise unknown data."""
        value, unit = self.content(place)
        counts, pending = Counter({(value, unit): 1}), [(-value, unit)]
        # A value is newer than its operands, so taking the newest first visits each only once.
        while -pending[0][0] >= self._plan.ranks:
            negated, unit = heappop(pending)
            times, operands = counts.pop((-negated, unit)), self.values[-negated].operands
            self._spend(len(operands))
            for value, first in operands:
                operand = self.content((value, first + unit))
                if operand not in counts:
                    heappush(pending, (-operand[0], operand[1]))
                counts[operand] = min(counts[operand] + times, MANY)
        return counts

    def _add_buffers(self, rank: int) -> None:
        collective, given = self._plan.collective, IntervalBuffer()
        alias = collective.alias(rank) if collective.layout == "aliased" else None
        start = alias.input_start if alias else 0
        if size := collective.size(rank, Buffer.INPUT):
            given.write([start], start + size, [(rank, 0)])
        self._buffers[rank, Buffer.INPUT] = given, start
        self._buffers[rank, Buffer.OUTPUT] = (
            (given, alias.output_start) if alias else (IntervalBuffer(), 0)
        )
        self._buffers[rank, Buffer.SCRATCH] = IntervalBuffer(), 0

    def _locate(self, part: Slice) -> tuple[IntervalBuffer, int]:
        memory, base = self._buffers[part.rank, part.buffer]
        return memory, base + part.start

    def _move(self, row: int, task: Task) -> None:
        length, sources = task.sources[0].length, [self._locate(part) for part in task.sources]
        cuts = {cut - at for memory, at in sources for cut in memory.cuts(at, at + length)}
        offsets, places = [0, *sorted(cuts)], []
        self._spend(len(offsets) * (len(sources) + len(task.destinations)))
        for offset, end in pairwise([*offsets, length]):
            operands = tuple(memory.at(at + offset) for memory, at in sources)
            places.append(place := (len(self.values), 0))
            content = self.content(operands[0]) if len(operands) == 1 else place
            self.values.append(SymbolicValue(row, operands, content, end - offset))
        for memory, at in map(self._locate, task.destinations):
            memory.write([at + offset for offset in offsets], at + length, places)

    def _spoil(self, row: int, task: Task) -> None:
        self.values.append(SymbolicValue(row, (), (UNKNOWN, 0)))
        for part in task.destinations:
            size = self._plan.size(part.rank, part.buffer)
            start, stop = max(part.start, 0), min(part.start + part.length, size)
            if start < stop:
                memory, base = self._buffers[part.rank, part.buffer]
                memory.write([base + start], base + stop, [(len(self.values) - 1, 0)])

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooManyRanges

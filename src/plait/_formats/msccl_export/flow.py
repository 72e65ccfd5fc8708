"""A plan's data flow: a replay of its copies and reductions that names every value once.

A *value* is a range of chunks on one rank: its input, a message from another rank, or the sum of
two of its values. A copy within a rank makes no value, so the plan's own staging disappears. A task
fetches its remote sources to its own rank, and sends its result from there.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from plait._formats.msccl.model import MAX_COUNT
from plait._formats.msccl_export.operation import Operation
from plait._formats.msccl_export.shape import Shape
from plait.plan import Buffer, Plan, TaskKind
from plait.plan.collective import MAX_UNITS
from plait.plan.model import Column


@dataclass(slots=True, eq=False)
class Value:
    """An input has no operand, a message has one and a sum two. Those two fit into one step."""

    rank: int
    length: int
    operands: tuple["Use", ...] = ()
    stage: int = 0  # shared by the parts of one transfer or addition of the plan
    hops: int = 0  # messages on the longest chain that leads to it
    level: int = 0  # the same, if all parts of a stage wait for each other
    uses: list["Use"] = field(default_factory=list)
    # The rest is for `placing`.
    home: int | None = None  # the position in the output at which it is best put
    is_result: bool = False  # it is to stay there
    is_fused: bool = False  # a message that is added as it arrives, and never stored
    address: int = 0
    writer: Operation | None = None


@dataclass(slots=True, eq=False)
class Use:
    """A part of a value that something reads."""

    value: Value
    start: int
    length: int
    reader: Operation | None = None


class Result(NamedTuple):
    """What a rank's output holds at a position in the end."""

    position: int
    use: Use


class Flow(NamedTuple):
    inputs: list[Value]  # by rank
    values: list[Value]  # the others, each after its operands
    results: list[Result]


Piece = tuple[Value | None, int, int]  # a value, if anything was written; a start in it; a length


class Memory:
    """A buffer, as intervals that each hold consecutive chunks of one value."""

    def __init__(self) -> None:
        self._starts = [0, 2 * MAX_UNITS]
        # With each value, the position that its chunk 0 would have.
        self._contents: list[tuple[Value | None, int]] = [(None, 0), (None, 0)]

    def read(self, start: int, stop: int) -> list[Piece]:
        starts, contents = self._starts, self._contents
        index, pieces = bisect_right(starts, start), []
        while start < stop:
            value, origin = content = contents[index - 1]
            while starts[index] < stop and contents[index] == content:
                index += 1
            end = min(starts[index], stop)
            pieces.append((value, start - origin, end - start))
            start, index = end, index + 1
        return pieces

    def write(self, start: int, pieces: list[Piece]) -> None:
        first, starts, contents = bisect_left(self._starts, start), [], []
        for value, offset, length in pieces:
            starts.append(start)
            contents.append((value, start - offset))
            start += length
        last = bisect_right(self._starts, start)
        self._starts[first:last] = [*starts, start]
        self._contents[first:last] = [*contents, self._contents[last - 1]]


def trace(plan: Plan, order: Column, shape: Shape) -> Flow:
    replay = _Replay(shape)
    tasks = order[plan.tasks.kind[order] <= TaskKind.REDUCE]
    slices, memories = plan.slices, replay.memories
    ranks, buffers = slices.rank.tolist(), slices.buffer.tolist()
    starts = shape.starts.tolist()
    firsts = plan.slice_offsets[tasks]
    for actor, length, first, middle, end in zip(
        plan.stream_ranks[plan.tasks.stream[tasks]].tolist(),
        (slices.length[firsts] // shape.units).tolist(),
        firsts.tolist(),
        (firsts + plan.tasks.sources[tasks]).tolist(),
        plan.slice_offsets[tasks + 1].tolist(),
        strict=True,
    ):
        if not length:
            continue
        total: list[Piece] = []
        for row in range(first, middle):
            memory, base = memories[ranks[row]][buffers[row]]
            pieces = memory.read(base + starts[row], base + starts[row] + length)
            if ranks[row] != actor:
                pieces = replay.send(pieces, actor)
            total = replay.add(total, pieces) if total else pieces
        for row in range(middle, end):
            memory, base = memories[ranks[row]][buffers[row]]
            pieces = total if ranks[row] == actor else replay.send(total, ranks[row])
            memory.write(base + starts[row], pieces)
    return Flow(replay.inputs, replay.values, list(replay.results()))


class _Replay:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        ranks = range(shape.collective.ranks)
        self.inputs = [Value(rank, shape.used(rank, Buffer.INPUT)) for rank in ranks]
        self.values: list[Value] = []
        self.memories = [self._buffers(given) for given in self.inputs]

    def _buffers(self, given: Value) -> list[tuple[Memory, int]]:
        """Input, output and scratch, each with its start. "either" is right apart, too."""
        inputs = outputs = Memory()
        start = 0
        if self._shape.out_of_place:
            outputs = Memory()
        else:
            start = self._shape.input_start(given.rank)
        if given.length:
            inputs.write(max(start, 0), [(given, 0, given.length)])
        return [(inputs, max(start, 0)), (outputs, max(-start, 0)), (Memory(), 0)]

    def send(self, pieces: list[Piece], rank: int) -> list[Piece]:
        level = 1 + max([value.level for value, _, _ in pieces if value], default=0)
        stage = len(self.values)
        sent: list[Piece] = []
        for value, start, length in _in_steps(pieces):
            if value:
                value = Value(
                    rank, length, (Use(value, start, length),), stage, value.hops + 1, level
                )
                self.values.append(value)
            sent.append((value, 0, length))
        return sent

    def add(self, lefts: list[Piece], rights: list[Piece]) -> list[Piece]:
        level = max([value.level for value, _, _ in lefts + rights if value], default=0)
        stage = len(self.values)
        sums: list[Piece] = []
        others = iter(rights)
        right, right_start, right_length = next(others)
        for left, start, rest in lefts:
            while rest:
                if not right_length:
                    right, right_start, right_length = next(others)
                length, total = min(rest, right_length, MAX_COUNT), None
                if left and right:
                    operands = Use(left, start, length), Use(right, right_start, length)
                    hops = max(left.hops, right.hops)
                    total = Value(left.rank, length, operands, stage, hops, level)
                    self.values.append(total)
                sums.append((total, 0, length))
                start, rest = start + length, rest - length
                right_start, right_length = right_start + length, right_length - length
        return sums

    def results(self) -> Iterator[Result]:
        collective = self._shape.collective
        for rank, given in enumerate(self.inputs):
            memory, base = self.memories[rank][Buffer.OUTPUT]
            pieces = memory.read(base, base + self._shape.used(rank, Buffer.OUTPUT))
            if collective.name == "broadcast" and rank == collective.root:
                pieces = [(given, 0, given.length)]  # On a GPU the root has an output too.
            position = 0
            for value, start, length in _in_steps(pieces):
                if value:
                    yield Result(position, Use(value, start, length))
                position += length


def _in_steps(pieces: list[Piece]) -> Iterator[Piece]:
    for value, start, length in pieces:
        while length > MAX_COUNT:
            yield value, start, MAX_COUNT
            start, length = start + MAX_COUNT, length - MAX_COUNT
        yield value, start, length

"""The plan: columns of numbers, and readable views of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple

import numpy as np

from plait._util.text import counted
from plait.plan.collective import Buffer, Collective
from plait.plan.finding import Finding, Kind

Column = np.ndarray[Any, np.dtype[np.int64]]
Mask = np.ndarray[Any, np.dtype[np.bool_]]
NO_CHANNEL = -1


class TaskKind(IntEnum):
    """The four kinds of task."""

    COPY = 0  # one source to one or more destinations
    REDUCE = 1  # two or more sources, combined left to right, to one or more destinations
    SIGNAL = 2
    WAIT = 3


@dataclass(frozen=True, slots=True, init=False)
class Slice:
    """A range of units in one rank's buffer. Index it to get a part of it."""

    rank: int
    buffer: Buffer
    start: int
    length: int

    def __init__(self, rank: int, buffer: Buffer, start: int, length: int) -> None:
        # Large plans make millions, and the generated method of a frozen class is twice as slow.
        _set_rank(self, rank)
        _set_buffer(self, buffer)
        _set_start(self, start)
        _set_length(self, length)

    def __getitem__(self, part: int | slice) -> "Slice":
        if type(part) is int and 0 <= part < self.length:
            return Slice(self.rank, self.buffer, self.start + part, 1)
        try:
            units = range(self.start, self.start + self.length)[part]
        except IndexError:
            raise IndexError(f"{self} has no unit {part}") from None
        if isinstance(units, int):
            return Slice(self.rank, self.buffer, units, 1)
        if units.step != 1:
            raise IndexError(f"a part of {self} must be consecutive units")
        return Slice(self.rank, self.buffer, units.start, len(units))

    def __str__(self) -> str:
        units = self.start if self.length == 1 else f"{self.start}:{self.start + self.length}"
        return f"rank {self.rank} {self.buffer.name.lower()}[{units}]"


_set_rank, _set_buffer, _set_start, _set_length = (
    vars(Slice)[field.name].__set__ for field in fields(Slice)
)


class Task(NamedTuple):
    """One row of a plan, for reading. `stream` and `channel` count through the whole plan."""

    kind: TaskKind
    stream: int
    sources: tuple[Slice, ...] = ()
    destinations: tuple[Slice, ...] = ()
    channel: int = NO_CHANNEL
    origin: str = ""


class Channel(NamedTuple):
    """A counter that signals raise and waits lower.

    A one-bit channel must never hold two unconsumed signals. A signal blocks while `capacity`
    signals are unconsumed (0: never); that can deadlock, but it orders no memory access.
    """

    initial: int = 0
    one_bit: bool = False
    capacity: int = 0


class Terms:
    """The names for a plan's parts in messages and pictures. A reader gives those of its format."""

    unit = "unit"
    unwritten_output: Kind = "wrong-result"

    def task(self, plan: "Plan", row: int) -> str:
        """The subject of a sentence. It begins with the rank."""
        return f"rank {plan.rank_of(row)} (task {row})"

    def location(self, plan: "Plan", row: int) -> str:
        place = f"rank {plan.rank_of(row)}, stream {plan.tasks.stream[row]}, task {row}"
        return f"{place} ({origin})" if (origin := plan.origin_of(row)) else place

    def stream(self, index: int) -> str:
        """Without its rank."""
        return f"stream {index}"

    def channel(self, index: int) -> str:
        return f"channel {index}"

    def range(self, part: Slice) -> str:
        return str(part)

    def amount(self, units: int) -> str:
        return counted(units, self.unit)


OWN_TERMS = Terms()


class Frozen:
    """A dataclass whose columns cannot be changed, as a proof is remembered by their digest."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy is built anew, so that it is frozen too and inherits no digest."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


class Table(Frozen):
    """Columns of one length."""

    __match_args__: ClassVar[tuple[str, ...]]  # their names, which `dataclass` fills in

    def __post_init__(self) -> None:
        for name in self.__match_args__:
            object.__setattr__(self, name, frozen_column(getattr(self, name)))

    def columns(self) -> list[Column]:
        return [getattr(self, name) for name in self.__match_args__]

    def __len__(self) -> int:
        return len(getattr(self, self.__match_args__[0]))


@dataclass(frozen=True, eq=False, repr=False)
class TaskTable(Table):
    """A plan's tasks, as columns. A stream runs its tasks in the order of these rows.

    A task's slices follow those of the task before it in the slice table, sources first.
    """

    kind: Column
    stream: Column
    channel: Column
    sources: Column  # how many
    destinations: Column
    origin: Column  # index into Plan.origins


@dataclass(frozen=True, eq=False, repr=False)
class SliceTable(Table):
    """The slices of all tasks, as columns, in the order of the tasks."""

    rank: Column
    buffer: Column
    start: Column
    length: Column


@dataclass(frozen=True, eq=False, repr=False)
class ChannelTable(Table):
    """A plan's channels, as columns."""

    initial: Column
    one_bit: Column
    capacity: Column


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Frozen):
    """A schedule for one collective on all its ranks. It may be faulty until it is proved."""

    name: str
    collective: Collective
    hosts: Column  # per rank; two ranks share memory if their numbers are equal
    scratch_sizes: Column  # per rank, in units
    scratch_symbols: Column  # per scratch unit, rank after rank; empty in a uniform plan
    stream_ranks: Column  # per stream
    channels: ChannelTable
    tasks: TaskTable
    slices: SliceTable
    origins: Sequence[str]
    terms: Terms = OWN_TERMS
    known_faults: tuple[Finding, ...] = ()  # those of its file that the columns do not show
    is_sketch: bool = False  # the known faults leave the columns good only for a picture

    def __post_init__(self) -> None:
        for name in ("hosts", "scratch_sizes", "scratch_symbols", "stream_ranks"):
            object.__setattr__(self, name, frozen_column(getattr(self, name)))

    @property
    def ranks(self) -> int:
        return self.collective.ranks

    @cached_property
    def slice_offsets(self) -> Column:
        """Task t owns rows `slice_offsets[t]` up to `slice_offsets[t + 1]` of the slice table."""
        return _offsets(self._slice_counts())

    @cached_property
    def scratch_offsets(self) -> Column:
        """Where each rank's entries begin in `scratch_symbols`."""
        return _offsets(self.scratch_sizes)

    @cached_property
    def digest(self) -> str:
        """Identifies what the plan does; its name, origins and terms play no part."""
        state = blake2b(repr(self.collective).encode(), digest_size=16)
        for column in (
            self.hosts,
            self.scratch_sizes,
            self.scratch_symbols,
            self.stream_ranks,
            *self.channels.columns(),
            *(column for column in self.tasks.columns() if column is not self.tasks.origin),
            *self.slices.columns(),
        ):
            state.update(len(column).to_bytes(8, "little"))
            state.update(column.data)
        return state.hexdigest()

    def slice_tasks(self) -> Column:
        """Per slice, the task that it belongs to."""
        return np.arange(len(self)).repeat(self._slice_counts())

    def slice_is_source(self) -> Mask:
        ends = (self.slice_offsets[:-1] + self.tasks.sources).repeat(self._slice_counts())
        return np.arange(len(self.slices)) < ends

    def slice_rows(self, tasks: Column) -> Column:
        """The rows of these tasks' slices, task after task."""
        counts = self._slice_counts()[tasks]
        moves = self.slice_offsets[tasks] - (np.cumsum(counts) - counts)
        rows: Column = np.arange(counts.sum()) + np.repeat(moves, counts)
        return rows

    def _slice_counts(self) -> Column:
        return self.tasks.sources + self.tasks.destinations

    def size(self, rank: int, buffer: Buffer) -> int:
        if buffer == Buffer.SCRATCH:
            return int(self.scratch_sizes[rank])
        return self.collective.size(rank, buffer)

    def symbol(self, rank: int, buffer: Buffer, unit: int) -> int:
        """The symbolic length of a unit; see `Collective.symbol`."""
        if buffer == Buffer.SCRATCH and self.collective.lengths != "uniform":
            return int(self.scratch_symbols[self.scratch_offsets[rank] + unit])
        return self.collective.symbol(rank, buffer, unit)

    def rank_of(self, task: int) -> int:
        return self.stream_ranks.item(self.tasks.stream.item(task))

    def origin_of(self, task: int) -> str:
        return self.origins[self.tasks.origin.item(task)]

    def channel(self, index: int) -> Channel:
        initial, one_bit, capacity = (int(column[index]) for column in self.channels.columns())
        return Channel(initial, bool(one_bit), capacity)

    def task(self, index: int) -> Task:
        tasks, table = self.tasks, self.slices
        slices = tuple(
            Slice(
                table.rank.item(row),
                Buffer(table.buffer.item(row)),
                table.start.item(row),
                table.length.item(row),
            )
            for row in range(self.slice_offsets[index], self.slice_offsets[index + 1])
        )
        sources = tasks.sources.item(index)
        return Task(
            TaskKind(tasks.kind.item(index)),
            tasks.stream.item(index),
            slices[:sources],
            slices[sources:],
            tasks.channel.item(index),
            self.origin_of(index),
        )

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[Task]:
        return map(self.task, range(len(self)))

    def __repr__(self) -> str:
        return f"<Plan {self.name}: {self.collective.name}, {self.ranks} ranks, {len(self)} tasks>"


def frozen_column(values: object) -> Column:
    """A read-only copy, unless the values are already in memory that nobody can write."""
    column = np.ascontiguousarray(values, np.int64)
    is_constant = isinstance(column.base, bytes) and not column.flags.writeable
    if is_constant and column.ndim == 1 and column.flags.aligned:
        return column
    return np.frombuffer(column.tobytes(), np.int64)


def _offsets(counts: Column) -> Column:
    return frozen_column(np.concatenate(([0], np.cumsum(counts))))

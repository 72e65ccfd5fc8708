"""A plan under construction: rows are appended here, then frozen into columns."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from plait.errors import PlanError
from plait.plan.collective import Buffer, Collective, whole_number
from plait.plan.model import (
    OWN_TERMS,
    Channel,
    ChannelTable,
    Column,
    Plan,
    Slice,
    SliceTable,
    Task,
    TaskTable,
    Terms,
)

_SCRATCH = Buffer.SCRATCH  # Looking a member up costs as much as adding a slice.


class Draft:
    """The low-level way to make a plan, for readers and lowerings. Algorithms use `Builder`."""

    def __init__(
        self, name: str, collective: Collective, hosts: Sequence[int] | None = None
    ) -> None:
        self.name = name
        self.collective = collective
        self.hosts = [0] * collective.ranks if hosts is None else list(hosts)
        self.hosts = [whole_number("a host", host) for host in self.hosts]
        if len(self.hosts) != collective.ranks:
            raise PlanError(f"hosts has {len(self.hosts)} entries for {collective.ranks} ranks")
        self.stream_ranks: list[int] = []
        self.channels: list[Channel] = []
        self.scratch_sizes = [0] * collective.ranks
        self.scratch_symbols = [array("q") for _ in range(collective.ranks)]
        self._tasks = array("q")
        self._slices = array("q")
        self._origins: dict[str, int] = {}
        self._array_size = cache(collective.size)

    @classmethod
    def without_tasks(cls, plan: Plan) -> "Draft":
        """A draft with a plan's buffers, streams and channels, to fill with other tasks."""
        draft = cls(plan.name, plan.collective, plan.hosts.tolist())
        draft.stream_ranks = plan.stream_ranks.tolist()
        draft.channels = [plan.channel(index) for index in range(len(plan.channels))]
        draft.scratch_sizes = plan.scratch_sizes.tolist()
        by_rank = np.split(plan.scratch_symbols, plan.scratch_offsets[1:-1])
        draft.scratch_symbols = [array("q", symbols.tobytes()) for symbols in by_rank]
        return draft

    def add_stream(self, rank: int) -> int:
        self.stream_ranks.append(rank)
        return len(self.stream_ranks) - 1

    def add_channel(self, channel: Channel = Channel()) -> int:  # noqa: B008 (immutable)
        self.channels.append(channel)
        return len(self.channels) - 1

    def add_scratch(self, rank: int, like: Slice) -> Slice:
        """New scratch units on a rank, each as long as its counterpart in `like`."""
        if self.collective.lengths != "uniform":
            self.scratch_symbols[rank].extend(self._symbols(like))
        start = self.scratch_sizes[rank]
        self.scratch_sizes[rank] += like.length
        return Slice(rank, _SCRATCH, start, like.length)

    def add_task(self, task: Task) -> None:
        kind, stream, sources, destinations, channel, origin = task
        self.add_row(kind, stream, sources, destinations, channel, self.origin_index(origin))

    def origin_index(self, origin: str) -> int:
        return self._origins.setdefault(origin, len(self._origins))

    def add_row(
        self,
        kind: int,
        stream: int,
        sources: Sequence[Slice],
        destinations: Sequence[Slice],
        channel: int,
        origin: int,
    ) -> None:
        """`add_task` for those who add millions: with no `Task`, and an `origin_index`."""
        self._tasks.fromlist([kind, stream, channel, len(sources), len(destinations), origin])
        for part in sources:
            self._slices.fromlist([part.rank, part.buffer, part.start, part.length])
        for part in destinations:
            self._slices.fromlist([part.rank, part.buffer, part.start, part.length])

    def add_channel_row(self, kind: int, stream: int, channel: int, origin: int) -> None:
        """`add_row` for a signal or a wait."""
        self._tasks.fromlist([kind, stream, channel, 0, 0, origin])

    def build(self, terms: Terms = OWN_TERMS) -> Plan:
        return Plan(
            self.name,
            self.collective,
            np.array(self.hosts, np.int64),
            np.array(self.scratch_sizes, np.int64),
            np.frombuffer(b"".join(self.scratch_symbols), np.int64),
            np.array(self.stream_ranks, np.int64),
            ChannelTable(*_columns(array("q", chain.from_iterable(self.channels)), 3)),
            TaskTable(*_columns(self._tasks, 6)),
            SliceTable(*_columns(self._slices, 4)),
            tuple(self._origins),
            terms,
        )

    def _symbols(self, part: Slice) -> Iterable[int]:
        collective, start, stop = self.collective, part.start, part.start + part.length
        in_scratch = part.buffer == _SCRATCH
        size = (
            self.scratch_sizes[part.rank]
            if in_scratch
            else self._array_size(part.rank, part.buffer)
        )
        if not 0 <= start <= stop <= size:
            raise PlanError(f"{part} leaves its buffer of {size} units")
        if in_scratch:
            return self.scratch_symbols[part.rank][start:stop]
        return [collective.symbol(part.rank, part.buffer, unit) for unit in range(start, stop)]


def grouped_by_stream(plan: Plan) -> Plan:
    """The same plan with each stream's tasks in consecutive rows, as one would read it."""
    order = np.argsort(plan.tasks.stream, kind="stable")
    rows = plan.slice_rows(order)
    return replace(
        plan,
        tasks=TaskTable(*(column[order] for column in plan.tasks.columns())),
        slices=SliceTable(*(column[rows] for column in plan.slices.columns())),
    )


def _columns(rows: object, width: int) -> list[Column]:
    return list(np.asarray(rows, np.int64).reshape(-1, width).T)

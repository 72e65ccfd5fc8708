"""A builder that adds whole columns of tasks, for plans with a task for each pair of ranks.

Each rank has one stream, and each pair of ranks one channel in each direction. A task moves one
unit. A *location* is one unit of one rank's buffer, as a number. A rank runs its tasks by their
*turns*, and those of one turn in the order in which they were added.
"""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plait.plan.collective import Buffer, Collective, whole_number
from plait.plan.grouping import by_first_appearance, earlier_alike
from plait.plan.model import (
    NO_CHANNEL,
    ChannelTable,
    Column,
    Plan,
    SliceTable,
    TaskKind,
    TaskTable,
)

_BUFFERS = len(Buffer)
_COPY, _REDUCE, _SIGNAL, _WAIT = map(int, TaskKind)
_EMPTY = np.zeros(0, np.int64)


class Operands(NamedTuple):
    """Sources or destinations of the tasks that are added together."""

    tasks: Column  # counted from the first of them
    locations: Column

    @classmethod
    def one_each(cls, locations: Column) -> "Operands":
        return cls(np.arange(len(locations)), locations)


class BulkBuilder:
    """Writes a plan for all ranks, many tasks at a time."""

    def __init__(self, name: str, collective: Collective, hosts: Sequence[int]) -> None:
        self._name, self.collective, self._ranks = name, collective, collective.ranks
        self.hosts = np.array([whole_number("a host", host) for host in hosts], np.int64)
        self._scratch_sizes = np.zeros(self._ranks, np.int64)
        self._slots = [(_EMPTY, _EMPTY)]  # ranks and symbols
        self._tasks = [(_EMPTY, _EMPTY, _EMPTY)]  # ranks, turns, and the pair of a channel
        self._batches = [(_COPY, 0, 0)]  # kind, origin and number of tasks
        self._operands = [(_EMPTY, _EMPTY)]  # twice the task, plus 1 if it is written; location
        self._origins: dict[str, int] = {}
        self._task_count = self._turn_count = 0

    def locations(self, ranks: Column, buffer: Buffer, units: Column | int) -> Column:
        return (units * self._ranks + ranks) * _BUFFERS + int(buffer)

    def decoded(self, locations: Column) -> tuple[Column, Column, Column]:
        """Their ranks, buffers and units."""
        rest, buffers = np.divmod(locations, _BUFFERS)
        units, ranks = np.divmod(rest, self._ranks)
        return ranks, buffers, units

    def scratch(self, ranks: Column, symbols: Column) -> Column:
        """A new unit on each of these ranks, with that symbolic length."""
        units = self._scratch_sizes[ranks] + earlier_alike(ranks)
        self._scratch_sizes += np.bincount(ranks, minlength=self._ranks)
        self._slots.append((ranks, symbols))
        return self.locations(ranks, Buffer.SCRATCH, units)

    def turns(self, count: int) -> Column:
        """New ones, which follow all others."""
        self._turn_count += count
        return np.arange(self._turn_count - count, self._turn_count)

    def move(
        self, ranks: Column, sources: Operands, *destinations: Operands, turns: Column | None = None
    ) -> None:
        """A task that has one source copies it, and one that has several reduces them."""
        for side, (tasks, locations) in enumerate((sources, *destinations)):
            self._operands.append((2 * tasks + (2 * self._task_count + (side > 0)), locations))
        self._add(_COPY, ranks, turns, np.full(len(ranks), NO_CHANNEL))

    def signal(self, senders: Column, receivers: Column, turns: Column | None = None) -> None:
        self._add(_SIGNAL, senders, turns, senders * self._ranks + receivers)

    def wait(self, senders: Column, receivers: Column, turns: Column | None = None) -> None:
        self._add(_WAIT, receivers, turns, senders * self._ranks + receivers)

    def build(self) -> Plan:
        ranks, turns, channels = map(np.concatenate, zip(*self._tasks, strict=True))
        kinds, origins, counts = np.array(self._batches).T
        kinds, origins = kinds.repeat(counts), origins.repeat(counts)
        uses_channel = kinds != _COPY
        channels[uses_channel], firsts = by_first_appearance(channels[uses_channel])

        order = (ranks * self._turn_count + turns).argsort(kind="stable")
        rows = np.empty_like(order)
        rows[order] = np.arange(len(order))
        sides, locations = map(np.concatenate, zip(*self._operands, strict=True))
        sides = 2 * rows[sides // 2] + sides % 2
        sources, destinations = np.bincount(sides, minlength=2 * len(rows)).reshape(-1, 2).T
        locations = locations[sides.argsort(kind="stable")]
        kinds = np.where(sources > 1, _REDUCE, kinds[order])

        owners, symbols = map(np.concatenate, zip(*self._slots, strict=True))
        return Plan(
            self._name,
            self.collective,
            self.hosts,
            self._scratch_sizes,
            symbols[owners.argsort(kind="stable")],
            np.arange(self._ranks),
            ChannelTable(*np.zeros((3, len(firsts)), np.int64)),
            TaskTable(kinds, ranks[order], channels[order], sources, destinations, origins[order]),
            SliceTable(*self.decoded(locations), np.ones(len(locations), np.int64)),
            tuple(self._origins),
        )

    def _add(self, kind: int, ranks: Column, turns: Column | None, pairs: Column) -> None:
        caller = sys._getframe(2)
        line = f"{caller.f_code.co_filename.rpartition(os.sep)[2]}:{caller.f_lineno}"
        self._batches.append((kind, self._origins.setdefault(line, len(self._origins)), len(ranks)))
        self._tasks.append((ranks, self.turns(len(ranks)) if turns is None else turns, pairs))
        self._task_count += len(ranks)

"""How long a plan takes on a topology, by a model.

Times are whole picoseconds, so that every rank's arithmetic gives the same answer.
"""

from typing import NamedTuple

import numpy as np

from plait.algorithms.timeline import NO_TASK, order_table, synchronises, timings
from plait.algorithms.topology import Topology
from plait.plan import Plan, TaskKind
from plait.plan.lowering import task_ranks, with_barrier
from plait.plan.model import Column

NANOSECOND = 1000
MICROSECOND = 1000 * NANOSECOND


class Link(NamedTuple):
    """The modelled costs between two ranks at one distance."""

    handling: int  # of a signal, at each end
    latency: int  # from a signal to its wait
    per_byte: int  # for each slice that a task reads or writes


# By distance: within a NUMA node, between the nodes of a host, between hosts.
LINKS = (
    Link(30 * NANOSECOND, 50 * NANOSECOND, 30),
    Link(60 * NANOSECOND, 150 * NANOSECOND, 60),
    Link(4 * MICROSECOND, 2 * MICROSECOND, 300),
)
PER_UNIT = 20 * NANOSECOND  # to start a copy or a reduction
PROCESS_SWITCH = 1500 * NANOSECOND


class Path(NamedTuple):
    """The longest chain of tasks in one round."""

    tasks: list[int]
    work: int  # spent in these tasks
    waiting: int  # spent between them, while signals travel
    starts: list[int]  # of every task of the plan
    ends: list[int]


class Cost(NamedTuple):
    """A plan's time as a function of size. It is cheap to evaluate, and holds no plan."""

    empty_round: int
    full_round: int
    round_bytes: int  # of each block, in a full round

    def picoseconds(self, block_bytes: int) -> int:
        rounds = max(1, -(-block_bytes // self.round_bytes))
        moving = (self.full_round - self.empty_round) * block_bytes // self.round_bytes
        return rounds * self.empty_round + moving


def cost_of(plan: Plan, topology: Topology, half_bytes: int) -> Cost:
    """With the barrier that a plan gets if it does not synchronise, and in rounds that fit."""
    model = Model(plan, topology)
    if not model.synchronises():
        model = Model(with_barrier(plan), topology)
    slots = max(1, int(plan.scratch_sizes.max()))
    chunk_bytes = max(1, min(topology.chunk_bytes, half_bytes // slots))
    return Cost(
        model.round_time(0), model.round_time(chunk_bytes), chunk_bytes * plan.collective.chunks
    )


def critical_path(plan: Plan, topology: Topology, unit_bytes: int) -> Path:
    """For units of this size, if every stream had a core to itself."""
    return Model(plan, topology).critical_path(unit_bytes)


class Model:
    """The modelled duration of each task of one plan on one topology."""

    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._topology, self._actors = topology, task_ranks(plan)
        self._order = order_table(plan)
        tasks, slices = plan.tasks, plan.slices
        handling, latency, per_byte = np.array(LINKS).T

        owners = plan.slice_tasks()
        rates = per_byte[self._distances(self._actors[owners], slices.rank)]
        self._per_byte = _totals(owners, rates * slices.length, len(plan))

        self._fixed = np.zeros(len(plan), np.int64)
        moves = tasks.kind <= TaskKind.REDUCE.value
        units = slices.length[plan.slice_offsets[:-1][moves]]
        # Equal units, which may be bytes, move in one piece.
        self._fixed[moves] = PER_UNIT * (1 if plan.collective.lengths == "uniform" else units)
        waits, _, signals = self._order[self._order[:, 2] != NO_TASK].T
        distances = self._distances(self._actors[waits], self._actors[signals])
        self._fixed[waits] = self._fixed[signals] = handling[distances]
        # On a crowded core the waiter must first get its turn again.
        queueing = int(PROCESS_SWITCH * topology.crowding) if topology.crowding > 1 else 0
        self._latency = np.zeros(len(plan), np.int64)
        self._latency[waits] = latency[distances] + queueing

    def synchronises(self) -> bool:
        """Whether every rank hears from all, directly or not."""
        return synchronises(self._order, self._actors, self._topology.ranks)

    def critical_path(self, unit_bytes: int) -> Path:
        durations = self._durations(unit_bytes)
        starts, ends, causes = timings(self._order, durations, self._latency).T
        return Path(*_longest_chain(durations, ends, causes), starts.tolist(), ends.tolist())

    def round_time(self, unit_bytes: int) -> int:
        """A rank's streams share a thread, and crowded ranks a core: either may take longer."""
        durations, ranks = self._durations(unit_bytes), self._topology.ranks
        _, ends, causes = timings(self._order, durations, self._latency).T
        _, work, waiting = _longest_chain(durations, ends, causes)
        by_rank = _totals(self._actors, durations, ranks)
        by_core = int(int(by_rank.sum()) * self._topology.crowding / ranks)
        return waiting + max(work, int(by_rank.max()), by_core)

    def _durations(self, unit_bytes: int) -> Column:
        return self._fixed + self._per_byte * unit_bytes

    def _distances(self, ranks: Column, others: Column) -> Column:
        hosts, nodes = np.array(self._topology.hosts), np.array(self._topology.nodes)
        return np.where(hosts[ranks] != hosts[others], 2, nodes[ranks] != nodes[others])


def _longest_chain(durations: Column, ends: Column, causes: Column) -> tuple[list[int], int, int]:
    """Its tasks, the time spent in them, and the time spent between them."""
    chain, task = [], int(ends.argmax()) if len(ends) else NO_TASK
    while task != NO_TASK:
        chain.append(task)
        task = causes.item(task)
    work = sum(map(durations.item, chain))
    return chain[::-1], work, max(0, ends.item(chain[0]) if chain else 0) - work


def _totals(keys: Column, values: Column, count: int) -> Column:
    totals = np.zeros(count, np.int64)
    np.add.at(totals, keys, values)
    return totals

"""One rank's share of a proved plan, in the form that the native executor runs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from plait import _core
from plait._runtime.planning import geometry
from plait.algorithms.catalog import PAIRWISE
from plait.check import prove
from plait.errors import PlanError
from plait.plan import Buffer, Plan, Task, TaskKind
from plait.plan.lowering import task_ranks, with_barrier

MAX_STEPS = 1 << 20  # per rank and round; a task has one for each of its units


class ProgramStep(NamedTuple):
    """A task on one unit; see csrc/core/collective/program.hpp."""

    kind: int
    first_operand: int = 0
    sources: int = 0
    destinations: int = 0
    block: int = 0
    chunk: int = 0
    completes: int = 0
    peer: int = 0
    flag: int = 0
    counter: int = 0
    initial: int = 0


class Place(NamedTuple):
    """One block of one rank's input or output; in a uniform plan, one unit."""

    rank: int
    buffer: Buffer
    position: int


class Program:
    """One rank's steps of a plan. Making one proves the plan, so nothing unproved can run."""

    def __init__(self, plan: Plan, rank: int) -> None:
        report = prove(plan)
        if not report.synchronises:
            # The reuse of scratch and the check of signatures both rest on this.
            plan = with_barrier(plan)
            report = prove(plan)
        self.plan, self.rank = plan, rank
        # The executor cuts a block into chunks of different lengths, which a uniform plan cannot
        # take. So there it is given each unit as a block of one chunk, and all are equally long.
        self.is_uniform = plan.collective.lengths == "uniform"
        self.chunks = 1 if self.is_uniform else plan.collective.chunks
        self._contributions = report.contributions
        self._signallers, self._waiters = (
            self._channel_ends(kind) for kind in (TaskKind.SIGNAL, TaskKind.WAIT)
        )
        self._flags = _number_within_groups(self._waiters)
        waited = (flag for flag, rank in zip(self._flags, self._waiters, strict=True) if rank >= 0)
        self.flags = max(waited, default=-1) + 1
        self.slots = int(plan.scratch_sizes.max())

        self.steps: list[ProgramStep] = []
        self.operands: list[tuple[int, Buffer, int]] = []
        self.places: dict[Place, int] = {}
        self.blocks: dict[int, int] = {}
        self._counters: dict[tuple[int, int], int] = {}
        self.stream_ends = []
        for indices in self._streams():
            for index in indices:
                self._add(plan.task(index), index)
            self.stream_ends.append(len(self.steps))
        self.native = _core.Program(
            self.steps, self.operands, self.stream_ends, self.chunks, self.geometry
        )

    @cached_property
    def geometry(self) -> geometry.Geometry:
        collective, rank = self.plan.collective, self.rank
        return geometry.Geometry(
            block_counts=geometry.count_numbers(collective, rank, self.blocks),
            places=[(place.buffer, place.position) for place in self.places],
            own_counts=geometry.own_counts(collective, rank),
            alias_starts=geometry.alias_starts(collective, rank),
            pair_counts=geometry.pair_counts(collective, rank) if self.is_pairwise else [[], []],
            slots=self.slots,
            uniform_units=collective.chunks * self.is_uniform,
            layout=collective.layout,
            needs_equal_blocks=collective.lengths == "even",
            writes_input=self.writes_input,
            stores_partial_sums=self.stores_partial_sums,
            swaps_staging=self.ranks_only_trade,
        )

    @cached_property
    def peers(self) -> frozenset[int]:
        return frozenset(step.peer for step in self.steps if not step.sources)

    @cached_property
    def mixed_reductions(self) -> set[int]:
        """The tasks that may complete the sums of only some of their units."""
        is_mixed = (self.plan.tasks.kind == TaskKind.REDUCE) & (self._contributions < 0)
        return set(np.flatnonzero(is_mixed).tolist())

    @cached_property
    def stores_partial_sums(self) -> bool:
        reduces = self.plan.tasks.kind == TaskKind.REDUCE
        return bool((reduces & (self._contributions != self.plan.ranks)).any())

    @cached_property
    def writes_input(self) -> bool:
        plan = self.plan
        return bool((plan.slices.buffer[~plan.slice_is_source()] == Buffer.INPUT).any())

    @cached_property
    def ranks_only_trade(self) -> bool:
        """Whether there are two ranks, and each writes the other's scratch and not its own."""
        plan = self.plan
        if plan.ranks != 2:
            return False
        actors = task_ranks(plan)[plan.slice_tasks()]
        fills = (plan.slices.buffer == Buffer.SCRATCH) & ~plan.slice_is_source()
        pairs = zip(actors[fills].tolist(), plan.slices.rank[fills].tolist(), strict=True)
        return set(pairs) == {(0, 1), (1, 0)}

    @cached_property
    def is_pairwise(self) -> bool:
        """Whether each block concerns only its two ranks, and its receiver hears from its sender.

        Then nobody else needs to know a block's size, and the pair can compare it in a signal.
        """
        plan, collective = self.plan, self.plan.collective
        if collective.name not in PAIRWISE:
            return False
        if collective.lengths != "uneven" or plan.channels.initial.any():
            return False
        heard = set(zip(self._signallers, self._waiters, strict=True))
        pairs = {
            block: (collective.contributors(block)[0], rank)
            for rank in range(plan.ranks)
            for block in collective.blocks_in(rank, Buffer.OUTPUT)
        }
        if any(pair[0] != pair[1] and pair not in heard for pair in pairs.values()):
            return False
        moves = plan.tasks.sources > 0
        first_slices = (column[plan.slice_offsets[:-1][moves]] for column in plan.slices.columns())
        rows = np.column_stack([task_ranks(plan)[moves], *first_slices]).tolist()
        return all(
            actor in pairs[plan.symbol(rank, Buffer(buffer), unit) // collective.chunks]
            for actor, rank, buffer, start, length in rows
            for unit in range(start, start + length)
        )

    def _channel_ends(self, kind: TaskKind) -> list[int]:
        """The rank that signals each channel, or that waits on it; -1 if there is none."""
        chosen = self.plan.tasks.kind == kind
        channels, ranks = self.plan.tasks.channel[chosen], task_ranks(self.plan)[chosen]
        ends = np.full(len(self.plan.channels), -1)
        ends[channels] = ranks
        if len(shared := channels[ends[channels] != ranks]):
            raise PlanError(
                f"plan {self.plan.name} cannot run: several ranks {kind.name.lower()} on channel "
                f"{shared[0]}; allowed: one rank at each end"
            )
        return list(ends.tolist())

    def _streams(self) -> list[list[int]]:
        """This rank's tasks by stream. Those that only signal go first, as peers wait for them."""
        tasks = self.plan.tasks
        own = np.flatnonzero(task_ranks(self.plan) == self.rank)
        streams: dict[int, list[int]] = {}
        for index, stream in zip(own.tolist(), tasks.stream[own].tolist(), strict=True):
            streams.setdefault(stream, []).append(index)
        return sorted(streams.values(), key=lambda indices: bool(tasks.sources[indices].any()))

    def _add(self, task: Task, index: int) -> None:
        if task.sources:
            if len(self.steps) + task.sources[0].length > MAX_STEPS:
                raise PlanError(
                    f"plan {self.plan.name} cannot run: a rank moves more than {MAX_STEPS} units"
                )
            completes = self._contributions[index] == self.plan.ranks
            for unit in range(task.sources[0].length):
                self._add_move(task, unit, int(completes and task.kind == TaskKind.REDUCE))
            return
        far_ends = self._waiters if task.kind == TaskKind.SIGNAL else self._signallers
        peer = far_ends[task.channel]
        self.steps.append(
            ProgramStep(
                task.kind,
                peer=self.rank if peer < 0 else peer,
                flag=self._flags[task.channel],
                counter=self._counters.setdefault((task.kind, task.channel), len(self._counters)),
                initial=min(self.plan.channel(task.channel).initial, MAX_STEPS),
            )
        )

    def _add_move(self, task: Task, unit: int, completes: int) -> None:
        chunks, first = self.chunks, task.sources[0]
        block, chunk = divmod(
            self.plan.symbol(first.rank, first.buffer, first.start + unit), chunks
        )
        self.steps.append(
            ProgramStep(
                task.kind,
                len(self.operands),
                len(task.sources),
                len(task.destinations),
                self.blocks.setdefault(block, len(self.blocks)),
                chunk,
                completes,
            )
        )
        for part in task.sources + task.destinations:
            index = part.start + unit
            if part.buffer != Buffer.SCRATCH:
                place = Place(part.rank, part.buffer, index // chunks)
                index = self.places.setdefault(place, len(self.places))
            self.operands.append((part.rank, part.buffer, index))


def _number_within_groups(groups: list[int]) -> list[int]:
    counts: dict[int, int] = {}
    numbers = []
    for group in groups:
        numbers.append(counts.get(group, 0))
        counts[group] = numbers[-1] + 1
    return numbers

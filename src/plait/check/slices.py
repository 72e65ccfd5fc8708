"""Checks that each copy and reduce makes sense by itself."""

from collections.abc import Callable

import numpy as np

from plait._util.text import counted
from plait.check.report import finding, first_few
from plait.plan import Buffer, Plan, Slice, TaskKind
from plait.plan.finding import Finding, Kind
from plait.plan.limits import LimitError, raised
from plait.plan.model import Column, Mask

MAX_SYMBOLIC_UNITS = 1 << 26
UNITS_PER_SLICE = 16
BATCH_UNITS = 1 << 18


class SliceCheck:
    """The check that each copy and reduce is valid by itself.

    Gives `findings`, and marks their tasks as `broken`. A task is blamed only once.
    """

    def __init__(self, plan: Plan, sizes: Column) -> None:
        self.plan = plan
        self.findings: list[Finding] = []
        self.broken = np.zeros(len(plan), bool)
        self._owners = plan.slice_tasks()
        self._firsts = plan.slice_offsets[self._owners]
        self._check_operands()
        self._check_bounds(sizes)
        self._check_lengths()
        if plan.hosts.min() != plan.hosts.max():
            self._check_links()
        if plan.collective.lengths != "uniform":
            self._check_symbols()

    def _check_operands(self) -> None:
        plan, tasks = self.plan, self.plan.tasks
        unfit = np.where(tasks.kind == TaskKind.COPY.value, tasks.sources != 1, tasks.sources < 2)
        self.broken |= (tasks.kind <= TaskKind.REDUCE.value) & (unfit | (tasks.destinations == 0))

        def word(task: int) -> Finding:
            kind = TaskKind(tasks.kind.item(task))
            needed = "1 source" if kind == TaskKind.COPY.value else "2 or more sources"
            message = (
                f"a {kind.name.lower()} of rank {plan.rank_of(task)} has "
                f"{counted(tasks.sources[task], 'source')} and "
                f"{counted(tasks.destinations[task], 'destination')}; "
                f"it needs {needed} and 1 or more destinations"
            )
            return finding(plan, "malformed", message, task)

        self.findings += first_few(np.flatnonzero(self.broken), word)

    def _check_bounds(self, sizes: Column) -> None:
        slices = self.plan.slices
        size = sizes[slices.rank, slices.buffer]
        self._blame("malformed", slices.length < 0, lambda row: ", which ends before it starts")
        self._blame(
            "out-of-bounds",
            (slices.start < 0) | (slices.start > size - slices.length),
            lambda row: f", but that buffer has {self._amount(size[row])}",
        )

    def _check_lengths(self) -> None:
        length, firsts = self.plan.slices.length, self._firsts
        self._blame(
            "malformed",
            length != length[firsts],
            lambda row: (
                f" ({self._amount(length[row])}) in one task with {self._name(firsts[row])} "
                f"({self._amount(length[firsts[row]])}); a task's slices must be equally long"
            ),
        )

    def _check_links(self) -> None:
        plan, slices = self.plan, self.plan.slices
        is_far = (
            plan.hosts[slices.rank]
            != plan.hosts[plan.stream_ranks][plan.tasks.stream][self._owners]
        )
        self._blame(
            "malformed",
            is_far & (plan.slice_is_source() | (slices.buffer != Buffer.SCRATCH.value)),
            lambda row: " on another host; across hosts a plan may only write scratch and signal",
        )

    def _check_symbols(self) -> None:
        """Compare every unit with its counterpart in the task's first slice, in batches."""
        slices, firsts = self.plan.slices, self._firsts
        is_compared = (np.arange(len(slices)) != firsts) & ~self.broken[self._owners]
        lengths = slices.length * is_compared
        limit = raised(MAX_SYMBOLIC_UNITS + UNITS_PER_SLICE * len(slices))
        if lengths.sum(dtype=float) > limit:
            raise LimitError(
                f"the plan is too large to prove: its tasks join more than {limit} chunks; "
                'use fewer chunks, or lengths="uniform"'
            )
        ends, total = np.cumsum(lengths), int(lengths.sum())
        symbols = symbol_lookup(self.plan)
        unequal_at = np.full(len(slices), -1)
        for start in range(0, total, BATCH_UNITS):
            flat = np.arange(start, min(start + BATCH_UNITS, total))
            rows = np.searchsorted(ends, flat, "right")
            units = flat - (ends[rows] - lengths[rows])
            differs = symbols(rows, units) != symbols(firsts[rows], units)
            unequal_at[rows[differs]] = units[differs]

        def explain(row: int) -> str:
            one, other = (self._slice(at)[unequal_at.item(row)] for at in (firsts[row], row))
            return (
                f", but {one} and {other} are different chunks, whose lengths may differ "
                f'with lengths="{self.plan.collective.lengths}"'
            )

        self._blame("malformed", unequal_at >= 0, explain)

    def _blame(self, kind: Kind, is_faulty: Mask, explain: Callable[[int], str]) -> None:
        if not is_faulty.any():
            return
        plan, owners = self.plan, self._owners
        rows = np.flatnonzero(is_faulty & ~self.broken[owners])
        rows = rows[np.diff(owners[rows], prepend=-1) != 0]
        self.broken[owners[rows]] = True

        def word(row: int) -> Finding:
            task = owners[row]
            verb = "reads" if row < self._firsts[row] + plan.tasks.sources[task] else "writes"
            message = f"{plan.terms.task(plan, task)} {verb} {self._name(row)}{explain(row)}"
            return finding(plan, kind, message, task)

        self.findings += first_few(rows, word)

    def _amount(self, units: int) -> str:
        return self.plan.terms.amount(int(units))

    def _name(self, row: int) -> str:
        return self.plan.terms.range(self._slice(row))

    def _slice(self, row: int) -> Slice:
        rank, buffer, start, length = (column.item(row) for column in self.plan.slices.columns())
        return Slice(rank, Buffer(buffer), start, length)


def symbol_lookup(plan: Plan) -> Callable[[Column, Column], Column]:
    """`Plan.symbol` for many units at once, each given by a slice row and a place in that slice."""
    collective, slices = plan.collective, plan.slices
    if collective.lengths == "uniform":
        return lambda rows, _: np.zeros_like(rows)
    first_blocks = np.zeros((plan.ranks, len(Buffer)), np.int64)
    block_steps = np.zeros_like(first_blocks)
    if collective.lengths == "uneven":
        for rank in range(plan.ranks):
            for buffer in (Buffer.INPUT, Buffer.OUTPUT):
                blocks = collective.blocks_in(rank, buffer)
                first_blocks[rank, buffer], block_steps[rank, buffer] = blocks.start, blocks.step

    def symbols(rows: Column, places: Column) -> Column:
        rank, buffer, unit = slices.rank[rows], slices.buffer[rows], slices.start[rows] + places
        position, chunk = np.divmod(unit, collective.chunks)
        block = first_blocks[rank, buffer] + position * block_steps[rank, buffer]
        found: Column = np.asarray(block * collective.chunks + chunk, np.int64)
        in_scratch = buffer == Buffer.SCRATCH.value
        found[in_scratch] = plan.scratch_symbols[(plan.scratch_offsets[rank] + unit)[in_scratch]]
        return found

    return symbols

"""What a plan sends from rank to rank, and in how many steps."""

from itertools import repeat
from typing import NamedTuple

import numpy as np

from plait.algorithms.timeline import order_table
from plait.errors import PlanError
from plait.plan import Buffer, Plan
from plait.plan.model import Column, Mask

MAX_CELLS = 1 << 26


class Traffic(NamedTuple):
    matrix: Column  # the units that each rank sends to each
    steps: int  # the most hops from rank to rank that any data takes


def traffic(plan: Plan) -> Traffic:
    """Data moves from a task's sources to the rank that runs it, and on to its destinations."""
    tasks, slices, offsets = plan.tasks, plan.slices, plan.slice_offsets
    task = np.repeat(np.arange(len(tasks)), np.diff(offsets))
    actor = plan.stream_ranks[tasks.stream[task]]
    is_source = np.arange(len(slices)) < offsets[task] + tasks.sources[task]
    hops = (slices.rank != actor) & (slices.length > 0)
    senders, receivers = np.where(is_source, [slices.rank, actor], [actor, slices.rank])[:, hops]
    matrix = np.zeros((plan.ranks, plan.ranks), np.int64)
    np.add.at(matrix, (senders, receivers), slices.length[hops])
    return Traffic(matrix, _steps(plan, hops))


def _steps(plan: Plan, hops: Mask) -> int:
    """Runs the plan on the number of hops that each range has behind it."""
    starts, stops = _ranges(plan)
    taken, most = [0] * max(stops, default=0), 0
    offsets, sources, extra = (
        plan.slice_offsets.tolist(),
        plan.tasks.sources.tolist(),
        hops.tolist(),
    )
    order = order_table(plan)[:, 0]
    for task in order[plan.tasks.sources[order] > 0].tolist():
        first, middle, end = offsets[task], offsets[task] + sources[task], offsets[task + 1]
        read = (
            [it + extra[at] for it in taken[starts[at] : stops[at]]] for at in range(first, middle)
        )
        behind = list(map(max, *read, repeat(0)))
        for at in range(middle, end):
            taken[starts[at] : stops[at]] = written = [it + extra[at] for it in behind]
            most = max(most, *written, 0)
    return most


def _ranges(plan: Plan) -> tuple[list[int], list[int]]:
    """Each slice, as a range of one row of cells for all buffers of all ranks.

    A cell is a unit, unless all slices begin and end at multiples of more.
    """
    slices, collective = plan.slices, plan.collective
    buffer, start = slices.buffer.copy(), slices.start.copy()
    for rank in range(plan.ranks if collective.layout == "aliased" else 0):
        if alias := collective.alias(rank):
            own = (slices.rank == rank) & (slices.buffer != Buffer.SCRATCH)
            start[own] += np.array(alias)[slices.buffer[own]]
            buffer[own] = Buffer.INPUT
    owner = slices.rank * len(Buffer) + buffer
    stop = start + slices.length
    cell = max(int(np.gcd.reduce(np.append(start, stop))), 1)
    sizes = np.zeros(plan.ranks * len(Buffer), np.int64)
    np.maximum.at(sizes, owner, stop // cell)
    if (cells := sum(sizes.tolist())) > MAX_CELLS:
        raise PlanError(f"the buffers have {cells} parts to follow; the limit is {MAX_CELLS}")
    base = (np.cumsum(sizes) - sizes)[owner]
    return (base + start // cell).tolist(), (base + stop // cell).tolist()

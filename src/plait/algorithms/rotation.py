"""Makes a whole ring from the tasks of rank 0, so that Python writes p steps and not p * p."""

from dataclasses import replace

import numpy as np

from plait.plan import Buffer, Plan, TaskKind
from plait.plan.model import NO_CHANNEL, ChannelTable, Column, SliceTable, TaskTable, frozen_column


def rotated(first: Plan) -> Plan:
    """Give rank r the tasks and scratch of rank 0, with all ranks and units moved on by r.

    Rank 0 signals only the next rank, and waits only for the one before. An input or output has
    one unit, or one for each rank.
    """
    ranks, tasks, slices = first.ranks, first.tasks, first.slices
    turns = np.arange(ranks)[:, None]

    def repeated(column: Column) -> Column:
        return frozen_column(np.tile(column, ranks))

    def turned(column: Column) -> Column:
        return frozen_column(((column + turns) % ranks).ravel())

    sizes = np.array([first.size(0, buffer) for buffer in Buffer])
    starts = np.where(
        slices.buffer == Buffer.SCRATCH, slices.start, (slices.start + turns) % sizes[slices.buffer]
    )
    # Channel r leads from rank r to the next.
    channels = np.where(tasks.sources, NO_CHANNEL, (turns - (tasks.kind == TaskKind.WAIT)) % ranks)
    return replace(
        first,
        scratch_sizes=repeated(first.scratch_sizes[:1]),
        scratch_symbols=turned(first.scratch_symbols[: sizes[Buffer.SCRATCH]]),
        channels=ChannelTable(*np.zeros((3, ranks), np.int64)),
        tasks=TaskTable(
            repeated(tasks.kind),
            turned(tasks.stream),
            channels.ravel(),
            repeated(tasks.sources),
            repeated(tasks.destinations),
            repeated(tasks.origin),
        ),
        slices=SliceTable(
            turned(slices.rank), repeated(slices.buffer), starts.ravel(), repeated(slices.length)
        ),
    )

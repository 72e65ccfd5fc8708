"""Checks that a plan's columns fit together. Until they do, not even a task can be read."""

from collections.abc import Iterator

import numpy as np

from plait.errors import PlanError
from plait.plan.collective import MAX_UNITS, Buffer
from plait.plan.model import NO_CHANNEL, Column, Plan, TaskKind

MAX_ROWS = (1 << 31) - 2
MAX_COUNT = 1 << 31


def table_errors(plan: Plan) -> list[str]:
    """What is wrong with the columns, in words. Each stage relies on those before it."""
    return list(_shape_errors(plan)) or list(_range_errors(plan)) or list(_total_errors(plan))


def require_readable(plan: Plan) -> Plan:
    if errors := table_errors(plan):
        raise PlanError("; ".join(errors))
    return plan


def _shape_errors(plan: Plan) -> Iterator[str]:
    for name, column in (("hosts", plan.hosts), ("scratch_sizes", plan.scratch_sizes)):
        if len(column) != plan.ranks:
            yield f"{name} has {len(column)} entries for {plan.ranks} ranks"
    for name, table in (
        ("channels", plan.channels),
        ("tasks", plan.tasks),
        ("slices", plan.slices),
    ):
        lengths = [len(column) for column in table.columns()]
        if min(lengths) != max(lengths):
            yield f"the columns of {name} differ in length: {', '.join(map(str, lengths))}"
    if max(len(plan.stream_ranks), len(plan.tasks), len(plan.slices)) > MAX_ROWS:
        yield f"the plan has more than {MAX_ROWS} streams, tasks or slices"


def _range_errors(plan: Plan) -> Iterator[str]:
    collective, channels, tasks, slices = plan.collective, plan.channels, plan.tasks, plan.slices
    symbols = collective.chunks * (collective.blocks if collective.lengths == "uneven" else 1)
    for row, name, column, stop in (
        ("rank", "scratch size", plan.scratch_sizes, MAX_UNITS + 1),
        ("scratch unit", "symbol", plan.scratch_symbols, symbols if collective.blocks else 0),
        ("stream", "rank", plan.stream_ranks, plan.ranks),
        ("channel", "initial count", channels.initial, MAX_COUNT + 1),
        ("channel", "one_bit", channels.one_bit, 2),
        ("channel", "capacity", channels.capacity, MAX_COUNT + 1),
        ("task", "kind", tasks.kind, len(TaskKind)),
        ("task", "stream", tasks.stream, len(plan.stream_ranks)),
        ("task", "source count", tasks.sources, MAX_ROWS + 1),
        ("task", "destination count", tasks.destinations, MAX_ROWS + 1),
        ("task", "origin", tasks.origin, len(plan.origins)),
        ("slice", "rank", slices.rank, plan.ranks),
        ("slice", "buffer", slices.buffer, len(Buffer)),
    ):
        # Negative numbers are the largest when read without a sign.
        is_outside = column.view(np.uint64) >= stop
        if is_outside.any():
            first, others = _first(np.flatnonzero(is_outside))
            yield f"{row} {first} has {name} {column[first]}; allowed: {_below(stop)}{others}"


def _total_errors(plan: Plan) -> Iterator[str]:
    channels, tasks = plan.channels, plan.tasks
    if plan.slice_offsets[-1] != len(plan.slices):
        yield f"the tasks have {plan.slice_offsets[-1]} slices, but {len(plan.slices)} are listed"
    symbols = 0 if plan.collective.lengths == "uniform" else sum(plan.scratch_sizes.tolist())
    if len(plan.scratch_symbols) != symbols:
        yield f"scratch_symbols has {len(plan.scratch_symbols)} entries; the plan needs {symbols}"
    uses_channel = tasks.kind >= TaskKind.SIGNAL.value
    for row, is_faulty, complaint in (
        (
            "task",
            uses_channel & (tasks.channel.view(np.uint64) >= len(channels)),
            f"names a channel that does not exist; allowed: {_below(len(channels))}",
        ),
        (
            "task",
            ~uses_channel & (tasks.channel != NO_CHANNEL),
            f"is a copy or reduce, so its channel must be {NO_CHANNEL}",
        ),
        (
            "task",
            uses_channel & (tasks.sources + tasks.destinations > 0),
            "is a signal or wait, so it can have no slices",
        ),
        (
            "channel",
            (channels.one_bit == 1) & (channels.initial > 1),
            "is one-bit, so its initial count must be 0 or 1",
        ),
        (
            "channel",
            (channels.capacity > 0) & (channels.initial > channels.capacity),
            "has an initial count above its capacity",
        ),
    ):
        if is_faulty.any():
            first, others = _first(np.flatnonzero(is_faulty))
            yield f"{row} {first} {complaint}{others}"


def _first(rows: Column) -> tuple[int, str]:
    return rows.item(0), f" (and {len(rows) - 1} more like it)" if len(rows) > 1 else ""


def _below(stop: int) -> str:
    return f"0 to {stop - 1}" if stop else "none"

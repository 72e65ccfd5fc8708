"""Writes the text form, which is for people to read and edit. See docs/runtime/plans.md."""

from collections.abc import Iterator

import numpy as np

from plait._util.text import printable
from plait.plan.model import Channel, Plan, Slice, Task, TaskKind
from plait.plan.tables import require_readable
from plait.plan.version import FORMAT, VERSION

COMMENT_COLUMN = 64


def write(plan: Plan) -> str:
    require_readable(plan)
    return "\n".join((*_settings(plan), *_scratch(plan), *_channels(plan), *_streams(plan), ""))


def _settings(plan: Plan) -> Iterator[str]:
    collective = plan.collective
    yield f"{FORMAT} {VERSION}"
    yield f"name {_one_line(plan.name.replace('#', ' '))}"
    yield f"collective {collective.name}"
    for setting in ("ranks", "root", "chunks", "lengths", "layout"):
        if (value := getattr(collective, setting)) is not None:
            yield f"{setting} {value}"
    if collective.counts is not None:
        yield " ".join(map(str, ("counts", *collective.counts)))
    if plan.hosts.any():
        yield " ".join(map(str, ("hosts", *plan.hosts.tolist())))


def _scratch(plan: Plan) -> Iterator[str]:
    for rank in np.flatnonzero(plan.scratch_sizes):
        line = f"rank {rank} scratch {plan.scratch_sizes[rank]}"
        if plan.collective.lengths != "uniform":
            start, stop = plan.scratch_offsets[rank : rank + 2]
            line += f" symbols {' '.join(map(str, plan.scratch_symbols[start:stop].tolist()))}"
        yield line


def _channels(plan: Plan) -> Iterator[str]:
    """Plain channels need no line, but the highest number tells how many there are."""
    last = len(plan.channels) - 1
    for index in range(last + 1):
        initial, one_bit, capacity = channel = plan.channel(index)
        if channel != Channel() or (index == last and last not in plan.tasks.channel):
            yield (
                f"channel {index}{f' initial {initial}' if initial else ''}"
                f"{' one-bit' if one_bit else ''}{f' capacity {capacity}' if capacity else ''}"
            )


def _streams(plan: Plan) -> Iterator[str]:
    """Rows keep their order, so a stream's heading recurs if its tasks are not consecutive."""
    ranks = plan.stream_ranks.tolist()
    current = None
    for number, task in enumerate(plan):
        if task.stream != current:
            current = task.stream
            yield f"\nrank {ranks[current]} stream {current}:"
        statement = _statement(task, ranks[current])
        comment = f"task {number}, {_one_line(task.origin)}".removesuffix(", ")
        yield f"  {statement:{COMMENT_COLUMN}}  # {comment}"
    for stream in np.flatnonzero(np.bincount(plan.tasks.stream, minlength=len(ranks)) == 0):
        yield f"\nrank {ranks[stream]} stream {stream}:"


def _statement(task: Task, rank: int) -> str:
    def named(part: Slice) -> str:
        return str(part).removeprefix(f"rank {rank} ")

    verb = task.kind.name.lower()
    if task.kind >= TaskKind.SIGNAL:
        return f"{verb} channel {task.channel}"
    sources, destinations = map(named, task.sources), map(named, task.destinations)
    return f"{verb} {' + '.join(sources)} -> {', '.join(destinations)}"


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))

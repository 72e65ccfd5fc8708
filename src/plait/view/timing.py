"""Where a plan's tasks lie on the two axes of its picture: steps, and modelled time."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plait.algorithms.cost import LINKS, critical_path
from plait.algorithms.timeline import NO_TASK
from plait.algorithms.topology import Topology
from plait.plan import Plan, TaskKind
from plait.plan.model import Column
from plait.view.stalls import order_without

CHUNK_BYTES = 64 << 10
MAX_TASK_BYTES = 1 << 40  # keeps picoseconds within 64 bits
# A task that never runs has no time of its own. It is drawn this share of the whole wide.
IDLE_SHARE = 40


class Timeline(NamedTuple):
    """The place of every task on both axes.

    All lists but `order` and `critical` have an entry per task. Times are picoseconds.
    """

    order: list[int]  # the tasks that run, by modelled start
    steps: list[int]  # how many tasks lie on the longest chain before it
    starts: list[int]
    ends: list[int]
    signals: list[int]  # of a wait: the signal that ends it, or that would if both ran
    critical: list[int]
    unit_bytes: int


def timing_of(plan: Plan, is_broken: Column, held: Collection[int] = ()) -> Timeline:
    """Broken tasks, whose slices make no sense, move nothing. Held ones never run."""
    lengths = np.where(np.repeat(is_broken, np.diff(plan.slice_offsets)), 0, plan.slices.length)
    priced = replace(plan, slices=replace(plan.slices, length=lengths))
    unit_bytes = _unit_bytes(priced)
    hosts = tuple(np.unique(plan.hosts, return_inverse=True)[1].tolist())
    path = critical_path(priced, Topology(hosts, hosts), unit_bytes)

    # The last entries serve NO_TASK.
    steps, signals = [-1] * (len(plan) + 1), [NO_TASK] * len(plan)
    starts, ends = path.starts, [*path.ends, 0]
    turns = order_without(plan, held)
    for task, previous, signal in turns:
        steps[task], signals[task] = max(steps[previous], steps[signal]) + 1, signal
    order = sorted((turn.task for turn in turns), key=starts.__getitem__)

    if len(order) < len(plan):
        _pair_stuck_waits(plan, order, steps, signals)
        width = max(max(ends) // IDLE_SHARE, LINKS[0].handling)
        last: dict[int, int] = {}
        for task, stream in enumerate(plan.tasks.stream.tolist()):
            if steps[task] < 0:
                previous = last.get(stream, NO_TASK)
                steps[task], starts[task] = steps[previous] + 1, ends[previous]
                ends[task] = starts[task] + width
            last[stream] = task
    critical = path.tasks if len(order) == len(plan) else []
    return Timeline(order, steps[:-1], starts, ends[:-1], signals, critical, unit_bytes)


def _unit_bytes(plan: Plan) -> int:
    if plan.terms.unit == "byte" or (plan.terms.unit == "unit" and plan.collective.counts):
        return 1
    return max(1, min(CHUNK_BYTES, MAX_TASK_BYTES // int(plan.slices.length.max(initial=1))))


def _pair_stuck_waits(plan: Plan, order: list[int], steps: list[int], signals: list[int]) -> None:
    """Pairs what a deadlock leaves over on each channel, in the order of the rows."""
    kinds, channels = plan.tasks.kind.tolist(), plan.tasks.channel.tolist()
    stuck = [task for task in range(len(plan)) if steps[task] < 0]
    consumed, credits = set(signals), plan.channels.initial.tolist()
    left: dict[int, deque[int]] = defaultdict(deque)
    for task in order + stuck:
        if kinds[task] == TaskKind.SIGNAL and task not in consumed:
            left[channels[task]].append(task)
    for task in order + stuck:
        if kinds[task] == TaskKind.WAIT and signals[task] == NO_TASK:
            if credits[channel := channels[task]]:
                credits[channel] -= 1
            elif left[channel]:
                signals[task] = left[channel].popleft()

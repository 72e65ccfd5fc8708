"""A plan as the data that the page's scripts draw. Every name in it comes from the plan's terms."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from plait.check.walk import buffer_sizes
from plait.plan import Buffer, Plan, Slice, Task, TaskKind
from plait.plan.collective import REDUCING
from plait.plan.model import Column
from plait.view.lineage import MANY, UNKNOWN, UNWRITTEN, Lineage, Piece, Place, TooManyRanges
from plait.view.loads import traffic_data
from plait.view.timing import timing_of

Data = dict[str, Any]
NOT_INPUTS = {UNWRITTEN: "memory that nothing wrote", UNKNOWN: "what a faulty task wrote"}


class Names:
    """A table of texts that recur, which are sent once and referred to by number."""

    def __init__(self, plan: Plan) -> None:
        self.numbers: dict[str, int] = {}
        self.range = cache(lambda part: self.number(plan.terms.range(part)))
        self.amount = cache(lambda units: self.number(plan.terms.amount(units)))
        self.channel = cache(lambda index: self.number(plan.terms.channel(index)))

    def number(self, text: str) -> int:
        return self.numbers.setdefault(text, len(self.numbers))


def picture_of(plan: Plan, held: Collection[int] = ()) -> Data:
    """For a plan whose columns fit together. It may have any other fault.

    The `held` tasks are drawn as stuck, though the plan itself would run them.
    """
    tasks, is_broken, names, terms = list(plan), _broken(plan), Names(plan), plan.terms
    timing = timing_of(plan, is_broken, held)
    runs = np.zeros(len(plan), np.int64)
    runs[timing.order] = 1
    used, streams = np.unique(plan.tasks.stream, return_inverse=True)
    try:
        lineage = _lineage_data(plan, tasks, Lineage(plan, tasks, timing.order, is_broken), names)
    except TooManyRanges:
        lineage = None
    return {
        "hosts": plan.hosts.tolist(),
        "unit": terms.unit,
        "oneUnit": terms.amount(1),
        "unitBytes": timing.unit_bytes,
        "streams": {
            "rank": plan.stream_ranks[used].tolist(),
            "name": [terms.stream(index) for index in used.tolist()],
        },
        "tasks": {
            "kind": plan.tasks.kind.tolist(),
            "stream": streams.tolist(),
            "name": [terms.task(plan, row) for row in range(len(plan))],
            "location": [terms.location(plan, row) for row in range(len(plan))],
            "sources": plan.tasks.sources.tolist(),
            "operands": [_operands(task, names) for task in tasks],
            "runs": runs.tolist(),
            "step": timing.steps,
            "start": timing.starts,
            "end": timing.ends,
            "signal": timing.signals,
        },
        "critical": timing.critical,
        "lineage": lineage,
        "traffic": traffic_data(plan, is_broken),
        "names": list(names.numbers),
    }


def _broken(plan: Plan) -> Column:
    """Per task, whether it lacks a slice, or has one outside its buffer or of another length."""
    tasks, slices = plan.tasks, plan.slices
    owners = plan.slice_tasks()
    room = buffer_sizes(plan)[slices.rank, slices.buffer] - slices.length
    is_unfit = (slices.length < 0) | (slices.start < 0) | (slices.start > room)
    is_unfit |= slices.length != slices.length[plan.slice_offsets[owners]]
    is_broken = (tasks.kind <= TaskKind.REDUCE) & ((tasks.sources == 0) | (tasks.destinations == 0))
    is_broken[owners[is_unfit]] = True
    return np.asarray(is_broken, np.int64)


def _operands(task: Task, names: Names) -> list[int]:
    """The channel; or the amount, the sources and the destinations."""
    if task.kind >= TaskKind.SIGNAL:
        return [names.channel(task.channel)]
    parts = task.sources + task.destinations
    return [names.amount(parts[0].length if parts else 0), *map(names.range, parts)]


def _lineage_data(plan: Plan, tasks: list[Task], lineage: Lineage, names: Names) -> Data:
    """Output ranges with the same content share one list of contributions, called a mix."""
    mixes: list[list[tuple[int, int]]] = []

    @cache
    def mix(content: Place, length: int) -> int:
        def name(value: int, unit: int) -> int:
            if value < 0:
                return names.number(NOT_INPUTS[value])
            return names.range(Slice(value, Buffer.INPUT, unit, length))

        counts = sorted(lineage.contributions(content).items())
        mixes.append([(name(*place), times) for place, times in counts])
        return len(mixes) - 1

    def describe(piece: Piece) -> tuple[int, int, int, int]:
        part, place = piece
        return part.start, names.range(part), place[0], mix(lineage.content(place), part.length)

    outputs = [list(lineage.output(rank)) for rank in range(plan.ranks)]
    return {
        "outputs": [list(map(describe, pieces)) for pieces in outputs],
        "ends": [[(*place, part.length) for part, place in pieces] for pieces in outputs],
        "mixes": mixes,
        "many": MANY,
        "task": [value.task for value in lineage.values],
        "operands": [[operand for operand, _ in value.operands] for value in lineage.values],
        "offsets": [[unit for _, unit in value.operands] for value in lineage.values],
        "holders": [
            [part.rank for part in tasks[value.task].sources] if value.operands else []
            for value in lineage.values
        ],
        "lengths": [value.length for value in lineage.values],
        "inputs": [plan.size(rank, Buffer.INPUT) for rank in range(plan.ranks)],
        "isReduced": plan.collective.name in REDUCING,
    }

"""The call into the native walk (csrc/prover), and its tables as Python sees them."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from plait import _prover
from plait.plan import Buffer, Plan
from plait.plan.collective import CUSTOM, Layout
from plait.plan.limits import LimitError, raised
from plait.plan.model import Column

Progress = Callable[[int, int], object]

# A proof may use a fixed allowance, and more for each task and slice.
BASE_BYTES, BYTES_PER_ROW = 1 << 29, 512
BASE_STEPS, STEPS_PER_ROW = 1 << 27, 1024
LARGEST_LIMIT = 1 << 56  # that the walk can count to

SOUND, SUSPECT, BROKEN = range(3)
NO_TASK = -1
UNWRITTEN, UNKNOWN = -1, -2


class Cause(IntEnum):
    """The reason for a fault that the walk found."""

    WRITE_AFTER_WRITE = 0
    WRITE_AFTER_READ = 1
    READ_AFTER_WRITE = 2
    BEFORE_ENTRY = 3
    AFTER_EXIT = 4
    SELF_OVERLAP = 5
    UNORDERED_SIGNALS = 6
    UNORDERED_WAITS = 7
    OVERTAKING_SIGNAL = 8
    LOST_SIGNAL = 9
    UNSIGNALLED_WRITE = 10
    UNINITIALIZED = 11
    OVERWRITTEN = 12
    RACING_SELF_COPY = 13


class WalkFault(NamedTuple):
    """A fault as the walk reports it, before it is put into words."""

    cause: int
    task: int
    other: int
    rank: int
    buffer: int
    start: int
    length: int
    in_place: int
    repeats: int


class Result(NamedTuple):
    """An interval of a rank's output at the end. Trees below the rank count are the inputs."""

    rank: int
    start: int
    length: int
    tree: int
    offset: int  # the input unit of the tree's first leaf, at `start`
    prefix: int  # n if the tree holds just that unit of ranks 0 to n - 1, once each; else 0
    writer: int
    is_current: int  # it would hold the same if the output were separate


class WalkInput(NamedTuple):
    """The walk's input beside the plan; csrc/prover/plan.h describes the fields."""

    sizes: Column
    receivers: Column
    health: Column
    bases: Column
    in_place: Column
    also_separate: bool
    states_result: bool
    traces: bool = False  # see csrc/prover/walk.h


class WalkOutput(NamedTuple):
    """The tables that the walk returns."""

    faults: list[WalkFault]
    harmless: list[WalkFault]  # those that a walk that traces has left out of `faults`
    racers: Column
    partial_waits: Column  # see csrc/prover/counter.h
    contributions: Column
    stuck: Column
    early_exits: Column  # rows of a rank, and one whose entry its exit need not follow
    results: Column  # rows of Result, by rank and start; only for ranks that exit
    operands: Column  # rows of a tree, and its offset from the first operand's
    operand_offsets: Column


def buffer_sizes(plan: Plan) -> Column:
    return np.array(
        [[plan.size(rank, buffer) for buffer in Buffer] for rank in range(plan.ranks)], np.int64
    )


def arrange(
    plan: Plan, layout: Layout, sizes: Column, receivers: Column, health: Column
) -> WalkInput:
    bases, in_place = np.zeros_like(sizes), np.zeros(plan.ranks, np.int64)
    if layout != "separate":
        for rank in range(plan.ranks):
            if alias := plan.collective.alias(rank):
                bases[rank, : Buffer.SCRATCH] = alias
                in_place[rank] = True
    states_result = plan.collective.name != CUSTOM
    return WalkInput(sizes, receivers, health, bases, in_place, layout == "either", states_result)


def walk(plan: Plan, walk_input: WalkInput, progress: Progress | None) -> WalkOutput:
    rows = len(plan.tasks) + len(plan.slices)
    max_bytes = min(raised(BASE_BYTES + BYTES_PER_ROW * rows), LARGEST_LIMIT)
    max_steps = min(raised(BASE_STEPS + STEPS_PER_ROW * rows), LARGEST_LIMIT)
    try:
        packed = _prover.walk(plan, walk_input, max_bytes, max_steps, progress)
    except _prover.OverBudget as need:
        raise LimitError(
            f"the plan is too large to prove: it needs {need}, the limit for {len(plan)} tasks; "
            "it has too many streams at once, or cuts its buffers into too many ranges"
        ) from None
    tables = {name: np.frombuffer(data, np.int64) for name, data in packed.items()}
    faults, harmless = (
        [WalkFault(*row) for row in tables[name].reshape(-1, len(WalkFault._fields)).tolist()]
        for name in ("faults", "harmless")
    )
    return WalkOutput(
        faults,
        harmless,
        tables["racers"],
        tables["partial_waits"],
        tables["contributions"],
        tables["stuck"],
        tables["early_exits"].reshape(-1, 2),
        tables["results"].reshape(-1, len(Result._fields)),
        tables["operands"].reshape(-1, 2),
        tables["operand_offsets"],
    )

"""An order in which a plan's tasks can run, and their times. The loops are in csrc/prover."""

from typing import NamedTuple

import numpy as np

from plait import _prover
from plait.plan import Plan
from plait.plan.model import Column

NO_TASK = -1


class OrderedTask(NamedTuple):
    """A task, with those that it directly follows."""

    task: int
    previous: int  # on its stream
    signal: int  # that it waits for


def running_order(plan: Plan) -> list[OrderedTask]:
    """Each task after all that it follows. Those that a deadlock holds up are left out."""
    return list(map(OrderedTask._make, order_table(plan).tolist()))


def order_table(plan: Plan) -> Column:
    """`running_order` as rows."""
    return _rows(_prover.running_order(plan))


def timings(order: Column, durations: Column, latencies: Column) -> Column:
    """Per task its start, its end, and the task that it had to wait for longest."""
    return _rows(_prover.timings(order, durations, latencies))


def synchronises(order: Column, actors: Column, ranks: int) -> bool:
    """Whether every rank hears from all, directly or not. `actors` has each task's rank."""
    return _prover.synchronises(order, actors, ranks)


def _rows(packed: bytes) -> Column:
    return np.frombuffer(packed, np.int64).reshape(-1, 3)

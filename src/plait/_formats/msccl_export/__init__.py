"""Writes a proved plan as MSCCL XML; see docs/checker/export.md.

Only the plan's data flow is kept, not its streams, signals or scratch. `flow` finds the values that
it makes, `pruning` keeps those that reach an output, `placing` gives them addresses and operations,
and `blocks` deals the operations to thread blocks. The caller proves the text.
"""

from typing import NamedTuple

from plait._formats.msccl_export.blocks import thread_blocks
from plait._formats.msccl_export.flow import trace
from plait._formats.msccl_export.limits import broken_limits
from plait._formats.msccl_export.placing import place
from plait._formats.msccl_export.pruning import prune
from plait._formats.msccl_export.shape import shape_of
from plait._formats.msccl_export.writing import write
from plait.plan import Plan
from plait.plan.model import Column

__all__ = ["Export", "export"]


class Export(NamedTuple):
    """A file's text, and a sentence for each limit of a GPU runtime's loader that it breaks."""

    text: str
    broken_limits: list[str]


def export(plan: Plan, order: Column) -> Export:
    """`order` has the tasks in an order in which they can run. PlanError says what XML lacks."""
    shape = shape_of(plan)
    operations, scratch = place(prune(trace(plan, order, shape)), shape)
    gpus = thread_blocks(operations, plan.ranks)
    return Export(write(plan.name, shape, gpus, scratch), broken_limits(gpus, operations))

"""Runs one sample at a time, straight into its row of a batch.

A `Program` also tracks lanes, joins and peers in each call. A sample needs none of that, and
whatever runs here holds the GIL, which the threads share.
"""

from collections.abc import Sequence
from typing import Any

from plait.errors import PlaitError
from plait.graph.draws import Draws
from plait.graph.errors import InputError
from plait.graph.graph_plan import GraphPlan, GraphStep
from plait.graph.interface import Array, Context
from plait.graph.program import allocate
from plait.graph.shape_inference import Node


class RowContext(Context):
    """A context whose output can be moved out of the arena."""

    def __init__(self, step: GraphStep, arena: Array) -> None:
        output, workspace = (
            arena[slot.offset : slot.offset + slot.size] for slot in (step.output, step.workspace)
        )
        super().__init__(step.node.spec, output, workspace, None)
        self.operands = step.node.operand_specs

    def write_to(self, row: Array | None) -> None:
        """The row has the output's one shape, so `output` always returns it."""
        self._last = row


class Runner:
    """One thread's arena, and the steps of a sample in it."""

    def __init__(self, plan: GraphPlan) -> None:
        arena = allocate(plan.arena_bytes, None)
        contexts = {step.node: RowContext(step, arena) for step in plan.steps}
        self._steps = [(step.node, step.operator, contexts[step.node]) for step in plan.steps]
        self._inputs, self._outputs = plan.inputs, list(plan.outputs.values())
        self._writers = [contexts.get(node) for node in self._outputs]
        self.draws = Draws(plan, list(contexts.values()))

    def run(self, inputs: Sequence[Array | None], rows: Sequence[Array]) -> None:
        values = dict(zip(self._inputs, inputs, strict=True))
        self._aim(rows)
        try:
            self._run_steps(values)
        finally:
            self._aim([None] * len(rows))  # Or the batch's memory could not be used again.
        for node, row in zip(self._outputs, rows, strict=True):
            if (value := values[node]) is None:
                raise InputError(f"{node} gave no result")
            if value is not row:  # an input, or a value that is returned twice
                row[...] = value

    def _aim(self, rows: Sequence[Array | None]) -> None:
        for context, row in zip(self._writers, rows, strict=True):
            if context is not None:
                context.write_to(row)

    def _run_steps(self, values: dict[Node, Any]) -> None:
        for node, operator, context in self._steps:
            operands = [values[operand] for operand in node.operands]
            if node.spec.optional and not operator.takes_missing:  # noqa: SIM102
                if any(operand is None for operand in operands):
                    values[node] = None
                    continue
            try:
                values[node] = context.settle(operator.run(context, *operands))
            except Exception as error:
                add_place(error, str(node))
                raise


def add_place(error: BaseException, place: str) -> None:
    if isinstance(error, PlaitError):
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"in {place}")

"""Seeds the random operators of a plan, so that each has draws of its own in every run."""

from collections.abc import Sequence
from random import Random

from plait.graph.graph_plan import GraphPlan
from plait.graph.interface import Context, Operator
from plait.graph.ops.custom import FunctionOperator


class Draws:
    """The generators of a plan's random operators."""

    def __init__(self, plan: GraphPlan, contexts: Sequence[Context]) -> None:
        # Only random steps are numbered, so that fusing or adding others changes no draw.
        self._generators: list[Random] = [
            context.random
            for step, context in zip(plan.steps, contexts, strict=True)
            if _may_draw(step.operator)
        ]

    def seed(self, *run: int) -> None:
        """The draws that follow depend on these numbers alone."""
        for number, generator in enumerate(self._generators):
            # Python hashes text with SHA-512, so neighbouring runs are unrelated.
            generator.seed(f"{run} {number}")


def _may_draw(operator: Operator) -> bool:
    """A user's function cannot say whether it does, but it needs the context to."""
    return operator.is_random or (isinstance(operator, FunctionOperator) and operator.takes_context)

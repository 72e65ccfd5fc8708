"""Makes an operator of a plain function."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.interface import LANES, Array, Context, Lane, Operator, World
from plait.graph.ops.collectives.base import describe
from plait.graph.spec import Spec
from plait.graph.value import Value, apply


class FunctionOperator(Operator):
    """One use of a registered function. Its subclass holds what was registered."""

    function: Callable[..., Any]
    callbacks: dict[str, Any]
    takes_context: bool

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.attributes = attributes

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        reason = self._ask("refusal", operands)
        if reason is not None and not isinstance(reason, str):
            raise GraphError(f"its refusal returned {reason!r:.60}; allowed: a reason, or None")
        return reason

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        spec = operands[0] if self.callbacks["infer"] is None else self._ask("infer", operands)
        if not isinstance(spec, Spec):
            raise GraphError(f"its infer returned {spec!r:.60}; allowed: a Spec")
        return spec

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return whole("its workspace", self._ask("workspace", operands))

    def run(self, context: Context, *operands: Array | None) -> Any:
        extra = {"context": context} if self.takes_context else {}
        return self.function(*map(_read_only, operands), **self.attributes, **extra)

    def signature(self, operands: Sequence[Spec]) -> str:
        attributes = "".join(f", {key}={self.attributes[key]!r}" for key in sorted(self.attributes))
        return f"{self.name}({', '.join(map(describe, operands))}{attributes})"

    def _ask(self, name: str, operands: Sequence[Spec]) -> Any:
        answer = self.callbacks[name]
        return answer(*operands, **self.attributes) if callable(answer) else answer


def _read_only(operand: Array | None) -> Array | None:
    """Later steps may still need it."""
    if operand is not None:
        operand = operand.view()
        operand.flags.writeable = False
    return operand


def operator(
    function: Callable[..., Any] | None = None,
    /,
    *,
    infer: Callable[..., Spec] | Spec | None = None,
    refusal: Callable[..., str | None] | None = None,
    workspace: Callable[..., int] | int = 0,
    lane: Lane = "pixel",
    takes_missing: bool = False,
    name: str | None = None,
) -> Callable[..., Any]:
    """Turn a function on arrays into one on a graph's values. Its keywords are its attributes.

    `infer`, `refusal` and `workspace` get the operands' specs and the attributes. Without `infer`
    the result is like the first operand. A parameter named `context` gets the `Context`.
    """
    if lane not in LANES:
        raise GraphError(f"the lane is {lane!r}; allowed: {', '.join(LANES)}")
    callbacks: dict[str, Any] = {"infer": infer, "refusal": refusal, "workspace": workspace}
    if function is None:
        return partial(operator, **callbacks, lane=lane, takes_missing=takes_missing, name=name)
    if not callable(function):
        raise GraphError(f"operator is given {function!r:.60}; allowed: a function, and keywords")
    label = name or getattr(function, "__name__", type(function).__name__)
    parameters = inspect.signature(function)
    extra = {"context": None} if "context" in parameters.parameters else {}
    members = {
        "name": label,
        "lane": lane,
        "takes_missing": takes_missing,
        "function": staticmethod(function),
        "callbacks": callbacks,
        "takes_context": bool(extra),
    }
    kind = type(label, (FunctionOperator,), members)

    @wraps(function)
    def add_to_graph(*operands: Value, **attributes: Any) -> Value:
        for key, value in attributes.items():
            if isinstance(value, Value):
                raise GraphError(f"{label}: {key} is a value of the graph; pass it by position")
        try:
            bound = parameters.bind(*operands, **attributes, **extra)
        except TypeError as error:
            raise GraphError(f"{label}: {error}") from None
        defaults = {
            each.name: each.default
            for each in parameters.parameters.values()
            if each.name not in bound.arguments and each.default is not each.empty
        }
        return apply(kind(defaults | attributes), *operands)

    return add_to_graph

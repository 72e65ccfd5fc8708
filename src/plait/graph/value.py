"""Values: the tensors of a graph, each of which records its operator and its operands."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.graph.elementwise import Elementwise
from plait.graph.errors import GraphError
from plait.graph.interface import Operator
from plait.graph.spec import Dim, as_dtype

MAX_NODES = 1 << 15

Shape = Sequence[int | Dim | None] | None


class InputDeclaration(NamedTuple):
    """An input. One of a list has a `position` in the argument of that name."""

    name: str
    shape: Shape
    dtype: Any
    layout: str | None = None
    picture: tuple[int, int] | None = None
    position: int | None = None

    @property
    def label(self) -> str:
        return self.name if self.position is None else f"{self.name}[{self.position}]"


class Recording:
    """The values and outputs that a graph's author has described so far. `Graph` extends it."""

    def __init__(self) -> None:
        self.values: list[Value] = []  # every one after its operands
        self.outputs: dict[str, Value] = {}


class Value:
    """A tensor that a graph takes or computes."""

    __array_ufunc__ = None  # so that `array + value` comes here

    def __init__(
        self, graph: Recording, maker: InputDeclaration | Operator, operands: Sequence["Value"]
    ):
        if len(graph.values) == MAX_NODES:
            raise GraphError(f"the graph has more than {MAX_NODES} nodes")
        self.graph, self.maker, self.operands = graph, maker, tuple(operands)
        self.origin = _origin()
        graph.values.append(self)

    def __repr__(self) -> str:
        return f"<Value {self.maker.name} from {self.origin}>"

    def __add__(self, other: Any) -> "Value":
        return elementwise(np.add, None, self, other)

    def __radd__(self, other: Any) -> "Value":
        return elementwise(np.add, None, other, self)

    def __sub__(self, other: Any) -> "Value":
        return elementwise(np.subtract, None, self, other)

    def __rsub__(self, other: Any) -> "Value":
        return elementwise(np.subtract, None, other, self)

    def __mul__(self, other: Any) -> "Value":
        return elementwise(np.multiply, None, self, other)

    def __rmul__(self, other: Any) -> "Value":
        return elementwise(np.multiply, None, other, self)

    def __truediv__(self, other: Any) -> "Value":
        return elementwise(np.divide, None, self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return elementwise(np.divide, None, other, self)

    def __neg__(self) -> "Value":
        return elementwise(np.negative, None, self)


def apply(operator: Operator, *operands: Value) -> Value:
    """Add an operator to the graph of its operands."""
    for operand in operands:
        if not isinstance(operand, Value):
            raise GraphError(
                f"{operator.name} takes values of a graph, such as Graph.input returns, "
                f"not a {type(operand).__name__}"
            )
    if len({operand.graph for operand in operands}) != 1:
        raise GraphError(f"{operator.name} needs one or more operands, all of one graph")
    return Value(operands[0].graph, operator, operands)


def elementwise(ufunc: np.ufunc, dtype: Any, *arguments: Any) -> Value:
    constants = {
        place: _constant(ufunc.__name__, each)
        for place, each in enumerate(arguments)
        if not isinstance(each, Value)
    }
    # In x * x both sides have one shape, which their bounds alone would not tell.
    operands = dict.fromkeys(each for each in arguments if isinstance(each, Value))
    return apply(Elementwise(ufunc, constants, dtype), *operands)


def _constant(name: str, value: Any) -> Any:
    if type(value) in (bool, int, float, complex):
        return value  # It takes the other argument's dtype, which an array would not.
    try:
        array = np.array(value)
        as_dtype(array.dtype)
    except (TypeError, ValueError):
        raise GraphError(
            f"{name} is given {value!r:.60}; allowed: a value of the graph, a number or an array"
        ) from None
    return array


def _origin() -> str:
    """The line of the user's program that is adding a node."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("plait.graph."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"

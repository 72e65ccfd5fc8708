"""A graph as its author describes it. Nothing is sized or checked until it is compiled."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plait.graph.attributes import pair, whole
from plait.graph.errors import GraphError
from plait.graph.interface import Operator
from plait.graph.spec import YUV_LAYOUTS, Dim, aligned

if TYPE_CHECKING:
    from plait import Communicator
    from plait.graph.planner import GraphPlan
    from plait.graph.program import Program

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


class Value:
    """A tensor that a graph takes or computes."""

    __array_ufunc__ = None  # so that `array + value` comes here

    def __init__(
        self, graph: "Graph", maker: InputDeclaration | Operator, operands: Sequence["Value"]
    ):
        if len(graph.values) == MAX_NODES:
            raise GraphError(f"the graph has more than {MAX_NODES} nodes")
        self.graph, self.maker, self.operands = graph, maker, tuple(operands)
        self.origin = _origin()
        graph.values.append(self)

    def __repr__(self) -> str:
        return f"<Value {self.maker.name} from {self.origin}>"

    def __add__(self, other: Any) -> "Value":
        return _computed(np.add, self, other)

    def __radd__(self, other: Any) -> "Value":
        return _computed(np.add, other, self)

    def __sub__(self, other: Any) -> "Value":
        return _computed(np.subtract, self, other)

    def __rsub__(self, other: Any) -> "Value":
        return _computed(np.subtract, other, self)

    def __mul__(self, other: Any) -> "Value":
        return _computed(np.multiply, self, other)

    def __rmul__(self, other: Any) -> "Value":
        return _computed(np.multiply, other, self)

    def __truediv__(self, other: Any) -> "Value":
        return _computed(np.divide, self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return _computed(np.divide, other, self)

    def __neg__(self) -> "Value":
        return _computed(np.negative, self)


class Graph:
    def __init__(self) -> None:
        self.values: list[Value] = []  # every one after its operands
        self.outputs: dict[str, Value] = {}
        self._input_names: set[str] = set()

    def input(self, name: str, shape: Shape, dtype: Any, layout: str | None = None) -> Value:
        """An extent is a number, or a `Dim`. An image needs a layout, such as "HWC"."""
        return Value(self, InputDeclaration(self._new_input(name), shape, dtype, layout), ())

    def inputs(
        self, name: str, count: int, shape: Shape, dtype: Any, layout: str | None = None
    ) -> list[Value]:
        """A batch. A run gives a list of up to `count` items, and the others are missing."""
        declared = InputDeclaration(self._new_input(name), shape, dtype, layout)
        positions = range(whole("count", count, 1))
        return [Value(self, declared._replace(position=position), ()) for position in positions]

    def yuv_input(
        self,
        name: str,
        size: tuple[int, int],
        layout: str = "NV12",
        *,
        strides: tuple[int, int] | None = None,
        align: tuple[int, int] = (1, 1),
    ) -> Value:
        """A 4:2:0 frame of (height, width), with its chroma after all the rows of its luma.

        `strides` are the rows of the luma plane and the bytes of a row. Without them, the size is
        rounded up to even, and then to multiples of `align`.
        """
        if str(layout).upper() not in YUV_LAYOUTS:
            raise GraphError(f"the layout is {layout!r}; allowed: {', '.join(YUV_LAYOUTS)}")
        picture, steps = pair("size", size), pair("align", align)
        least = [aligned(extent, 2) for extent in picture]
        if strides is None:
            rows, row_bytes = map(aligned, least, steps)
        else:
            rows, row_bytes = pair("strides", strides)
        if rows < least[0] or row_bytes < least[1] or rows % 2:
            raise GraphError(
                f"the strides of {name} are {(rows, row_bytes)}; a frame of {picture} needs "
                f"at least {tuple(least)}, with an even number of rows"
            )
        shape = (rows * 3 // 2, row_bytes)
        return Value(
            self, InputDeclaration(self._new_input(name), shape, "uint8", layout, picture), ()
        )

    def output(self, name: str, value: Value) -> None:
        if not isinstance(name, str) or name in self.outputs:
            raise GraphError(f"an output is named {name!r}; allowed: a string that no other has")
        if not isinstance(value, Value) or value.graph is not self:
            raise GraphError(f"output {name} is {value!r:.60}; allowed: a value of this graph")
        self.outputs[name] = value

    def plan(self, rank: int = 0, ranks: int = 1, **options: Any) -> "GraphPlan":
        """What `compile` would do on one of so many ranks, with no memory taken."""
        from plait.graph.interface import World
        from plait.graph.planner import CompileOptions, plan_graph

        world = World(whole("rank", rank), whole("ranks", ranks, whole("rank", rank) + 1))
        return plan_graph(self, world, CompileOptions(**options))

    def compile(
        self,
        comm: "Communicator | None" = None,
        *,
        max_bytes: int | str | None = None,
        threads: int = 1,
        on_error: str = "raise",
        rewrite: bool = True,
        views: bool = False,
    ) -> "Program":
        """Size every tensor and plan the arena. With a communicator, all its ranks must call it.

        `max_bytes` caps the arena. With several `threads` the lanes run side by side. `on_error`
        is "raise" or "skip", for corrupt or oversized data. With `views` the results lie in the
        arena, where the next run overwrites them.
        """
        from plait.graph.planner import CompileOptions
        from plait.graph.program import compile_graph

        return compile_graph(
            self, comm, CompileOptions(max_bytes, threads, on_error, rewrite), views
        )

    def _new_input(self, name: str) -> str:
        if not isinstance(name, str) or not name or name in self._input_names:
            raise GraphError(f"an input is named {name!r}; allowed: a string that no other has")
        self._input_names.add(name)
        return name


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


def _computed(ufunc: np.ufunc, *arguments: Any) -> Value:
    from plait.graph.ops.arithmetic import elementwise  # It imports this module.

    return elementwise(ufunc, None, *arguments)


def _origin() -> str:
    """The line of the user's program that is adding a node."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("plait.graph."):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"

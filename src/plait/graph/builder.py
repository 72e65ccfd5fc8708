"""A graph as its author describes it. Nothing is sized or checked until it is compiled."""

from typing import TYPE_CHECKING, Any

from plait.graph.attributes import pair, whole
from plait.graph.errors import GraphError
from plait.graph.graph_plan import CompileOptions, GraphPlan
from plait.graph.interface import World
from plait.graph.planner import plan_graph
from plait.graph.program import Program, compile_graph
from plait.graph.spec import YUV_LAYOUTS, aligned
from plait.graph.value import InputDeclaration, Recording, Shape, Value

if TYPE_CHECKING:
    from plait import Communicator


class Graph(Recording):
    """A description of inputs, operators and outputs, which `compile` turns into a program."""

    def __init__(self) -> None:
        super().__init__()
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

    def plan(self, rank: int = 0, ranks: int = 1, **options: Any) -> GraphPlan:
        """What `compile` would do on one of so many ranks, with no memory taken."""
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
        seed: int | None = None,
    ) -> Program:
        """Size every tensor and plan the arena. With a communicator, all its ranks must call it.

        `max_bytes` caps the arena. With several `threads` the lanes run side by side. `on_error`
        is "raise" or "skip", for corrupt or oversized data. With `views` the results lie in the
        arena, where the next run overwrites them. A `seed` makes the draws of random operators
        repeatable.
        """
        return compile_graph(
            self, comm, CompileOptions(max_bytes, threads, on_error, rewrite, seed), views
        )

    def _new_input(self, name: str) -> str:
        if not isinstance(name, str) or not name or name in self._input_names:
            raise GraphError(f"an input is named {name!r}; allowed: a string that no other has")
        self._input_names.add(name)
        return name

"""A graph's plan: its steps and their places in the arena, also as plain data and as a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from plait._util.sizes import rounded_size
from plait.graph.interface import Lane, Operator, World
from plait.graph.lanes import Assignment
from plait.graph.shape_inference import Node
from plait.graph.spec import Spec

FORMAT, VERSION = "plait-graph-plan", 1
HEADINGS = ("step", "tensor", "from", "bounds", "bytes", "reserved", "offset", "alive", "lane")
NUMERIC = {"step", "bytes", "reserved", "offset", "alive"}


class CompileOptions(NamedTuple):
    """The options of `Graph.compile` that the plan keeps."""

    max_bytes: int | str | None = None
    threads: int = 1
    on_error: str = "raise"
    rewrite: bool = True
    seed: int | None = None


class Slot(NamedTuple):
    """Bytes of the arena, kept from step `lower` until before step `upper`."""

    offset: int
    size: int
    lower: int
    upper: int


class GraphStep(NamedTuple):
    """One operator of a compiled graph, with its thread and its places in the arena."""

    node: Node
    operator: Operator
    assignment: Assignment
    output: Slot
    workspace: Slot


@dataclass(frozen=True)
class GraphPlan:
    """A graph's steps in order, and the layout of its arena."""

    world: World
    options: CompileOptions
    inputs: list[Node]  # They stay in the caller's memory.
    steps: list[GraphStep]
    outputs: dict[str, Node]
    arena_bytes: int
    lower_bound: int  # the most bytes that are kept at one time

    def __str__(self) -> str:
        return as_table(self)


class BufferRow(NamedTuple):
    """A step's result or its workspace, kept from step `lower` until before step `upper`."""

    step: int
    kind: str  # "tensor" or "workspace"
    operator: str
    origin: str
    outputs: list[str]
    spec: Spec | None
    bytes: int
    reserved_bytes: int
    offset: int
    lower: int
    upper: int
    lane: Lane
    thread: int

    @property
    def label(self) -> str:
        if self.kind == "workspace":
            return f"{self.operator} workspace"
        return " -> ".join([self.operator, *self.outputs])


def buffer_rows(plan: GraphPlan) -> Iterator[BufferRow]:
    for number, (node, operator, assignment, output, workspace) in enumerate(plan.steps):
        names = [name for name, each in plan.outputs.items() if each is node]
        row = BufferRow(
            *(number, "tensor", node.name, node.origin, names, node.spec, node.spec.max_bytes),
            *(
                output.size,
                output.offset,
                output.lower,
                output.upper,
                operator.lane,
                assignment.thread,
            ),
        )
        yield row
        if workspace.size:
            yield row._replace(
                kind="workspace",
                outputs=[],
                spec=None,
                bytes=node.workspace_bytes,
                reserved_bytes=workspace.size,
                offset=workspace.offset,
                lower=workspace.lower,
                upper=workspace.upper,
            )


def bytes_without_reuse(plan: GraphPlan) -> int:
    return sum(step.output.size + step.workspace.size for step in plan.steps)


def as_data(plan: GraphPlan) -> dict[str, Any]:
    buffers = [row._asdict() | _spec_fields(row.spec) for row in buffer_rows(plan)]
    return {
        "format": FORMAT,
        "version": VERSION,
        **plan.world._asdict(),
        "arena_bytes": plan.arena_bytes,
        "lower_bound": plan.lower_bound,
        "bytes_without_reuse": bytes_without_reuse(plan),
        "inputs": [
            {"name": node.name.removeprefix("input "), "bytes": node.spec.max_bytes}
            | _spec_fields(node.spec)
            for node in plan.inputs
        ],
        "buffers": [{key: each[key] for key in each if key != "spec"} for each in buffers],
    }


def _spec_fields(spec: Spec | None) -> dict[str, Any]:
    if spec is None:
        return {}
    return {
        "dtype": str(spec.dtype),
        "min_shape": [dim.min for dim in spec.shape],
        "max_shape": list(spec.max_shape),
        "layout": spec.layout,
    }


def cells(row: BufferRow) -> list[str]:
    """What stands under `HEADINGS`."""
    sizes = (row.bytes, row.reserved_bytes, row.offset)
    lifetime = f"{row.lower}-{row.upper - 1}"
    words = (row.step, row.label, row.origin, row.spec or "", *sizes, lifetime, row.lane)
    return list(map(str, words))


def input_lines(plan: GraphPlan) -> list[str]:
    """One for each argument: a list's last item stands for the list."""
    lines = {}
    for node in plan.inputs:
        position = getattr(node.maker, "position", None)
        count = "" if position is None else f"up to {position + 1} of "
        lines[node.maker.name] = f"Input {node.maker.name}: {count}{node.spec}, outside the arena"
    return list(lines.values())


def size_lines(plan: GraphPlan) -> list[str]:
    size, bound, unshared = plan.arena_bytes, plan.lower_bound, bytes_without_reuse(plan)
    excess = "met" if size == bound else f"the arena is {size / bound - 1:.2%} above it"
    share = f"; the arena is {size / unshared:.1%} of that" if unshared else ""
    return [
        f"Arena: {size} bytes ({rounded_size(size)})",
        f"Lower bound: {bound} bytes; {excess}",
        f"Without reuse: {unshared} bytes{share}",
    ]


def as_table(plan: GraphPlan) -> str:
    rows = [list(HEADINGS), *map(cells, buffer_rows(plan))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'>' if h in NUMERIC else '<'}{w}" for h, w in zip(HEADINGS, widths, strict=True)]
    lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
    return "\n".join([*input_lines(plan), "", *lines, "", *size_lines(plan)])

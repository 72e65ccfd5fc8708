"""Works out, from the plan alone, which inputs of which ranks make each output."""

from itertools import chain
from typing import NamedTuple

from plait import Communicator
from plait.graph.elementwise import Elementwise
from plait.graph.graph_plan import GraphPlan
from plait.graph.ops.arithmetic import Cast
from plait.graph.ops.shape import Stack
from plait.graph.shape_inference import Node

SAME_ON_ALL_RANKS = {"all_gather", "all_reduce", "broadcast"}

Position = tuple[int, int]  # a rank, and a position in its batch


class OutputSources(NamedTuple):
    """The inputs, of any rank, from which one output is made."""

    positions: tuple[Position, ...]
    by_row: bool = False  # Row i comes from position i alone, not counting empty positions.


def outputs_to_save(plan: GraphPlan, comm: Communicator) -> dict[str, OutputSources]:
    """All ranks call this. A collective's result that several have is left to the lowest."""
    lineages = {
        node: OutputSources(((comm.rank, position),)) for position, node in enumerate(plan.inputs)
    }
    shared: dict[Node, int] = {}
    for node, operator, *_ in plan.steps:
        operands = [lineages[operand] for operand in node.operands]
        if operator.lane != "communication":
            lineages[node] = _local(node, operands)
            continue
        everyones = comm.all_gather_object(operands[0])
        is_joined = node.name == "all_gather" and all(each.by_row for each in everyones)
        lineages[node] = _joined(everyones) if is_joined else _mixed(everyones)
        if node.name in SAME_ON_ALL_RANKS:
            shared[node] = len(shared)
    own = {(name, shared[node]) for name, node in plan.outputs.items() if node in shared}
    saved_below = set().union(*comm.all_gather_object(own)[: comm.rank])
    return {
        name: lineages[node]
        for name, node in plan.outputs.items()
        if (name, shared.get(node)) not in saved_below
    }


def _local(node: Node, operands: list[OutputSources]) -> OutputSources:
    if isinstance(node.maker, Stack) and all(len(each.positions) == 1 for each in operands):
        return _joined(operands)
    specs = [node.spec, *node.operand_specs]
    on_batches = all((spec.layout or "").startswith("N") for spec in specs)
    is_image_operator = type(node.maker).__module__.startswith("plait.graph.ops.image.")
    keeps_rows = isinstance(node.maker, Cast | Elementwise) or (is_image_operator and on_batches)
    is_broadcast = len({len(spec.shape) for spec in specs}) > 1
    if keeps_rows and not is_broadcast and len(set(operands)) == 1:
        return operands[0]
    return _mixed(operands)


def _joined(parts: list[OutputSources]) -> OutputSources:
    return OutputSources(tuple(chain.from_iterable(part.positions for part in parts)), by_row=True)


def _mixed(parts: list[OutputSources]) -> OutputSources:
    return OutputSources(tuple(sorted({position for part in parts for position in part.positions})))

"""From a described graph to sized nodes: support checks, shape inference and rewrites."""

from collections import Counter
from dataclasses import dataclass, replace

from plait.graph.errors import GraphError
from plait.graph.interface import Operator, World
from plait.graph.spec import Spec
from plait.graph.value import InputDeclaration, Recording, Value


@dataclass(eq=False)
class Node:
    """An input or an operation, and the one tensor that it gives."""

    maker: InputDeclaration | Operator
    operands: tuple["Node", ...]
    spec: Spec
    origin: str
    workspace_bytes: int = 0

    @property
    def name(self) -> str:
        return (
            f"input {self.maker.label}"
            if isinstance(self.maker, InputDeclaration)
            else self.maker.name
        )

    @property
    def operand_specs(self) -> list[Spec]:
        return [operand.spec for operand in self.operands]

    def __str__(self) -> str:
        return f"{self.name} ({self.origin})"


def infer_shapes(
    graph: Recording, world: World, skips: bool, rewrite: bool
) -> tuple[list[Node], dict[str, Node]]:
    """The nodes that are needed, in the order that they were described; and the outputs."""
    needed = _needed(graph)
    uses = Counter(operand for value in needed for operand in value.operands)
    uses.update(graph.outputs.values())
    nodes: dict[Value, Node] = {}
    for value in needed:
        operands = tuple(nodes[operand] for operand in value.operands)
        nodes[value] = node = _sized(value.maker, operands, value.origin, world, skips)
        if rewrite and len(operands) == 1 and uses[value.operands[0]] == 1:
            [producer] = operands
            if not (isinstance(node.maker, Operator) and isinstance(producer.maker, Operator)):
                continue
            if (fused := node.maker.fused(producer.maker, producer.operand_specs)) is not None:
                nodes[value] = _sized(fused, producer.operands, value.origin, world, skips)
                del nodes[value.operands[0]]
    return list(nodes.values()), {name: nodes[value] for name, value in graph.outputs.items()}


def _needed(graph: Recording) -> list[Value]:
    """Inputs are the program's arguments, and other ranks count on every collective."""
    needed = set(graph.outputs.values())
    needed.update(
        value
        for value in graph.values
        if isinstance(value.maker, Operator) and value.maker.lane == "communication"
    )
    for value in reversed(graph.values):
        if value in needed:
            needed.update(value.operands)
    return [value for value in graph.values if value in needed or not value.operands]


def _sized(
    maker: InputDeclaration | Operator,
    operands: tuple[Node, ...],
    origin: str,
    world: World,
    skips: bool,
) -> Node:
    if isinstance(maker, InputDeclaration):
        optional = skips or maker.position is not None
        try:
            spec = Spec(maker.shape, maker.dtype, maker.layout, None, maker.picture, optional)
        except GraphError as error:
            raise GraphError(f"input {maker.label} ({origin}): {error}") from None
        return Node(maker, (), spec, origin)
    specs = [operand.spec for operand in operands]
    try:
        if (reason := maker.refusal(specs, world)) is not None:
            distinct = ", ".join(dict.fromkeys(map(str, specs)))
            raise GraphError(f"it does not support {distinct}: {reason}")
        spec = maker.infer(specs, world)
        workspace_bytes = maker.workspace_bytes(specs, world)
    except GraphError as error:
        raise GraphError(f"{maker.name} ({origin}): {error}") from None
    if skips or (not maker.takes_missing and any(each.optional for each in specs)):
        spec = replace(spec, optional=True)
    return Node(maker, operands, spec, origin, workspace_bytes)

"""Gives every step its lane and every tensor its place in the arena."""

from plait._util.sizes import parse_size
from plait.graph.arena import Buffer, place, require_valid
from plait.graph.attributes import whole
from plait.graph.errors import CapError, GraphError
from plait.graph.graph_plan import CompileOptions, GraphPlan, GraphStep, Slot
from plait.graph.interface import Operator, World
from plait.graph.lanes import Lifetimes, assign_threads
from plait.graph.shape_inference import Node, infer_shapes
from plait.graph.spec import ALIGNMENT, MAX_BYTES, aligned
from plait.graph.value import Recording

POLICIES = ("raise", "skip")
NO_FIT = "it is proved that no placement of these tensors fits"
FIT_UNKNOWN = "a placement that fits may exist, but the search for one ran out of steps"


def plan_graph(graph: Recording, world: World, options: CompileOptions) -> GraphPlan:
    if options.on_error not in POLICIES:
        raise GraphError(f"on_error is {options.on_error!r}; allowed: {', '.join(POLICIES)}")
    if options.seed is not None:
        whole("seed", options.seed)
    threads, cap = whole("threads", options.threads, 1), byte_limit("max_bytes", options.max_bytes)
    nodes, outputs = infer_shapes(graph, world, options.on_error == "skip", options.rewrite)
    operators = {node: node.maker for node in nodes if isinstance(node.maker, Operator)}
    if not (outputs or operators):
        raise GraphError("the graph has no output; name one with Graph.output")
    numbers = {node: number for number, node in enumerate(operators)}
    needs = [[numbers[each] for each in node.operands if each in numbers] for node in operators]
    assignments = assign_threads([operator.lane for operator in operators.values()], needs, threads)

    users = [[step] for step in range(len(assignments))]
    for step, operands in enumerate(needs):
        for operand in operands:
            users[operand].append(step)
    lifetimes, results, buffers = Lifetimes(assignments), set(outputs.values()), []
    for node, step in numbers.items():
        upper = len(assignments) if node in results else lifetimes.released_at(users[step])
        buffers.append(Buffer(step, upper, node.spec.reserved_bytes))
        buffers.append(Buffer(step, lifetimes.released_at([step]), aligned(node.workspace_bytes)))
    if sum(buffer.size for buffer in buffers) > MAX_BYTES:
        raise GraphError(f"the arena's size overflows: {_largest(list(operators))}")

    placement = place(buffers, capacity=cap, alignment=ALIGNMENT)
    require_valid(buffers, placement.offsets, placement.top, ALIGNMENT)
    if cap is not None and placement.top > cap:
        raise CapError(
            f"the arena needs {placement.top} bytes, but max_bytes is {cap}; at least "
            f"{placement.lower_bound} are alive at once, and {_largest(list(operators))}; "
            + (NO_FIT if placement.proved else FIT_UNKNOWN)
        )
    slots = [
        Slot(offset, buffer.size, buffer.lower, buffer.upper)
        for offset, buffer in zip(placement.offsets, buffers, strict=True)
    ]
    steps = list(
        map(GraphStep, operators, operators.values(), assignments, slots[::2], slots[1::2])
    )
    inputs = [node for node in nodes if node not in operators]
    return GraphPlan(world, options, inputs, steps, outputs, placement.top, placement.lower_bound)


def byte_limit(name: str, size: int | str | None) -> int | None:
    if isinstance(size, str):
        return parse_size(name, size)
    return None if size is None else whole(name, size)


def _largest(nodes: list[Node]) -> str:
    node = max(nodes, key=lambda node: node.spec.max_bytes)
    return f"the largest tensor is {node.spec} from {node}, with {node.spec.max_bytes} bytes"

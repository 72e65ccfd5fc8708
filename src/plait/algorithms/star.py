"""Star: the root exchanges directly with every other rank, in one step.

All-reduce and barrier go through rank 0 and back, in two steps and 2(p - 1) messages.
"""

from plait.algorithms.catalog import register
from plait.algorithms.request import PlanRequest
from plait.plan import Builder, Plan, Slice, Stream

PIPELINED_CHUNKS = 4


@register("star", "broadcast", priority=10)
def broadcast(request: PlanRequest) -> Plan:
    return _broadcast(request, chunks=1)


@register("chunked_star", "broadcast", priority=20)
def chunked_broadcast(request: PlanRequest) -> Plan:
    """The others copy one chunk out while the root copies the next ones in."""
    return _broadcast(request, PIPELINED_CHUNKS)


@register("star", "reduce", priority=10, in_rank_order=True)
def reduce(request: PlanRequest) -> Plan:
    plan = request.builder()
    plan.root.reduce(_inputs_at(plan.root, plan), plan.root.output)
    return plan.build()


@register("star", "all_reduce", priority=35, in_rank_order=True)
def all_reduce(request: PlanRequest) -> Plan:
    plan = request.builder()
    hub = plan.ranks[0]
    total = hub.send(*_inputs_at(hub, plan), to=hub.peers, keep=hub.output)
    for rank in hub.peers:
        rank.copy(rank.receive(total), rank.output)
    return plan.build()


@register("star", "gather", priority=10, family="mesh", pairwise=True)
def gather(request: PlanRequest) -> Plan:
    plan = request.builder()
    root = plan.root
    root.copy(root.input, root.output[root.rank])
    for rank in root.peers:
        root.copy(root.receive(rank.send(rank.input, to=root)), root.output[rank.rank])
    return plan.build()


@register("star", "scatter", priority=10, family="mesh", pairwise=True)
def scatter(request: PlanRequest) -> Plan:
    plan = request.builder()
    root = plan.root
    for rank in root.peers:
        rank.copy(rank.receive(root.send(root.input[rank.rank], to=rank)), rank.output)
    root.copy(root.input[root.rank], root.output)
    return plan.build()


@register("star", "barrier", priority=35)
def barrier(request: PlanRequest) -> Plan:
    plan = request.builder()
    hub = plan.ranks[0]
    for rank in hub.peers:
        rank.signal(hub)
        hub.wait(rank)
    for rank in hub.peers:
        hub.signal(rank)
        rank.wait(hub)
    return plan.build()


def _broadcast(request: PlanRequest, chunks: int) -> Plan:
    plan = request.builder(chunks=chunks)
    root = plan.root
    for chunk in range(chunks):
        message = root.send(root.input[chunk], to=root.peers)
        for rank in root.peers:
            rank.copy(rank.receive(message), rank.output[chunk])
    return plan.build()


def _inputs_at(hub: Stream, plan: Builder) -> list[Slice]:
    """Bring every rank's input to the hub, in rank order."""
    return [
        hub.input if rank is hub else hub.receive(rank.send(rank.input, to=hub))
        for rank in plan.ranks
    ]

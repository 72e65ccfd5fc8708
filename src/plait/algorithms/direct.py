"""Direct: for arrays in the shared heap, which ranks read and write where they lie.

Nothing is staged. Between two barriers, each rank does its share of the work on everybody's
arrays. Reductions are in rank order, like the mesh's, and give the same bits.
"""

from collections.abc import Callable

from plait.algorithms.catalog import register
from plait.algorithms.mesh import add_barrier
from plait.algorithms.request import PlanRequest
from plait.plan import Builder, Plan, Stream


@register("direct", "all_reduce", "reduce", priority=40, in_rank_order=True)
def reduce(request: PlanRequest) -> Plan:
    """all_reduce and reduce: rank j sums chunk j into every output there is."""
    plan = request.builder(chunks=request.ranks)
    outputs = [rank.output for rank in plan.ranks if rank.output.length]
    return _between_barriers(
        plan,
        lambda rank: rank.reduce(
            [peer.input[rank.rank] for peer in plan.ranks],
            *(output[rank.rank] for output in outputs),
        ),
    )


@register("direct", "reduce_scatter", priority=40, in_rank_order=True)
def reduce_scatter(request: PlanRequest) -> Plan:
    plan = request.builder()
    return _between_barriers(
        plan, lambda rank: rank.reduce([peer.input[rank.rank] for peer in plan.ranks], rank.output)
    )


@register("direct", "all_gather", priority=40)
def all_gather(request: PlanRequest) -> Plan:
    plan = request.builder()
    return _between_barriers(
        plan, lambda rank: rank.copy(rank.input, *(peer.output[rank.rank] for peer in plan.ranks))
    )


@register("direct", "broadcast", priority=40)
def broadcast(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=request.ranks)
    root = plan.root

    def copy_share(rank: Stream) -> None:
        if root.peers:
            rank.copy(root.input[rank.rank], *(peer.output[rank.rank] for peer in root.peers))

    return _between_barriers(plan, copy_share)


@register("direct", "gather", priority=40, pairwise=True)
def gather(request: PlanRequest) -> Plan:
    plan = request.builder()
    return _between_barriers(plan, lambda rank: rank.copy(rank.input, plan.root.output[rank.rank]))


@register("direct", "scatter", priority=40, pairwise=True)
def scatter(request: PlanRequest) -> Plan:
    plan = request.builder()
    return _between_barriers(plan, lambda rank: rank.copy(plan.root.input[rank.rank], rank.output))


@register("direct", "all_to_all", priority=40, pairwise=True)
def all_to_all(request: PlanRequest) -> Plan:
    """In place, a rank would overwrite blocks that its peers have yet to fetch."""
    plan = request.builder(layout="separate")

    def fetch_blocks(rank: Stream) -> None:
        for peer in (rank, *rank.peers):
            rank.copy(peer.input[rank.rank], rank.output[peer.rank])

    return _between_barriers(plan, fetch_blocks)


def _between_barriers(plan: Builder, share: Callable[[Stream], None]) -> Plan:
    add_barrier(plan)
    for rank in plan.ranks:
        share(rank)
    add_barrier(plan)
    return plan.build()

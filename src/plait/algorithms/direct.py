"""Direct: for arrays in the shared heap, which ranks read and write where they lie.

Nothing is staged. The ranks meet, each does its share of the work on everybody's arrays, and they
meet again. Reductions are in rank order, like the mesh's, and give the same bits.
"""

from collections.abc import Callable

from plait.algorithms.mesh import meet
from plait.algorithms.request import Job
from plait.plan import Builder, Plan, Stream


def reduce(job: Job) -> Plan:
    """all_reduce and reduce: rank j sums chunk j into every output there is."""
    plan = job.builder(chunks=job.ranks)
    outputs = [rank.output for rank in plan.ranks if rank.output.length]
    return _between_meetings(
        plan,
        lambda rank: rank.reduce(
            [peer.input[rank.rank] for peer in plan.ranks],
            *(output[rank.rank] for output in outputs),
        ),
    )


def reduce_scatter(job: Job) -> Plan:
    plan = job.builder()
    return _between_meetings(
        plan, lambda rank: rank.reduce([peer.input[rank.rank] for peer in plan.ranks], rank.output)
    )


def all_gather(job: Job) -> Plan:
    plan = job.builder()
    return _between_meetings(
        plan, lambda rank: rank.copy(rank.input, *(peer.output[rank.rank] for peer in plan.ranks))
    )


def broadcast(job: Job) -> Plan:
    plan = job.builder(chunks=job.ranks)
    root = plan.root

    def copy_share(rank: Stream) -> None:
        if root.peers:
            rank.copy(root.input[rank.rank], *(peer.output[rank.rank] for peer in root.peers))

    return _between_meetings(plan, copy_share)


def gather(job: Job) -> Plan:
    plan = job.builder()
    return _between_meetings(plan, lambda rank: rank.copy(rank.input, plan.root.output[rank.rank]))


def scatter(job: Job) -> Plan:
    plan = job.builder()
    return _between_meetings(plan, lambda rank: rank.copy(plan.root.input[rank.rank], rank.output))


def all_to_all(job: Job) -> Plan:
    """In place, a rank would overwrite blocks that its peers have yet to fetch."""
    plan = job.builder(layout="separate")

    def fetch_blocks(rank: Stream) -> None:
        for peer in (rank, *rank.peers):
            rank.copy(peer.input[rank.rank], rank.output[peer.rank])

    return _between_meetings(plan, fetch_blocks)


def _between_meetings(plan: Builder, share: Callable[[Stream], None]) -> Plan:
    meet(plan)
    for rank in plan.ranks:
        share(rank)
    meet(plan)
    return plan.build()

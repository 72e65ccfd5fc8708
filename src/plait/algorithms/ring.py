"""Ring: each rank sends to the next and receives from the one before.

Reduce-scatter and all-gather take p - 1 steps that each move one chunk; all-reduce is both.
Broadcast and reduce pass the vector along a chain, in chunks that follow each other.
"""

from plait.algorithms.job import Job
from plait.plan import Builder, Message, Plan, Slice, Stream

CHAIN_CHUNKS = 4


def all_reduce(job: Job) -> Plan:
    plan = job.builder(chunks=job.ranks)
    _circulate(plan, _accumulate(plan))
    return plan.build()


def reduce_scatter(job: Job) -> Plan:
    plan = job.builder()
    for rank, parts in _accumulate(plan).items():
        rank.reduce(parts, rank.output)
    return plan.build()


def all_gather(job: Job) -> Plan:
    plan = job.builder()
    _circulate(plan, {rank: [rank.input] for rank in plan.ranks})
    return plan.build()


def broadcast(job: Job) -> Plan:
    plan = job.builder(chunks=CHAIN_CHUNKS)
    chain = [plan.root, *plan.root.peers]
    for chunk in range(CHAIN_CHUNKS):
        message = plan.root.send(plan.root.input[chunk], to=chain[1:2])
        for place, rank in enumerate(chain[1:], start=1):
            following = chain[place + 1 : place + 2]
            message = rank.send(rank.receive(message), to=following, keep=rank.output[chunk])
    return plan.build()


def reduce(job: Job) -> Plan:
    plan = job.builder(chunks=CHAIN_CHUNKS)
    root = plan.root
    for chunk in range(CHAIN_CHUNKS):
        partial: list[Slice] = []
        for rank in root.peers:
            message = rank.send(*partial, rank.input[chunk], to=rank.peer(1))
            partial = [rank.peer(1).receive(message)]
        root.reduce([*partial, root.input[chunk]], root.output[chunk])
    return plan.build()


def _accumulate(plan: Builder) -> dict[Stream, list[Slice]]:
    """Pass partial sums round. Returns, for rank j, the slices whose reduction is unit j."""
    count = len(plan.ranks)
    parts = {rank: [rank.input[(rank.rank - 1) % count]] for rank in plan.ranks}
    for step in range(count - 1):
        sent = {rank: rank.send(*parts[rank], to=rank.peer(1)) for rank in plan.ranks}
        for rank in plan.ranks:
            unit = (rank.rank - step - 2) % count
            parts[rank] = [rank.receive(sent[rank.peer(-1)]), rank.input[unit]]
    return parts


def _circulate(plan: Builder, parts: dict[Stream, list[Slice]]) -> None:
    """Rank j starts with unit j; each step keeps what has arrived and passes it on."""
    count = len(plan.ranks)
    sent: dict[Stream, Message] = {}
    for step in range(count):
        if step:
            parts = {rank: [rank.receive(sent[rank.peer(-1)])] for rank in plan.ranks}
        for rank in plan.ranks:
            following = [rank.peer(1)] if step < count - 1 else []
            kept = rank.output[(rank.rank - step) % count]
            sent[rank] = rank.send(*parts[rank], to=following, keep=kept)

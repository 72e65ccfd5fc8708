"""Ring: each rank sends to the next and receives from the one before.

Reduce-scatter and all-gather take p - 1 steps that each move one chunk; all-reduce is both.
All ranks do the same in them, so they are written for rank 0 and rotated.
Broadcast and reduce pass the vector along a chain, in chunks that follow each other.
"""

from plait.algorithms.request import PlanRequest
from plait.algorithms.rotation import rotated
from plait.plan import Plan, Slice, Stream

CHAIN_CHUNKS = 4


def all_reduce(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=request.ranks)
    _circulate(plan.ranks[0], _accumulate(plan.ranks[0]))
    return rotated(plan.build())


def reduce_scatter(request: PlanRequest) -> Plan:
    plan = request.builder()
    rank = plan.ranks[0]
    rank.reduce(_accumulate(rank), rank.output)
    return rotated(plan.build())


def all_gather(request: PlanRequest) -> Plan:
    plan = request.builder()
    _circulate(plan.ranks[0], [plan.ranks[0].input])
    return rotated(plan.build())


def broadcast(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=CHAIN_CHUNKS)
    chain = [plan.root, *plan.root.peers]
    for chunk in range(CHAIN_CHUNKS):
        message = plan.root.send(plan.root.input[chunk], to=chain[1:2])
        for place, rank in enumerate(chain[1:], start=1):
            following = chain[place + 1 : place + 2]
            message = rank.send(rank.receive(message), to=following, keep=rank.output[chunk])
    return plan.build()


def reduce(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=CHAIN_CHUNKS)
    root = plan.root
    for chunk in range(CHAIN_CHUNKS):
        partial: list[Slice] = []
        for rank in root.peers:
            message = rank.send(*partial, rank.input[chunk], to=rank.peer(1))
            partial = [rank.peer(1).receive(message)]
        root.reduce([*partial, root.input[chunk]], root.output[chunk])
    return plan.build()


def _accumulate(rank: Stream) -> list[Slice]:
    """Pass partial sums round. Returns the slices whose reduction is unit 0."""
    parts = [rank.input[-1]]
    for step in range(1, rank.input.length):
        own = rank.input[-1 - step]
        parts = [_shift(rank, parts, arriving=own), own]
    return parts


def _circulate(rank: Stream, parts: list[Slice]) -> None:
    """Start with unit 0; each step keeps what has arrived and passes it on."""
    for step in range(rank.output.length - 1):
        parts = [_shift(rank, parts, rank.output[-step], arriving=rank.output[-step - 1])]
    rank.reduce(parts, rank.output[1 - rank.output.length])


def _shift(rank: Stream, parts: list[Slice], *kept: Slice, arriving: Slice) -> Slice:
    """Send to the next rank. Returns the slot where the rank before has done the same."""
    rank.reduce(parts, *kept, rank.peer(1).scratch(parts[0]))
    rank.signal(rank.peer(1))
    rank.wait(rank.peer(-1))
    return rank.scratch(arriving)

"""Ring: each rank sends to the next and receives from the one before.

With p ranks the data is cut into p chunks. Reduce-scatter and all-gather each take p - 1 steps, in
which every rank sends one chunk; all-reduce is the one followed by the other. Broadcast and reduce
pass the vector along a chain, in chunks that follow each other.
"""

from plait.algorithms.catalog import register
from plait.algorithms.request import PlanRequest
from plait.algorithms.rotation import rotated
from plait.plan import Plan, Slice

CHAIN_CHUNKS = 4


@register("ring", "all_reduce", priority=30)
def all_reduce(request: PlanRequest) -> Plan:
    ring = Ring(request, chunks=request.ranks)
    r, p = ring.rank, request.ranks
    if p == 1:
        return ring.alone()

    # Reduce-scatter: start chunk r - 1 on its way, then add to each chunk that comes by.
    ring.send(ring.input[r - 1])
    for step in range(2, p):
        ring.send(ring.receive(r - step), ring.input[r - step])
    # Chunk r has now been round the ring. Complete it, keep it, and pass it on.
    ring.send(ring.receive(r), ring.input[r], keep=ring.output[r])
    # All-gather: keep each complete chunk and pass it on, except the last.
    for step in range(1, p - 1):
        ring.send(ring.receive(r - step), keep=ring.output[r - step])
    ring.keep(ring.receive(r + 1), into=ring.output[r + 1])
    return ring.build()


@register("ring", "reduce_scatter", priority=30)
def reduce_scatter(request: PlanRequest) -> Plan:
    ring = Ring(request)
    r, p = ring.rank, request.ranks
    if p == 1:
        return ring.alone()

    ring.send(ring.input[r - 1])
    for step in range(2, p):
        ring.send(ring.receive(r - step), ring.input[r - step])
    ring.keep(ring.receive(r), ring.input[r], into=ring.output)
    return ring.build()


@register("ring", "all_gather", priority=30)
def all_gather(request: PlanRequest) -> Plan:
    ring = Ring(request)
    r, p = ring.rank, request.ranks
    if p == 1:
        return ring.alone()

    ring.send(ring.input, keep=ring.output[r])
    for step in range(1, p - 1):
        ring.send(ring.receive(r - step), keep=ring.output[r - step])
    ring.keep(ring.receive(r + 1), into=ring.output[r + 1])
    return ring.build()


@register("ring", "broadcast", priority=30)
def broadcast(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=CHAIN_CHUNKS)
    chain = [plan.root, *plan.root.peers]
    for chunk in range(CHAIN_CHUNKS):
        message = plan.root.send(plan.root.input[chunk], to=chain[1:2])
        for place, rank in enumerate(chain[1:], start=1):
            following = chain[place + 1 : place + 2]  # empty at the end of the chain
            message = rank.send(rank.receive(message), to=following, keep=rank.output[chunk])
    return plan.build()


@register("ring", "reduce", priority=30)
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


class Ring:
    """One rank's view of a ring in which all ranks do the same.

    Only rank 0's tasks are written, and `build` rotates them to the other ranks: writing all p * p
    steps in Python would be slow. A negative chunk number therefore counts back round the ring.
    """

    rank = 0

    def __init__(self, request: PlanRequest, chunks: int = 1) -> None:
        self._plan = request.builder(chunks=chunks)
        self._stream = self._plan.ranks[self.rank]
        self.input, self.output = self._stream.input, self._stream.output
        self._chunks = self.output if request.collective == "all_gather" else self.input

    def send(self, *parts: Slice, keep: Slice | None = None) -> None:
        """Send the reduction of the parts to the next rank. The same pass writes it to `keep`."""
        following, kept = self._stream.peer(1), [keep] if keep else []
        self._stream.reduce(parts, *kept, following.scratch(parts[0]))
        self._stream.signal(following)

    def receive(self, chunk: int) -> Slice:
        """Wait for this chunk from the rank before, and return the scratch that holds it."""
        self._stream.wait(self._stream.peer(-1))
        return self._stream.scratch(self._chunks[chunk])

    def keep(self, *parts: Slice, into: Slice) -> None:
        """Write the reduction of the parts, without sending it."""
        self._stream.reduce(parts, into)

    def alone(self) -> Plan:
        """The plan for a single rank, which only copies."""
        self.keep(self.input, into=self.output)
        return self._plan.build()

    def build(self) -> Plan:
        return rotated(self._plan.build())

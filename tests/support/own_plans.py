"""Plans as users might write them."""

from plait import Builder


def pulling_all_gather(ranks):
    """Reads its peers' inputs, so private arrays need the lowering."""
    plan = Builder("all_gather", ranks)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.signal(peer)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.wait(peer)
            rank.copy(peer.input, rank.output[peer.rank])
            rank.signal(peer)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.wait(peer)
        rank.copy(rank.input, rank.output[rank.rank])
    return plan.build()


def hub_all_reduce(ranks, layout):
    """Two-unit tasks and a second stream. Apart, the hub also accumulates in its input."""
    plan = Builder("all_reduce", ranks, chunks=2, layout=layout)
    hub = plan.ranks[0]
    for rank in hub.peers:
        hub.reduce([hub.input, hub.receive(rank.send(rank.input, to=hub))], hub.input)
    if layout == "separate":
        hub.copy(hub.input, hub.output)
    sender = hub.stream()
    hub.signal(sender)
    sender.wait(hub)
    total = sender.send(hub.output, to=hub.peers)
    for rank in hub.peers:
        rank.copy(rank.receive(total), rank.output)
    return plan.build()


def windowed_broadcast(ranks):
    """One slot, reused under a semaphore with an initial count."""
    plan = Builder("broadcast", ranks, chunks=1, root=1)
    for rank in plan.root.peers:
        free, slot = plan.channel(initial=1), rank.scratch(rank.output)
        for _ in range(2):
            plan.root.wait(free)
            rank.copy(rank.receive(plan.root.send(plan.root.input, to=rank, via=slot)), rank.output)
            rank.signal(free)
    return plan.build()


def own_first_all_reduce(ranks):
    """Correct for integers, but each rank rounds floats in its own order."""
    plan = Builder("all_reduce", ranks)
    sent = {rank: rank.send(rank.input, to=rank.peers) for rank in plan.ranks}
    for rank in plan.ranks:
        rank.reduce([rank.input, *(rank.receive(sent[peer]) for peer in rank.peers)], rank.output)
    return plan.build()


def two_rings(ranks):
    """Two streams a rank, each an all-gather of its own chunk, in opposite directions."""
    plan = Builder("all_gather", ranks, chunks=2)
    for chunk, direction in enumerate((1, -1)):
        streams = [rank.stream() for rank in plan.ranks]
        held = [stream.input[chunk] for stream in streams]
        for step in range(ranks):
            sent = [
                stream.send(
                    held[rank],
                    to=[streams[(rank + direction) % ranks]] if step < ranks - 1 else [],
                    keep=stream.output[2 * ((rank - direction * step) % ranks) + chunk],
                )
                for rank, stream in enumerate(streams)
            ]
            if step < ranks - 1:
                held = [s.receive(sent[(s.rank - direction) % ranks]) for s in streams]
    return plan.build()


def counted_all_reduce(ranks):
    """All ranks announce each of two chunks to the hub on one counter."""
    plan = Builder("all_reduce", ranks, chunks=2)
    hub, counter = plan.ranks[0], plan.channel()
    for chunk in range(2):
        slots = [hub.scratch(hub.input[chunk]) for _ in plan.ranks]
        for rank, slot in zip(plan.ranks, slots, strict=True):
            rank.copy(rank.input[chunk], slot)
            rank.signal(counter)
        for _ in plan.ranks:
            hub.wait(counter)
        total = hub.send(*slots, to=hub.peers, keep=hub.output[chunk])
        for rank in hub.peers:
            rank.copy(rank.receive(total), rank.output[chunk])
    return plan.build()


def littering_all_reduce(ranks):
    """Beside the sum, all ranks reduce unwritten scratch into one slot in no order."""
    plan = Builder("all_reduce", ranks)
    sent = {rank: rank.send(rank.input, to=plan.ranks) for rank in plan.ranks}
    heap = plan.ranks[0].scratch(plan.ranks[0].input)
    for rank in plan.ranks:
        rank.reduce([rank.receive(sent[peer]) for peer in plan.ranks], rank.output)
        beside = rank.stream()
        beside.reduce([heap, beside.scratch(heap), rank.input], heap)
        beside.copy(rank.peer(1).scratch(heap), rank.scratch(heap))
        rank.copy(rank.output, rank.output)
    return plan.build()

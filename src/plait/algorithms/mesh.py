"""Mesh: every rank exchanges directly with every other.

One-shot takes one step, in which each rank reads all p vectors. Two-shot takes two, a
reduce-scatter and an all-gather, in which each rank reads about two vectors in all. Both reduce in
rank order, so they give the same bits.
"""

from collections.abc import Iterator

import numpy as np

from plait.algorithms.catalog import register
from plait.algorithms.request import PlanRequest
from plait.plan import Buffer, Builder, Message, Plan, Slice, Stream
from plait.plan.bulk import Operands
from plait.plan.model import Column


@register("one_shot", "all_reduce", priority=10, aliases=["mesh_one_shot"], in_rank_order=True)
def one_shot_all_reduce(request: PlanRequest) -> Plan:
    plan = request.builder()
    sent = {rank: rank.send(rank.input, to=rank.peers) for rank in plan.ranks}
    for rank in plan.ranks:
        vectors = [rank.input if peer is rank else rank.receive(sent[peer]) for peer in plan.ranks]
        rank.reduce(vectors, rank.output)
    return plan.build()


@register(
    "two_shot",
    "all_reduce",
    priority=20,
    aliases=["mesh_two_shot"],
    family="mesh",
    in_rank_order=True,
)
def two_shot_all_reduce(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=request.ranks)
    sums = {}
    for rank, parts in _transpose(plan):
        # The sum goes back through a slot that it came from, which is already in this cache.
        slot = parts[rank.peer(1).rank]
        sums[rank] = rank.send(*parts, to=rank.peers, keep=rank.output[rank.rank], via=slot)
    _collect(plan.ranks, sums)
    return plan.build()


@register("two_shot", "reduce", priority=20, family="mesh", in_rank_order=True)
def two_shot_reduce(request: PlanRequest) -> Plan:
    plan = request.builder(chunks=request.ranks)
    root, sums = plan.root, {}
    for rank, parts in _transpose(plan):
        if rank is root:
            root.reduce(parts, root.output[root.rank])
        else:
            sums[rank] = rank.send(*parts, to=root)
    _collect([root], sums)
    return plan.build()


@register("mesh", "reduce_scatter", priority=10, aliases=["full_mesh"], in_rank_order=True)
def reduce_scatter(request: PlanRequest) -> Plan:
    plan = request.builder()
    for rank, parts in _transpose(plan):
        rank.reduce(parts, rank.output)
    return plan.build()


@register("mesh", "all_gather", priority=10)
def all_gather(request: PlanRequest) -> Plan:
    plan = request.builder()
    blocks = {
        rank: rank.send(rank.input, to=rank.peers, keep=rank.output[rank.rank])
        for rank in plan.ranks
    }
    _collect(plan.ranks, blocks)
    return plan.build()


@register("mesh", "all_to_all", priority=10, pairwise=True)
def all_to_all(request: PlanRequest) -> Plan:
    """Any number of ranks selects this, so its ranks² messages are written in bulk."""
    plan, count = request.bulk_builder(), request.ranks
    ranks = np.arange(count)
    # Each rank sends to its peers from the next one on, and so hears from the one before it first.
    senders, distances = ranks.repeat(count - 1), np.arange(count * (count - 1)) % max(1, count - 1)
    receivers = (senders + distances + 1) % count
    slots = plan.scratch(receivers, senders * count + receivers)

    def blocks(owners: Column, buffer: Buffer, peers: Column) -> Operands:
        return Operands.one_each(plan.locations(owners, buffer, peers))

    sent, turns = Operands.one_each(slots), plan.turns(count)[distances]
    plan.move(senders, blocks(senders, Buffer.INPUT, receivers), sent, turns=turns)
    plan.signal(senders, receivers, turns)
    plan.move(ranks, blocks(ranks, Buffer.INPUT, ranks), blocks(ranks, Buffer.OUTPUT, ranks))
    turns = plan.turns(count)[distances]
    plan.wait(senders, receivers, turns)
    plan.move(receivers, sent, blocks(receivers, Buffer.OUTPUT, senders), turns=turns)
    return plan.build()


@register("mesh", "barrier", priority=10)
def barrier(request: PlanRequest) -> Plan:
    plan = request.builder()
    add_barrier(plan)
    return plan.build()


def add_barrier(plan: Builder) -> None:
    """No rank passes this point before all have reached it."""
    for rank in plan.ranks:
        rank.signal_peers()
        rank.wait_for_peers()


def _scatter_inputs(plan: Builder) -> dict[tuple[Stream, Stream], Message]:
    """Every rank sends unit j of its input to rank j."""
    return {
        (rank, peer): rank.send(rank.input[peer.rank], to=peer)
        for rank in plan.ranks
        for peer in rank.peers
    }


def _transpose(plan: Builder) -> Iterator[tuple[Stream, list[Slice]]]:
    """Give rank j unit j of every rank's input, in rank order."""
    sent = _scatter_inputs(plan)
    for rank in plan.ranks:
        own = rank.input[rank.rank]
        yield rank, [own if peer is rank else rank.receive(sent[peer, rank]) for peer in plan.ranks]


def _collect(receivers: list[Stream], messages: dict[Stream, Message]) -> None:
    """Put what rank j sent into unit j of each receiver's output."""
    for rank in receivers:
        for peer in rank.peers:
            rank.copy(rank.receive(messages[peer]), rank.output[peer.rank])

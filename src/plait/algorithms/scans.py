"""Prefix reductions: rank r gets that of ranks 0 to r in a scan, and of 0 to r - 1 in an exscan.

Data only ever moves to higher ranks, and a lower rank's always stands on the left of a reduction.
"""

from plait.algorithms.catalog import register
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import doubling_distances
from plait.plan import Message, Plan, Slice, Stream


@register("mesh", "scan", "exscan", priority=10, in_rank_order=True)
def mesh(request: PlanRequest) -> Plan:
    """Every rank sends its vector to all higher ranks, and reduces what it needs in one task."""
    plan, is_inclusive = request.builder(), request.collective == "scan"
    sent = [rank.send(rank.input, to=plan.ranks[rank.rank + 1 :]) for rank in plan.ranks]
    for rank in plan.ranks:
        lower = [rank.receive(message) for message in sent[: rank.rank]]
        if terms := [*lower, rank.input] if is_inclusive else lower:
            rank.reduce(terms, rank.output)
    return plan.build()


@register("doubling", "scan", "exscan", priority=55)
def doubling(request: PlanRequest) -> Plan:
    """For d = 1, 2, 4, ... rank r sends the sum of the d ranks up to itself to rank r + d.

    Where r + d wraps around, only a signal goes. That makes the steps a dissemination barrier too,
    which the runtime would otherwise add beside them.
    """
    plan, is_inclusive = request.builder(), request.collective == "scan"
    pass_on = _pass_on_inclusive if is_inclusive else _pass_on_exclusive
    # What each rank has of its result so far, in rank order.
    terms = {rank: [rank.input] if is_inclusive else [] for rank in plan.ranks}
    for distance in doubling_distances(request.ranks):
        messages = {}
        for rank in plan.ranks:
            receiver = rank.peer(distance)
            if receiver.rank > rank.rank:
                messages[receiver] = pass_on(rank, terms[rank], receiver)
            else:
                rank.signal(receiver)
                _add_up(rank, terms[rank])  # while it waits anyway
            del terms[rank][1:]
        for rank in plan.ranks:
            if rank in messages:
                terms[rank].insert(0, rank.receive(messages[rank]))
            else:
                rank.wait(rank.peer(-distance))
    for rank in plan.ranks:
        if terms[rank]:
            rank.reduce(terms[rank], rank.output)
    return plan.build()


def _pass_on_inclusive(rank: Stream, terms: list[Slice], receiver: Stream) -> Message:
    """Send the sum of the terms, and leave it in the first."""
    return rank.send(*terms, to=receiver, keep=terms[0] if len(terms) > 1 else None)


def _pass_on_exclusive(rank: Stream, terms: list[Slice], receiver: Stream) -> Message:
    """Leave the sum of the terms in the first, and send it with the rank's own vector added."""
    _add_up(rank, terms)
    return rank.send(*terms[:1], rank.input, to=receiver)


def _add_up(rank: Stream, terms: list[Slice]) -> None:
    if len(terms) > 1:
        rank.reduce(terms, terms[0])

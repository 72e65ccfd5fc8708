"""Pairwise all-to-all: p steps, in each of which a rank has one partner.

In step k, rank r swaps blocks with rank k - r. The pairing is mutual, so a block has left before
its place is needed, and the exchange also works in place.
"""

from plait.algorithms.catalog import register
from plait.algorithms.request import PlanRequest
from plait.plan import Plan


@register("pairwise", "all_to_all", priority=20, pairwise=True)
def all_to_all(request: PlanRequest) -> Plan:
    plan = request.builder()
    for step in range(request.ranks):
        partners = {rank: plan.ranks[(step - rank.rank) % request.ranks] for rank in plan.ranks}
        sent = {
            rank: rank.send(rank.input[partner.rank], to=partner)
            for rank, partner in partners.items()
            if partner is not rank
        }
        for rank, partner in partners.items():
            block = rank.input[rank.rank] if partner is rank else rank.receive(sent[partner])
            rank.copy(block, rank.output[partner.rank])
    return plan.build()

"""Recursive halving-doubling: partners swap halves of what they hold, log2(p) times.

If p is no power of two, the first ranks pair up beforehand, and the odd one of each pair folds its
data into the even one, the *survivor*. That takes two more steps, which move the whole vector.
"""

from plait.algorithms.catalog import register
from plait.algorithms.flow import UNROOTED, plan_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Members, Routes, Transfer, doubling_distances, joined
from plait.plan import Plan


@register(
    "rhd",
    *UNROOTED,
    "reduce",
    "broadcast",
    priority=60,
    aliases=["halving_doubling", "recursive_halving_doubling", "h_d_r", "hd", "rabenseifner"],
)
def plan(request: PlanRequest) -> Plan:
    survivors, folded = fold(range(request.ranks))
    # A vector is shared among the survivors alone. A folded rank's block passes its survivor last.
    owners = list(range(request.ranks)) if request.has_block_per_rank else survivors
    shares: dict[int, list[int]] = {survivor: [] for survivor in survivors}
    for unit, owner in enumerate(owners):
        shares[folded.get(owner, owner)].append(unit)
    by_place = list(shares.values())

    inward = [
        [
            Transfer(rank, survivor, [unit for unit, owner in enumerate(owners) if owner != rank])
            for rank, survivor in folded.items()
        ]
    ]
    for distance in reversed(doubling_distances(len(survivors))):
        step = []
        for place, rank in enumerate(survivors):
            partner = place ^ distance
            first = partner - partner % distance
            half = joined(by_place, range(first, first + distance))
            step.append(Transfer(rank, survivors[partner], half))
        inward.append(step)
    if request.has_block_per_rank:
        inward.append([Transfer(survivor, rank, [rank]) for rank, survivor in folded.items()])
    return plan_along(request, Routes.there_and_back(owners, inward))


def fold(members: Members) -> tuple[list[int], dict[int, int]]:
    """As many survivors as the largest power of two allows, and the survivor of each other."""
    extra = len(members) - (1 << (len(members).bit_length() - 1))
    folded = {members[2 * pair + 1]: members[2 * pair] for pair in range(extra)}
    return [rank for rank in members if rank not in folded], folded

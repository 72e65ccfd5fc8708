"""NB, the nonuniform Bruck: a reduce-scatter or all-gather in ceil(log2 p) steps, for any p.

In the step of distance d = 1, 2, 4, ... rank r sends to r + d. The reduce-scatter sends the shares
of r + d, r + 3d, ... The all-gather sends all that r has and r + d lacks: r, r - 1, ...
"""

from plait.algorithms import nhr
from plait.algorithms.catalog import register
from plait.algorithms.flow import UNROOTED, plan_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import (
    Members,
    Routes,
    Shares,
    Step,
    Transfer,
    doubling_distances,
    joined,
    one_unit_each,
)
from plait.plan import Plan
from plait.plan.collective import ROOTED


@register("nb", *UNROOTED, *ROOTED, priority=75, aliases=["bruck", "nonuniform_bruck"])
def plan(request: PlanRequest) -> Plan:
    ranks, shares = range(request.ranks), one_unit_each(request.ranks)
    # The reduce-scatter is NHR's, the other way round the ring.
    inward = nhr.steps(ranks[::-1], shares[::-1])
    return plan_along(request, Routes(ranks, inward, _all_gather_steps(ranks, shares)))


def _all_gather_steps(members: Members, shares: Shares) -> list[Step]:
    count = len(members)
    return [
        [
            Transfer(
                rank,
                members[(place + distance) % count],
                joined(shares, range(place, place - min(distance, count - distance), -1)),
            )
            for place, rank in enumerate(members)
        ]
        for distance in doubling_distances(count)
    ]

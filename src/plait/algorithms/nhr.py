"""NHR, the nonuniform hierarchical ring: a reduce-scatter in ceil(log2 p) steps, for any p.

In the step of distance d = 1, 2, 4, ... rank r sends to r - d the shares of r - d, r - 3d, ...
Each rank sends p - 1 shares in all, as in a ring, and the largest messages go to its neighbour.
"""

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


@register("nhr", *UNROOTED, *ROOTED, priority=70, aliases=["nonuniform_hierarchical_ring"])
# The paths from one rank through these steps are a binomial tree.
@register("tree", "gather", "scatter", priority=50)
def plan(request: PlanRequest) -> Plan:
    ranks = range(request.ranks)
    return plan_along(
        request, Routes.there_and_back(ranks, steps(ranks, one_unit_each(request.ranks)))
    )


def steps(members: Members, shares: Shares) -> list[Step]:
    count = len(members)
    return [
        [
            Transfer(
                rank,
                members[place - distance],
                joined(shares, range(place - distance, place - count, -2 * distance)),
            )
            for place, rank in enumerate(members)
        ]
        for distance in doubling_distances(count)
    ]

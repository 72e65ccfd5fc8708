"""AHC, asymmetric hierarchical concatenate: two levels for groups of unequal size.

Each group shares the vector evenly among its own ranks, so all of them carry the same load. Groups
{0, 1} and {2, 3, 4} cut it into 12 units: ranks 0 and 2 are the delegates of units 0 to 3, ranks 0
and 3 of 4 and 5, ranks 1 and 3 of 6 and 7, and ranks 1 and 4 of the rest.
"""

from math import lcm

from plait.algorithms.catalog import register
from plait.algorithms.flow import UNROOTED, plan_along
from plait.algorithms.hierarchical import two_levels
from plait.algorithms.request import PlanRequest
from plait.plan import Plan

# Exact shares can take thousands of units, each too small to be worth a task.
MAX_UNITS_PER_RANK = 4


@register("ahc", *UNROOTED, priority=90, aliases=["asymmetric_hierarchical_concatenate"])
def plan(request: PlanRequest) -> Plan:
    groups = request.groups

    def delegates_of(part: int, parts: int) -> tuple[int, ...]:
        """In each group, the rank whose share holds the middle of this part of the whole."""
        return tuple(group[(2 * part + 1) * len(group) // (2 * parts)] for group in groups)

    if request.has_block_per_rank:
        places = {rank: (at, len(group)) for group in groups for at, rank in enumerate(group)}
        owners = list(range(request.ranks))
        delegates = [delegates_of(*places[rank]) for rank in owners]
    else:
        units = min(lcm(*map(len, groups)) * len(groups), MAX_UNITS_PER_RANK * request.ranks)
        delegates = [delegates_of(unit, units) for unit in range(units)]
        owners = [ranks[unit % len(groups)] for unit, ranks in enumerate(delegates)]
    return plan_along(request, two_levels(groups, owners, delegates))

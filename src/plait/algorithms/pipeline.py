"""Pipeline: two levels that work at the same time.

The groups form a ring. In each step of the reduce-scatter a group reduces the next group's worth of
units inside, while its delegates pass those of the step before along the ring. S groups take S
steps, and the all-gather is the mirror image.
"""

from plait.algorithms.catalog import register
from plait.algorithms.flow import UNROOTED, plan_along
from plait.algorithms.hierarchical import counterparts, to_delegates
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Routes, Transfer
from plait.plan import Plan


@register("pipeline", *UNROOTED, priority=85, aliases=["pipelined"])
def plan(request: PlanRequest) -> Plan:
    groups = request.groups
    count, delegates = len(groups), counterparts(groups)
    inward = []
    for time in range(count):
        # The slow links start first. Unit r is rank r's, so a group also lists its units.
        step = [
            Transfer(delegates[unit][at], delegates[unit][(at + 1) % count], [unit])
            for at in range(count if time else 0)
            for unit in groups[at - time]
        ]
        for at in range(count):
            step += to_delegates(groups, at, groups[at - time - 1], delegates)[0]
        inward.append(step)
    return plan_along(request, Routes.there_and_back(range(request.ranks), inward))

"""Dissemination barrier: in the step of distance d = 1, 2, 4, ... rank r signals r + d.

After ceil(log2 p) steps each rank has heard, directly or not, from all the others.
"""

from plait.algorithms.catalog import register
from plait.algorithms.flow import barrier_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Members, Step, Transfer, doubling_distances
from plait.plan import Plan


@register("dissemination", "barrier", priority=45, family="nb")
def barrier(request: PlanRequest) -> Plan:
    return barrier_along(request, steps(range(request.ranks)))


def steps(members: Members) -> list[Step]:
    return [
        [Transfer(members[place - distance], rank, []) for place, rank in enumerate(members)]
        for distance in doubling_distances(len(members))
    ]

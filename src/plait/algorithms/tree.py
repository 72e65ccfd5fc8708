"""Binomial tree: the whole vector goes to the root, or from it, in ceil(log2 p) steps.

All-reduce and barrier go up and down again, in only 2(p - 1) messages. Each host has a tree of its
own below a tree of the hosts, so the vector crosses to a host once.
"""

from plait.algorithms.catalog import register
from plait.algorithms.flow import barrier_along, plan_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import (
    Members,
    Routes,
    Step,
    Transfer,
    doubling_distances,
    side_by_side,
)
from plait.plan import Plan


@register(
    "tree", "all_reduce", "reduce", "broadcast", priority=50, aliases=["binomial", "binomial_tree"]
)
def plan(request: PlanRequest) -> Plan:
    return plan_along(request, _routes(request))


@register("tree", "barrier", priority=50)
def barrier(request: PlanRequest) -> Plan:
    routes = _routes(request)
    return barrier_along(request, routes.inward + routes.outward)


def _routes(request: PlanRequest) -> Routes:
    root = request.root or 0
    groups = [_starting_at(root, group) for group in request.groups]
    leaders = _starting_at(root, [group[0] for group in groups])
    return Routes.there_and_back([root], side_by_side(map(_steps, groups)) + _steps(leaders))


def _steps(members: Members) -> list[Step]:
    """Towards the first member."""
    return [
        [
            Transfer(members[place], members[place - distance], [0])
            for place in range(distance, len(members), 2 * distance)
        ]
        for distance in doubling_distances(len(members))
    ]


def _starting_at(root: int, members: list[int]) -> list[int]:
    first = members.index(root) if root in members else 0
    return members[first:] + members[:first]

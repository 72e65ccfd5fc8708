"""The mesh and the ring, for the rooted collectives that pass data through other ranks."""

from plait.algorithms.catalog import register
from plait.algorithms.flow import plan_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Routes, Transfer, mesh_steps, one_unit_each
from plait.plan import Plan


@register("two_shot", "broadcast", priority=45, family="mesh")
def two_shot_broadcast(request: PlanRequest) -> Plan:
    """The root scatters the vector, and so sends it about twice instead of p - 1 times."""
    ranks = range(request.ranks)
    inward = mesh_steps(ranks, one_unit_each(request.ranks))
    return plan_along(request, Routes.there_and_back(ranks, inward))


@register("ring", "gather", "scatter", priority=45)
def ring(request: PlanRequest) -> Plan:
    """Scatter and gather in p - 1 steps between neighbours; the farthest block leaves first."""
    ranks = range(request.ranks)
    inward = [
        [Transfer(ranks[rank - 1], rank, [ranks[rank - step - 2]]) for rank in ranks]
        for step in range(request.ranks - 1)
    ]
    return plan_along(request, Routes.there_and_back(ranks, inward))

"""The mesh and the ring, for the rooted collectives that pass data through other ranks."""

from plait.algorithms.flow import plan_along
from plait.algorithms.request import Job
from plait.algorithms.routes import Routes, Transfer, mesh_steps, one_unit_each
from plait.plan import Plan


def two_shot_broadcast(job: Job) -> Plan:
    """The root deals the vector out, and so sends it about twice instead of p - 1 times."""
    ranks = range(job.ranks)
    inward = mesh_steps(ranks, one_unit_each(job.ranks))
    return plan_along(job, Routes.there_and_back(ranks, inward))


def ring(job: Job) -> Plan:
    """Scatter and gather in p - 1 steps between neighbours; the farthest block leaves first."""
    ranks = range(job.ranks)
    inward = [
        [Transfer(ranks[rank - 1], rank, [ranks[rank - step - 2]]) for rank in ranks]
        for step in range(job.ranks - 1)
    ]
    return plan_along(job, Routes.there_and_back(ranks, inward))

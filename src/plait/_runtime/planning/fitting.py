"""Fits a plan to a communicator and a call, and proves what will run."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from plait._runtime.planning.proved import ProvedPlan
from plait.algorithms.catalog import ALGORITHMS, IN_RANK_ORDER
from plait.algorithms.timeline import running_order
from plait.check import check_plan, prove
from plait.errors import ArgumentError, PlanError
from plait.plan import Plan
from plait.plan.counters import shared_channels, with_own_channels
from plait.plan.lowering import one_stream_per_rank, only_writes_scratch, staged, unit_by_unit


def fitted(plan: Plan, hosts: tuple[int, ...] | None, flags: int, averages: bool) -> ProvedPlan:
    """For private arrays on these hosts, or without them for shared arrays. It may be refused."""
    if len(shared := shared_channels(plan)):
        partial_waits = set(prove(plan).partial_waits)
        plan = with_own_channels(plan, set(shared.tolist()), running_order(plan), partial_waits)
    proved = ProvedPlan(plan if hosts is None else _for_private_arrays(plan, hosts))
    if proved.flags > flags:
        order = (turn.task for turn in running_order(proved.plan))
        proved = ProvedPlan(one_stream_per_rank(proved.plan, order))
    if averages and proved.mixed_reductions:
        # A task divides all its units or none.
        proved = ProvedPlan(unit_by_unit(proved.plan, proved.mixed_reductions))

    if plan.collective.counts is not None:
        cause = "it is proved only for the block sizes that it names"
    elif proved.flags > flags:
        cause = f"a rank waits on {proved.flags} channels; the limit is {flags}"
    else:
        return proved
    raise PlanError(f"plan {plan.name} cannot run this call: {cause}")


remembered = lru_cache(maxsize=256)(fitted)


def require_rank_order(plan: Plan) -> None:
    from plait.algorithms.order import reduces_in_rank_order

    prove(plan)
    if not reduces_in_rank_order(plan):
        allowed = [name for name in ALGORITHMS[plan.collective.name] if name in IN_RANK_ORDER]
        raise ArgumentError(
            f"algorithm is {plan.name}, which does not reduce all ranks' floats in one step and "
            f"in rank order; allowed with PLAIT_DETERMINISTIC=strict: {', '.join(allowed)}, "
            "or a plan that does"
        )


def _for_private_arrays(plan: Plan, hosts: tuple[int, ...]) -> Plan:
    if tuple(plan.hosts.tolist()) != hosts and only_writes_scratch(plan):
        # A plan that just passes messages holds on any hosts, and needs no detour.
        moved = replace(plan, hosts=np.array(hosts))
        if check_plan(moved):
            return moved
    return staged(plan, hosts)

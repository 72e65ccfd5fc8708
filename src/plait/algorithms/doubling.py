"""Recursive doubling: an all-reduce of small vectors in log2(p) steps, half as many as a tree's.

Partners swap their whole sums, and both add them in the same order. Where several ranks share a
host, its first rank takes part for all of them.
"""

from plait.algorithms.catalog import register
from plait.algorithms.flow import Flow
from plait.algorithms.request import PlanRequest
from plait.algorithms.rhd import fold
from plait.algorithms.routes import Transfer, doubling_distances, mirrored
from plait.plan import Plan


@register("doubling", "all_reduce", priority=55, aliases=["recursive_doubling", "butterfly"])
def all_reduce(request: PlanRequest) -> Plan:
    groups = (
        request.groups if len(request.groups) > 1 else [[rank] for rank in range(request.ranks)]
    )
    survivors, folded = fold([group[0] for group in groups])
    inward = [
        [Transfer(rank, group[0], [0]) for group in groups for rank in group[1:]],
        [Transfer(rank, survivor, [0]) for rank, survivor in folded.items()],
    ]
    flow = Flow(request, units=1)
    flow.accumulate(inward)
    for distance in doubling_distances(len(survivors)):
        flow.swap({rank: survivors[place ^ distance] for place, rank in enumerate(survivors)}, 0)
    flow.spread(mirrored(inward))
    return flow.finish()

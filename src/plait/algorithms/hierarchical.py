"""Two levels: a mesh inside each group, and NHR between the groups.

A group is a host, or a NUMA node of the only host. In each group one rank is a unit's *delegate*:
it reduces the unit for its group, and only it sends the unit outside. The delegate has the same
place in its group as the owner has in its own, counting round if the group is smaller.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from plait.algorithms import dissemination, nhr
from plait.algorithms.catalog import register
from plait.algorithms.flow import UNROOTED, barrier_along, plan_along
from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Routes, Step, Transfer, mesh_steps, mirrored, side_by_side
from plait.plan import Plan
from plait.plan.collective import ROOTED

Groups = list[list[int]]
Delegates = list[tuple[int, ...]]  # per unit, a rank of each group; the owner is one of them


@register(
    "hierarchical",
    *UNROOTED,
    *ROOTED,
    priority=80,
    aliases=["two_level", "two_level_hierarchical", "hierarchy"],
)
def plan(request: PlanRequest) -> Plan:
    groups = request.groups
    return plan_along(request, two_levels(groups, range(request.ranks), counterparts(groups)))


@register("hierarchical", "barrier", priority=80)
def barrier(request: PlanRequest) -> Plan:
    groups = request.groups
    inner = [[Transfer(rank, group[0], []) for group in groups for rank in group[1:]]]
    outer = dissemination.steps([group[0] for group in groups])
    return barrier_along(request, inner + outer + mirrored(inner))


@register("hierarchical", "all_to_all", priority=80)
def all_to_all(request: PlanRequest) -> Plan:
    """A delegate collects its group's blocks for a rank outside, and sends them as one message."""
    plan, groups = request.builder(), request.groups
    ranks, delegates = plan.ranks, counterparts(groups)
    blocks = {(rank.rank, to): rank.input[to] for rank in ranks for to in range(request.ranks)}
    inner, outer = defaultdict(list), defaultdict(list)
    for index, group in enumerate(groups):
        for sender in group:
            for to in range(request.ranks):
                inner[sender, delegates[to][index]].append((sender, to))
                outer[delegates[to][index], to].append((sender, to))
    for step in (inner, outer):
        pairs = [(sender, receiver) for sender, receiver in step if sender != receiver]
        for sender, receiver in pairs:
            for block in step[sender, receiver]:
                slot = ranks[receiver].scratch(blocks[block])
                ranks[sender].copy(blocks[block], slot)
                blocks[block] = slot
            ranks[sender].signal(ranks[receiver])
        for sender, receiver in pairs:
            ranks[receiver].wait(ranks[sender])
    for (sender, to), part in blocks.items():
        ranks[to].copy(part, ranks[to].output[sender])
    return plan.build()


def counterparts(groups: Groups) -> Delegates:
    places = sorted((rank, place) for group in groups for place, rank in enumerate(group))
    return [tuple(group[place % len(group)] for group in groups) for _, place in places]


def two_levels(groups: Groups, owners: Sequence[int], delegates: Delegates) -> Routes:
    units = range(len(owners))
    inner = side_by_side(to_delegates(groups, at, units, delegates) for at in range(len(groups)))
    # Units with the same delegates travel together.
    by_delegates: dict[tuple[int, ...], list[list[int]]] = {}
    for unit, ranks in enumerate(delegates):
        by_delegates.setdefault(ranks, [[] for _ in ranks])[ranks.index(owners[unit])].append(unit)
    outer = side_by_side(nhr.steps(ranks, shares) for ranks, shares in by_delegates.items())
    return Routes.there_and_back(owners, inner + outer)


def to_delegates(groups: Groups, at: int, units: Iterable[int], delegates: Delegates) -> list[Step]:
    """The step that reduces these units inside one group."""
    shares: dict[int, list[int]] = {rank: [] for rank in groups[at]}
    for unit in units:
        shares[delegates[unit][at]].append(unit)
    return mesh_steps(groups[at], list(shares.values()))

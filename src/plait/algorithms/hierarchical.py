"""Two levels: a mesh inside each group, and NHR between the groups.

A group is a host, or a NUMA node of the only host. In each group one rank is a unit's *delegate*:
it reduces the unit for its group, and only it sends the unit outside. The delegate has the same
place in its group as the owner has in its own, counting round if the group is smaller.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from plait.algorithms import dissemination, nhr
from plait.algorithms.flow import barrier_along, plan_along
from plait.algorithms.request import Job
from plait.algorithms.routes import Routes, Step, Transfer, mesh_steps, mirrored, side_by_side
from plait.plan import Plan

Groups = list[list[int]]
Delegates = list[tuple[int, ...]]  # per unit, a rank of each group; the owner is one of them


def plan(job: Job) -> Plan:
    groups = job.groups
    return plan_along(job, two_levels(groups, range(job.ranks), counterparts(groups)))


def barrier(job: Job) -> Plan:
    groups = job.groups
    inner = [[Transfer(rank, group[0], []) for group in groups for rank in group[1:]]]
    outer = dissemination.steps([group[0] for group in groups])
    return barrier_along(job, inner + outer + mirrored(inner))


def all_to_all(job: Job) -> Plan:
    """A delegate collects its group's blocks for a rank outside, and sends them as one message."""
    plan, groups = job.builder(), job.groups
    ranks, delegates = plan.ranks, counterparts(groups)
    blocks = {(rank.rank, to): rank.input[to] for rank in ranks for to in range(job.ranks)}
    inner, outer = defaultdict(list), defaultdict(list)
    for index, group in enumerate(groups):
        for sender in group:
            for to in range(job.ranks):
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
    teams: dict[tuple[int, ...], list[list[int]]] = {}
    for unit, team in enumerate(delegates):
        teams.setdefault(team, [[] for _ in team])[team.index(owners[unit])].append(unit)
    outer = side_by_side(nhr.steps(team, shares) for team, shares in teams.items())
    return Routes.there_and_back(owners, inner + outer)


def to_delegates(groups: Groups, at: int, units: Iterable[int], delegates: Delegates) -> list[Step]:
    """The step that reduces these units inside one group."""
    shares: dict[int, list[int]] = {rank: [] for rank in groups[at]}
    for unit in units:
        shares[delegates[unit][at]].append(unit)
    return mesh_steps(groups[at], list(shares.values()))

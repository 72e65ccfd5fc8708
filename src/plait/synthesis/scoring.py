"""The score of a plan on a topology. It shares nothing with the search but the bound."""

from fractions import Fraction
from typing import NamedTuple

from plait.errors import PlanError
from plait.plan import Buffer, Plan
from plait.synthesis.bounds import Cut, tightest_cut
from plait.synthesis.flows import require_scipy
from plait.synthesis.loading import TopologyLike, load_topology
from plait.synthesis.routing import route
from plait.synthesis.topology import Node
from plait.synthesis.traffic import traffic


class LinkLoad(NamedTuple):
    """One direction of a link, and the plan's units that cross it."""

    source: Node
    target: Node
    bandwidth: Fraction
    load: Fraction


class Score(NamedTuple):
    """`busiest` and `bandwidth` are None if nothing is sent, and `cut` if no bound is known."""

    steps: int
    links: list[LinkLoad]
    busiest: LinkLoad | None
    bandwidth: Fraction | None
    cut: Cut | None

    @property
    def bound(self) -> Fraction | None:
        return self.cut.bound if self.cut else None

    @property
    def share(self) -> Fraction | None:
        """Of the bound. At 1, no schedule has more bandwidth."""
        return self.bandwidth / self.bound if self.bandwidth and self.bound else None


def score(plan: Plan, topology: TopologyLike) -> Score:
    """Raises PlanError if the plan does not fit the topology. It does not prove the plan."""
    require_scipy()
    topology, collective = load_topology(topology), plan.collective
    if plan.ranks != topology.ranks:
        raise PlanError(
            f"the schedule has {plan.ranks} ranks, and {topology.name} has {topology.ranks}"
        )
    matrix, steps = traffic(plan)
    has_equal_blocks = len(set(collective.counts or ())) <= 1
    cut = tightest_cut(topology, collective.name, collective.root) if has_equal_blocks else None
    if not matrix.any():
        return Score(
            steps, [LinkLoad(*link, Fraction()) for link in topology.links], None, None, cut
        )
    time, loads, busiest = route(topology, matrix)
    links = {arc: LinkLoad(*topology.link(arc), load) for arc, load in loads.items()}
    vector = max(
        collective.size(rank, buffer)
        for rank in range(plan.ranks)
        for buffer in (Buffer.INPUT, Buffer.OUTPUT)
    )
    return Score(steps, list(links.values()), links[busiest], vector * topology.unit / time, cut)

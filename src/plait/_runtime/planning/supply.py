"""Gets a rank its share of a plan, with as few proofs on its host as will do."""

from typing import NamedTuple

from plait._runtime.planning import fitting
from plait._runtime.planning.proved import ProvedPlan
from plait._runtime.planning.share import Share
from plait._runtime.planning.store import Parts, PlanStore
from plait._runtime.planning.symmetry import relabelled, relabelling
from plait.algorithms.catalog import IN_RANK_ORDER
from plait.algorithms.selection import Selector
from plait.algorithms.topology import Topology
from plait.check import prove
from plait.plan import Plan


class Recipe(NamedTuple):
    """With the communicator's topology, all that determines the plan that runs."""

    collective: str
    algorithm: str | Plan
    root: int | None
    is_direct: bool = False  # for shared arrays
    checks_order: bool = False  # it is refused unless it reduces in rank order
    averages: bool = False


class Supply:
    """The source of one rank's shares."""

    def __init__(self, rank: int, topology: Topology, selector: Selector, flags: int) -> None:
        self._rank, self._topology, self._selector, self._flags = rank, topology, selector, flags

    def share(self, recipe: Recipe, store: PlanStore | None) -> Share:
        if isinstance(recipe.algorithm, Plan) and recipe.algorithm.known_faults:
            prove(recipe.algorithm)  # Its digest does not show them.
        if not (recipe.root and _serves_other_roots(recipe)):
            return self._role(self._rank, recipe, store)
        proved_root, players = relabelling(self._topology, recipe.root)
        share = self._role(players.index(self._rank), recipe._replace(root=proved_root), store)
        return relabelled(share, players, recipe.algorithm in IN_RANK_ORDER)

    def _role(self, role: int, recipe: Recipe, store: PlanStore | None) -> Share:
        if store is None:
            return self._proved(recipe, remember=True).share(role)
        hosts, nodes, *_ = self._topology
        # A rank keeps its own role, except that it may need any for another root.
        host = None if _serves_other_roots(recipe) else hosts[role]

        def make() -> Parts:
            proved = self._proved(recipe, remember=False)  # it may be very large
            for rank, place in enumerate(hosts):
                if host in (None, place):
                    yield rank, proved.share(rank).to_bytes()

        given = recipe.algorithm
        source = (given.digest, given.name) if isinstance(given, Plan) else given
        description = (recipe._asdict() | {"algorithm": source}, hosts, nodes, self._flags, host)
        return Share.from_bytes(store.fetch(description, role, make))

    def _proved(self, recipe: Recipe, remember: bool) -> ProvedPlan:
        if isinstance(plan := recipe.algorithm, Plan):
            prove(plan)  # Findings are to speak of the plan as it was given.
        else:
            plan = self._selector.plan(recipe.collective, plan, recipe.root)
        if recipe.checks_order:
            fitting.require_rank_order(plan)
        hosts = None if recipe.is_direct else self._topology.hosts
        fit = fitting.remembered if remember else fitting.fitted
        return fit(plan, hosts, self._flags, recipe.averages)


def _serves_other_roots(recipe: Recipe) -> bool:
    """A given plan names its root, and an order that was checked for one root may not be kept."""
    is_built_in = isinstance(recipe.algorithm, str)
    return recipe.root is not None and is_built_in and not recipe.checks_order

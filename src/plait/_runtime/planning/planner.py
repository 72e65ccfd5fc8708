"""Chooses and proves the plan for a collective, root and size class. The core does the rest."""

import json
from functools import partial
from typing import NamedTuple, TypeVar

from plait import _core
from plait._runtime import signature
from plait._runtime.planning.policy import AlgorithmPolicy
from plait._runtime.planning.program import Program
from plait._runtime.planning.store import FEW_RANKS, Parts, PlanStore
from plait._runtime.planning.supply import Recipe, Supply
from plait._runtime.settings import Settings
from plait.algorithms.catalog import (
    ALGORITHMS,
    IN_RANK_ORDER,
    PAIRWISE,
    canonical_name,
    require_algorithm,
)
from plait.algorithms.cost import Cost
from plait.algorithms.selection import DIRECT_BYTES, MESH_RANKS, Selector
from plait.algorithms.topology import Topology
from plait.errors import ArgumentError
from plait.plan import Buffer, Plan
from plait.plan.collective import REDUCING, SCANNING
from plait.plan.lowering import remote_arrays

REMEMBERED = 1024  # selections, and programs

Key = TypeVar("Key")
Value = TypeVar("Value")


class Query(NamedTuple):
    """All that a choice depends on."""

    collective: str
    root: int | None = None
    algorithm: str | Plan | None = None
    rounds_off: bool = False  # the order of a reduction can show in its bits
    averages: bool = False
    block_bytes: int = 0  # of the largest block


class Selection(NamedTuple):
    """The programs for the calls whose largest block has from `first_bytes` to `last_bytes`."""

    first_bytes: int
    last_bytes: int
    staged: Program
    direct: Program | None  # for when all ranks' arrays are shared
    reason: str  # with the algorithm, for the log
    native: _core.Selection

    @property
    def plan(self) -> str:
        return self.staged.traits.name


class Planner:
    """The maker of selections for one rank of a topology."""

    def __init__(
        self,
        rank: int,
        topology: Topology,
        settings: Settings,
        layout: _core.Layout,
        table: str = "",
    ) -> None:
        self._rank, self._ranks, self.topology = rank, topology.ranks, topology
        self.selector = Selector(topology, layout.half_bytes)
        self._policy = AlgorithmPolicy(rank, topology, settings, self.selector, table)
        self._strict = settings.deterministic == "strict"
        self.layout = layout
        self._supply = Supply(rank, topology, self.selector, layout.flags)
        self._selections: dict[Query, Selection] = {}
        self._programs: dict[Recipe, Program] = {}

    def select(self, query: Query, store: PlanStore | None = None) -> Selection:
        """A size class runs from a power of two, or a threshold of the tuned table, to the next.

        The store changes only who does the work.
        """
        if query.averages and query.collective in SCANNING:
            raise ArgumentError(
                f"op is 'avg'; allowed for {query.collective}: any other. "
                "For a running average, divide the sum by the number of ranks in it"
            )
        size = query.block_bytes
        power = 1 << size.bit_length()
        edges = [power // 2, power, *self._policy.thresholds(query.collective)]
        first = max(edge for edge in edges if edge <= size)
        last = min(edge for edge in edges if edge > size) - 1
        algorithm = _checked_algorithm(query.algorithm, query.collective)
        query = query._replace(algorithm=algorithm, block_bytes=first)
        if known := self._selections.get(query):
            return known
        is_shared = store is not None and store.is_open and self._ranks > FEW_RANKS
        try:
            selection = self._select(query, last, store if is_shared else None)
        finally:
            self.selector.forget_plans()
        return _remember(self._selections, query, selection)

    def _select(self, query: Query, last_bytes: int, store: PlanStore | None) -> Selection:
        recipe, may_share, reason = self._choose(query, store)
        program, direct, needs = self._program(recipe, query.averages, store), None, []
        if may_share and isinstance(query.algorithm, Plan):
            may_share = bool(remote_arrays(query.algorithm))
        if may_share:
            algorithm = query.algorithm if isinstance(query.algorithm, Plan) else "direct"
            recipe = Recipe(query.collective, algorithm, query.root, is_direct=True)
            direct = self._program(recipe, query.averages, store)
            needs = direct.traits.remote_arrays
            if query.collective in ("gather", "scatter"):
                # Else a rank with a private array could not start before the root's are known.
                needs = [Buffer.INPUT, Buffer.OUTPUT]

        # The core puts what varies from call to call between these two.
        root = {} if query.root is None else {"root": str(query.root)}
        asked = query.algorithm
        head = signature.encode({"operation": query.collective, **root})
        name = f"plan {asked.digest}" if isinstance(asked, Plan) else asked or "auto"
        tail = b"\n" + signature.encode({"algorithm": name})
        native = _core.Selection(
            staged=program.native,
            direct=direct.native if direct else None,
            direct_needs=(Buffer.INPUT in needs, Buffer.OUTPUT in needs),
            # A rank finds another's blocks by its own sizes.
            direct_needs_equal_blocks=query.collective in PAIRWISE,
            chunk_bytes=self.topology.chunk_bytes,
            layout=self.layout,
            ranks=self._ranks,
            head=head.decode(),
            tail=tail.decode(),
            signature=signature.digest(head + tail),
        )
        return Selection(query.block_bytes, last_bytes, program, direct, reason, native)

    def _choose(self, query: Query, store: PlanStore | None) -> tuple[Recipe, bool, str]:
        """The plan for private arrays, whether shared ones may have their own, and why."""
        collective, asked, block_bytes = query.collective, query.algorithm, query.block_bytes
        can_share = "direct" in ALGORITHMS[collective] and not self.topology.spans_hosts
        if collective in PAIRWISE:
            # Every pair must compare its sizes before any data moves, as in the built-in plan.
            can_share &= not isinstance(asked, Plan)
        strict = self._strict and collective in REDUCING and query.rounds_off
        if isinstance(asked, Plan):
            self._check_purpose(asked, query)
            recipe = Recipe(collective, asked, query.root, checks_order=strict)
            return recipe, can_share, f"plan {asked.name} (given by the call)"

        if asked:
            require_algorithm(collective, asked)
        price = partial(self._shared_price, store) if store else self.selector.price
        name, reason = self._policy.staged(collective, asked, block_bytes, strict, price)
        checks_order = strict and name not in IN_RANK_ORDER
        recipe = Recipe(collective, name, query.root, checks_order=checks_order)
        choice = f"{name} ({reason})"
        # The direct plan is a mesh, and has to be ready even if no array turns out to be shared.
        pays = 1 < self._ranks <= MESH_RANKS and block_bytes >= DIRECT_BYTES
        if can_share and self._policy.shares(collective, asked, pays):
            return recipe, True, f"{choice}, or direct if all ranks' arrays are shared"
        return recipe, False, choice

    def _shared_price(self, store: PlanStore, collective: str, algorithm: str) -> Cost:
        def make() -> Parts:
            yield 0, json.dumps(self.selector.price(collective, algorithm)).encode()

        description = ("price", collective, algorithm, self.topology, self.layout.half_bytes)
        return Cost(*json.loads(store.fetch(description, 0, make)))

    def _program(self, recipe: Recipe, averages: bool, store: PlanStore | None) -> Program:
        program = self._programs.get(recipe) or _remember(
            self._programs, recipe, Program(self._supply.share(recipe, store))
        )
        if averages and program.traits.has_mixed_reductions:
            return self._program(recipe._replace(averages=True), False, store)
        return program

    def _check_purpose(self, plan: Plan, query: Query) -> None:
        def purpose(collective: str, ranks: int, root: int | None) -> str:
            return f"{collective} on {ranks} ranks" + ("" if root is None else f" with root {root}")

        collective = plan.collective
        has = purpose(collective.name, collective.ranks, collective.root)
        needs = purpose(query.collective, self._ranks, query.root)
        if has != needs:
            raise ArgumentError(f"algorithm is a plan for {has}; allowed: one for {needs}")


def _checked_algorithm(algorithm: object, collective: str) -> str | Plan | None:
    if isinstance(algorithm, str):
        name = canonical_name(algorithm, collective)
        return None if name == "auto" else name
    if algorithm is None or isinstance(algorithm, Plan):
        return algorithm
    raise ArgumentError(f"algorithm is {algorithm!r}; allowed: a name, a plan or None")


def _remember(known: dict[Key, Value], key: Key, value: Value) -> Value:
    if len(known) >= REMEMBERED:
        known.clear()
    known[key] = value
    return value

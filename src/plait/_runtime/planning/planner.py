"""Chooses and proves the plan for a collective, root and size class. The core does the rest."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plait import _core
from plait._runtime import signature
from plait._runtime.planning.policy import AlgorithmPolicy
from plait._runtime.planning.program import Program
from plait._runtime.settings import Settings
from plait.algorithms.catalog import ALGORITHMS, IN_RANK_ORDER, PAIRWISE, canonical_name
from plait.algorithms.selection import DIRECT_BYTES, MESH_RANKS, Selector
from plait.algorithms.topology import Topology
from plait.check import check_plan, prove
from plait.errors import ArgumentError, PlanError
from plait.plan import Buffer, Plan
from plait.plan.collective import REDUCING, SCANNING
from plait.plan.lowering import (
    one_stream_per_rank,
    only_writes_scratch,
    remote_arrays,
    staged,
    unit_by_unit,
)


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
        return self.staged.plan.name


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
        self._for_class = lru_cache(maxsize=1024)(self._select)

    def select(self, query: Query) -> Selection:
        """A size class runs from a power of two, or a threshold of the tuned table, to the next."""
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
        return self._for_class(query._replace(algorithm=algorithm, block_bytes=first), last)

    def _select(self, query: Query, last_bytes: int) -> Selection:
        plan, direct_plan, reason = self._choose(query)
        program = self._fitted(_staged_program(plan, self._rank, self.topology.hosts), query)
        direct, needs = None, set()
        if direct_plan is not None:
            needs = remote_arrays(direct_plan)
            if query.collective in ("gather", "scatter"):
                # Else a rank with a private array could not start before the root's are known.
                needs = {Buffer.INPUT, Buffer.OUTPUT}
            direct = self._fitted(_program(direct_plan, self._rank), query)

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

    def _choose(self, query: Query) -> tuple[Plan, Plan | None, str]:
        """The plan for private arrays, perhaps one for when all ranks' are shared, and why."""
        collective, asked, block_bytes = query.collective, query.algorithm, query.block_bytes
        can_share = "direct" in ALGORITHMS[collective] and not self.topology.spans_hosts
        if collective in PAIRWISE:
            # Every pair must compare its sizes before any data moves, as in the built-in plan.
            can_share &= not isinstance(asked, Plan)
        strict = self._strict and collective in REDUCING and query.rounds_off
        if isinstance(asked, Plan):
            self._check_purpose(asked, query)
            if strict:
                _require_rank_order(asked)
            shares = can_share and remote_arrays(asked)
            return asked, asked if shares else None, f"plan {asked.name} (given by the call)"

        if asked == "direct":
            self.selector.plan(collective, asked, query.root)  # the collective may have none
        name, reason = self._policy.staged(collective, asked, block_bytes, strict)
        plan = self.selector.plan(collective, name, query.root)
        if strict and name not in IN_RANK_ORDER:
            _require_rank_order(plan)
        choice = f"{name} ({reason})"
        # The direct plan is a mesh, and has to be ready even if no array turns out to be shared.
        pays = 1 < self._ranks <= MESH_RANKS and block_bytes >= DIRECT_BYTES
        if can_share and self._policy.shares(collective, asked, pays):
            direct = self.selector.plan(collective, "direct", query.root)
            return plan, direct, f"{choice}, or direct if all ranks' arrays are shared"
        return plan, None, choice

    def _check_purpose(self, plan: Plan, query: Query) -> None:
        def purpose(collective: str, ranks: int, root: int | None) -> str:
            return f"{collective} on {ranks} ranks" + ("" if root is None else f" with root {root}")

        collective = plan.collective
        has = purpose(collective.name, collective.ranks, collective.root)
        needs = purpose(query.collective, self._ranks, query.root)
        if has != needs:
            raise ArgumentError(f"algorithm is a plan for {has}; allowed: one for {needs}")
        prove(plan)

    def _fitted(self, program: Program, query: Query) -> Program:
        """Adapt a correct plan to this call, or refuse it."""
        if program.flags > self.layout.flags:
            program = _with_fewer_channels(program)
        if query.averages and program.mixed_reductions:
            program = _for_averages(program)

        if program.plan.collective.counts is not None:
            cause = "it is proved only for the block sizes that it names"
        elif program.flags > self.layout.flags:
            cause = f"a rank waits on {program.flags} channels; the limit is {self.layout.flags}"
        else:
            return program
        raise PlanError(f"plan {program.plan.name} cannot run this call: {cause}")


def _require_rank_order(plan: Plan) -> None:
    from plait.algorithms.order import reduces_in_rank_order

    if not reduces_in_rank_order(plan):
        allowed = [name for name in ALGORITHMS[plan.collective.name] if name in IN_RANK_ORDER]
        raise ArgumentError(
            f"algorithm is {plan.name}, which does not reduce all ranks' floats in one step and "
            f"in rank order; allowed with PLAIT_DETERMINISTIC=strict: {', '.join(allowed)}, "
            "or a plan that does"
        )


def _checked_algorithm(algorithm: object, collective: str) -> str | Plan | None:
    if isinstance(algorithm, str):
        name = canonical_name(algorithm, collective)
        return None if name == "auto" else name
    if algorithm is None or isinstance(algorithm, Plan):
        return algorithm
    raise ArgumentError(f"algorithm is {algorithm!r}; allowed: a name, a plan or None")


@lru_cache(maxsize=256)
def _program(plan: Plan, rank: int) -> Program:
    return Program(plan, rank)


@lru_cache(maxsize=256)
def _staged_program(plan: Plan, rank: int, hosts: tuple[int, ...]) -> Program:
    if tuple(plan.hosts.tolist()) != hosts and only_writes_scratch(plan):
        # A plan that just passes messages holds on any hosts, and needs no detour.
        moved = replace(plan, hosts=np.array(hosts))
        if check_plan(moved):
            return _program(moved, rank)
    return _program(staged(plan, hosts), rank)


@lru_cache(maxsize=256)
def _with_fewer_channels(program: Program) -> Program:
    from plait.algorithms.timeline import running_order

    order = (turn.task for turn in running_order(program.plan))
    return Program(one_stream_per_rank(program.plan, order), program.rank)


@lru_cache(maxsize=256)
def _for_averages(program: Program) -> Program:
    """A task divides all its units or none."""
    return Program(unit_by_unit(program.plan, program.mixed_reductions), program.rank)

"""From a validated call to what the engine runs: select, prove, bind and sign."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from plait import _core
from plait._runtime import dtypes, signature
from plait._runtime.planning import shapes
from plait._runtime.planning.binder import Counts, Padding, bind, counts_by_peer, padding_for
from plait._runtime.planning.policy import AlgorithmPolicy
from plait._runtime.planning.program import Program
from plait._runtime.settings import Settings
from plait.algorithms.catalog import ALGORITHMS, IN_RANK_ORDER, PAIRWISE, canonical_name
from plait.algorithms.selection import DIRECT_BYTES, MESH_RANKS, Selector
from plait.algorithms.topology import Topology
from plait.check import check_plan, prove
from plait.errors import ArgumentError, PlanError
from plait.plan import Buffer, Plan
from plait.plan.collective import REDUCING, Layout
from plait.plan.lowering import (
    one_stream_per_rank,
    only_writes_scratch,
    remote_arrays,
    staged,
    unit_by_unit,
)

# Direct plans stage nothing. Rounds only bound the time between two looks at other work.
DIRECT_CHUNK_BYTES = 4 << 20


class CallSpec(NamedTuple):
    collective: str
    counts: Counts
    dtype: dtypes.DType | None
    op: str | None
    root: int | None
    algorithm: str | Plan | None
    in_place: bool = False
    shape: tuple[int, ...] = ()  # of this rank's input, or else of its output


class BoundCall(NamedTuple):
    native: _core.Call
    layout: Layout
    writes_input: bool
    peers: frozenset[int]  # those that this rank signals or waits for
    choice: str = ""  # the algorithm and the reason, for the log
    padding: Padding | None = None
    widens: bool = False  # it runs on float32 copies of float16 arrays


class Planner:
    """A communicator's maker of bound calls."""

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
        self._layout, self._chunk_bytes = layout, topology.chunk_bytes
        self.bound = lru_cache(maxsize=4096)(self._bind)

    def _bind(self, spec: CallSpec) -> BoundCall:
        item_bytes = 0 if spec.dtype is None else spec.dtype.itemsize
        plan, direct_plan, choice = self._choose(spec, spec.counts.largest * item_bytes)
        program = self._fitted(_staged_program(plan, self._rank, self.topology.hosts), spec)
        # A partial sum that is stored as float16 can overflow, where the average would not.
        widens = spec.op == "avg" and spec.dtype == np.float16 and program.stores_partial_sums
        dtype = np.dtype(np.float32) if widens else spec.dtype
        if widens:
            item_bytes, direct_plan = 4, None
        kernel = None
        if dtype is not None and spec.collective in REDUCING:
            kernel = dtypes.kernel_for(dtype, spec.op)
        half_bytes = self._layout.half_bytes
        direct, needs = None, set()
        if direct_plan is not None:
            needs = remote_arrays(direct_plan)
            if spec.collective in ("gather", "scatter"):
                # Else a rank with a private array could not start before the root's are known.
                needs = {Buffer.INPUT, Buffer.OUTPUT}
            direct_program = self._fitted(_program(direct_plan, self._rank), spec)
            direct = bind(direct_program, spec.counts, item_bytes, DIRECT_CHUNK_BYTES, half_bytes)

        fields = _fields(spec)
        compared = dict(fields)
        sent: list[int] = []
        expected: list[int] = []
        if program.is_pairwise:
            compared.pop("count", None)
            sent, expected = counts_by_peer(program, spec.counts)
        shape = shapes.compared(spec.collective, spec.shape, spec.counts.each)
        block_shapes = []
        if program.is_pairwise and spec.collective != "all_to_all":
            blocks = map(max, sent, expected)
            shape, block_shapes = (), [shapes.of_block(spec.shape, count) for count in blocks]
        if len(shown := shape or spec.shape) > 1:
            fields["shape"] = shapes.describe(shown)
        call = _core.Call(
            signature.digest(signature.encode(compared)),
            signature.encode(fields),
            bind(program, spec.counts, item_bytes, self._chunk_bytes, half_bytes),
            direct,
            (Buffer.INPUT in needs, Buffer.OUTPUT in needs),
            kernel,
            self._ranks if spec.op == "avg" else 1,
            sent,
            expected,
            shape,
            block_shapes,
        )
        layout, padding = plan.collective.layout, padding_for(program, spec.counts)
        return BoundCall(call, layout, program.writes_input, program.peers, choice, padding, widens)

    def _choose(self, spec: CallSpec, block_bytes: int) -> tuple[Plan, Plan | None, str]:
        """The plan for private arrays, perhaps one for when all ranks' are shared, and why."""
        collective, asked = spec.collective, spec.algorithm
        can_share = "direct" in ALGORITHMS[collective] and not self.topology.spans_hosts
        if collective in PAIRWISE:
            # A rank finds another's blocks by its own sizes. So all must be equal, and every pair
            # must have compared them before any data moves, as in the built-in plan.
            can_share &= spec.counts.are_equal and not isinstance(asked, Plan)
        strict = self._strict and collective in REDUCING and _rounds_off(spec.dtype)
        if isinstance(asked, Plan):
            self._check_purpose(asked, spec)
            if strict:
                _require_rank_order(asked)
            shares = can_share and remote_arrays(asked)
            return asked, asked if shares else None, f"plan {asked.name} (given by the call)"

        if asked == "direct":
            self.selector.plan(collective, asked, spec.root)  # the collective may have none
        name, reason = self._policy.staged(collective, asked, block_bytes, strict)
        plan = self.selector.plan(collective, name, spec.root)
        if strict and name not in IN_RANK_ORDER:
            _require_rank_order(plan)
        choice = f"{name} ({reason})"
        # The direct plan is a mesh, and has to be ready even if no array turns out to be shared.
        pays = 1 < self._ranks <= MESH_RANKS and block_bytes >= DIRECT_BYTES
        if can_share and self._policy.shares(collective, asked, pays):
            direct = self.selector.plan(collective, "direct", spec.root)
            if not (spec.in_place and direct.collective.layout == "separate"):
                return plan, direct, f"{choice}, or direct if all ranks' arrays are shared"
        return plan, None, choice

    def _check_purpose(self, plan: Plan, spec: CallSpec) -> None:
        def purpose(collective: str, ranks: int, root: int | None) -> str:
            return f"{collective} on {ranks} ranks" + ("" if root is None else f" with root {root}")

        collective = plan.collective
        has = purpose(collective.name, collective.ranks, collective.root)
        needs = purpose(spec.collective, self._ranks, spec.root)
        if has != needs:
            raise ArgumentError(f"algorithm is a plan for {has}; allowed: one for {needs}")
        prove(plan)

    def _fitted(self, program: Program, spec: CallSpec) -> Program:
        """Adapt a correct plan to this call, or refuse it."""
        if program.flags > self._layout.flags:
            program = _with_fewer_channels(program)
        if spec.op == "avg" and program.mixed_reductions:
            program = _for_averages(program)

        collective, counts = program.plan.collective, spec.counts
        if collective.counts is not None:
            cause = "it is proved only for the block sizes that it names"
        elif not isinstance(counts.each, int) and collective.lengths == "even":
            cause = "it is for equal blocks, and the counts are uneven"
        elif counts.received is not None and not program.is_pairwise:
            cause = "it passes blocks through ranks that do not know their sizes"
        elif counts.received not in (None, counts.each) and collective.layout == "aliased":
            cause = "it is proved only in place, where send_counts and recv_counts are equal"
        elif program.flags > self._layout.flags:
            cause = f"a rank waits on {program.flags} channels; the limit is {self._layout.flags}"
        else:
            return program
        raise PlanError(f"plan {program.plan.name} cannot run this call: {cause}")


def _rounds_off(dtype: dtypes.DType | None) -> bool:
    """Whether the order of a reduction can show in its bits."""
    return dtype is not None and dtype.kind not in "biu"


def _require_rank_order(plan: Plan) -> None:
    from plait.algorithms.order import reduces_in_rank_order

    if not reduces_in_rank_order(plan):
        allowed = [name for name in ALGORITHMS[plan.collective.name] if name in IN_RANK_ORDER]
        raise ArgumentError(
            f"algorithm is {plan.name}, which does not reduce all ranks' floats in one step and "
            f"in rank order; allowed with PLAIT_DETERMINISTIC=strict: {', '.join(allowed)}, "
            "or a plan that does"
        )


def checked_algorithm(algorithm: object, collective: str) -> str | Plan | None:
    if isinstance(algorithm, str):
        name = canonical_name(algorithm, collective)
        return None if name == "auto" else name
    if algorithm is None or isinstance(algorithm, Plan):
        return algorithm
    raise ArgumentError(f"algorithm is {algorithm!r}; allowed: a name, a plan or None")


def refusal(collective: str, reason: object) -> _core.Call:
    """A call that only takes a sequence number, so that the next one pairs with no earlier one."""
    description = signature.encode({"operation": collective, "refused": str(reason)})
    return _core.Call(signature.digest(description), description)


def _fields(spec: CallSpec) -> signature.Fields:
    algorithm, counts = spec.algorithm, spec.counts
    if isinstance(algorithm, Plan):
        algorithm = f"plan {algorithm.digest}"
    count = counts.each if isinstance(counts.each, int) else list(counts.each)
    values = {
        "operation": spec.collective,
        "root": spec.root,
        "dtype": None if spec.dtype is None else dtypes.label(spec.dtype),
        "count": None if spec.dtype is None or counts.received else count,
        "op": spec.op,
        "algorithm": algorithm or "auto",
    }
    return {name: str(value) for name, value in values.items() if value is not None}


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

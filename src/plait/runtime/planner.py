"""From a validated call to what the engine runs: select, prove, bind and sign."""

from functools import lru_cache
from typing import NamedTuple

from plait import _core
from plait.algorithms import ALGORITHMS, build_plan
from plait.algorithms.catalog import canonical_name
from plait.algorithms.selection import DIRECT_BYTES, select
from plait.algorithms.topology import Topology
from plait.check import prove
from plait.errors import ArgumentError, PlanError
from plait.plan import Buffer, Plan
from plait.plan.collective import REDUCING, Layout
from plait.plan.lowering import remote_arrays, staged
from plait.runtime import dtypes, signature
from plait.runtime.binder import Counts, bind, counts_by_peer
from plait.runtime.program import Program
from plait.runtime.settings import Settings

# Direct plans stage nothing. Rounds only bound the time between two looks at other work.
DIRECT_CHUNK_BYTES = 4 << 20


class CallSpec(NamedTuple):
    collective: str
    counts: Counts
    dtype: dtypes.DType | None
    op: str | None
    root: int | None
    algorithm: str | Plan | None


class BoundCall(NamedTuple):
    native: _core.Call
    layout: Layout
    writes_input: bool
    peers: frozenset[int]  # those that this rank signals or waits for


class Planner:
    def __init__(
        self,
        rank: int,
        topology: Topology,
        settings: Settings,
        layout: _core.Layout,
        table: str = "",
    ) -> None:
        self._rank, self._ranks, self._topology = rank, topology.ranks, topology
        self._preferred = dict(settings.algorithm)
        self._layout, self._chunk_bytes = layout, topology.chunk_bytes
        self.bound = lru_cache(maxsize=4096)(self._bind)

    def _bind(self, spec: CallSpec) -> BoundCall:
        item_bytes = 0 if spec.dtype is None else spec.dtype.itemsize
        kernel = None
        if spec.dtype is not None and spec.collective in REDUCING:
            kernel = dtypes.kernel_for(spec.dtype, spec.op)
        plan, direct_plan = self._choose(spec, spec.counts.largest * item_bytes)
        program = self._checked(_staged_program(plan, self._rank, self._topology.hosts), spec)
        half_bytes = self._layout.half_bytes
        direct, needs = None, set()
        if direct_plan is not None and not self._topology.spans_hosts:
            needs = remote_arrays(direct_plan)
            direct_program = self._checked(_program(direct_plan, self._rank), spec)
            direct = bind(direct_program, spec.counts, item_bytes, DIRECT_CHUNK_BYTES, half_bytes)

        fields = _fields(spec)
        compared = dict(fields)
        sent: list[int] = []
        expected: list[int] = []
        if program.is_pairwise:
            compared.pop("count", None)
            sent, expected = counts_by_peer(program, spec.counts)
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
        )
        return BoundCall(call, plan.collective.layout, program.writes_input, program.peers)

    def _choose(self, spec: CallSpec, block_bytes: int) -> tuple[Plan, Plan | None]:
        """The plan for private arrays, and perhaps one for when all ranks' arrays are shared."""
        if isinstance(spec.algorithm, Plan):
            self._check_purpose(spec.algorithm, spec)
            can_share = "direct" in ALGORITHMS[spec.collective] and bool(
                remote_arrays(spec.algorithm)
            )
            return spec.algorithm, spec.algorithm if can_share else None

        def build(name: str) -> Plan:
            hosts = None if name == "direct" else self._topology.hosts
            return build_plan(spec.collective, name, self._ranks, root=spec.root, hosts=hosts)

        asked = spec.algorithm or self._preferred.get(spec.collective)
        automatic = select(spec.collective, self._ranks, block_bytes)
        if asked == "direct":
            return build(automatic), build(asked)
        if asked:
            return build(asked), None
        pays = self._ranks > 1 and block_bytes >= DIRECT_BYTES
        can_share = pays and "direct" in ALGORITHMS[spec.collective]
        return build(automatic), build("direct") if can_share else None

    def _check_purpose(self, plan: Plan, spec: CallSpec) -> None:
        def purpose(collective: str, ranks: int, root: int | None) -> str:
            return f"{collective} on {ranks} ranks" + ("" if root is None else f" with root {root}")

        collective = plan.collective
        has = purpose(collective.name, collective.ranks, collective.root)
        needs = purpose(spec.collective, self._ranks, spec.root)
        if has != needs:
            raise ArgumentError(f"algorithm is a plan for {has}; allowed: one for {needs}")
        prove(plan)

    def _checked(self, program: Program, spec: CallSpec) -> Program:
        """Refuse a correct plan that cannot serve this call."""
        lengths, counts = program.plan.collective.lengths, spec.counts
        if lengths == "uniform":
            cause = "it takes all chunks to be equally long, which no count can promise"
        elif not isinstance(counts.each, int) and lengths == "even":
            cause = "it is for equal blocks, and the counts are uneven"
        elif counts.received is not None and not program.is_pairwise:
            cause = "it passes blocks through ranks that do not know their sizes"
        elif program.flags > self._layout.flags:
            cause = f"a rank waits on {program.flags} channels; the limit is {self._layout.flags}"
        elif spec.op == "avg" and not program.can_average:
            cause = "for op 'avg', a task must not complete some sums and leave others partial"
        elif not program.same_bits and spec.dtype is not None and spec.dtype.kind not in "biu":
            cause = f"its ranks reduce in different orders, so their {spec.dtype} bits would differ"
        else:
            return program
        raise PlanError(f"plan {program.plan.name} cannot run this call: {cause}")


def checked_algorithm(algorithm: object) -> str | Plan | None:
    if isinstance(algorithm, str):
        name = canonical_name(algorithm)
        return None if name == "auto" else name
    if algorithm is None or isinstance(algorithm, Plan):
        return algorithm
    raise ArgumentError(f"algorithm is {algorithm!r}; allowed: a name, a plan or None")


def refusal(collective: str, error: Exception) -> _core.Call:
    """A call that only takes a sequence number, so that the next one pairs with no earlier one."""
    description = signature.encode({"operation": collective, "refused": str(error)})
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
    return _program(staged(plan, hosts), rank)

"""Turns each block's ops into steps.

The kernel puts no barrier between ops. Where data ops and synchronising ops stand between the same
two nops, the latter therefore go to a lane of their own. So does the work of each port's proxy.
"""

from collections import defaultdict
from collections.abc import Iterator

from plait._formats.mscclpp.program import WAITS, Counter, Move, Op, ResolvedPlan
from plait._formats.mscclpp.sizes import Size, UnitRange
from plait._formats.mscclpp.steps import KernelLane, KernelStep
from plait.plan.finding import Finding
from plait.plan.limits import LimitError, raised

MAX_STEPS = 1 << 20
RANGES_PER_STEP = 8


def step_count(program: ResolvedPlan, size: Size) -> int:
    """An estimate, to refuse a plan by before it takes any memory."""

    def weight(op: Op) -> int:
        ranges = sum(len(move.sources) + len(move.destinations) for move in op.moves)
        return max(1, len(op.moves) + len(op.counters)) + ranges // RANGES_PER_STEP

    return sum(weight(op) * (size.rounds(op.loop) if op.loop else 1) for op in program.ops())


class Kernel:
    """The lanes of all ranks. With `in_order`, each block is a single lane."""

    def __init__(self, program: ResolvedPlan, size: Size, in_order: bool = False) -> None:
        if (count := step_count(program, size)) > raised(MAX_STEPS):
            raise LimitError(
                f"the plan takes {count} steps {size.condition or 'in all'}; "
                f"the limit is {raised(MAX_STEPS)}"
            )
        self.size, self._in_order = size, in_order
        self.lanes: list[KernelLane] = []
        self.steps: list[KernelStep] = []  # a block's are in the order of its ops
        self.findings: list[Finding] = []
        self.packet_reads: list[tuple[KernelStep, UnitRange]] = []
        # Per port: the step that asks the proxy, and the proxy's first and last step for it.
        self.requests: dict[Counter, list[tuple[KernelStep, KernelStep, KernelStep]]] = defaultdict(
            list
        )
        # The first threads also do their share of a packet op, so a split block can hide a hang.
        self.splits_packet_ops = False
        self._barriers: dict[tuple[int, int, int], list[KernelStep]] = defaultdict(list)
        for (rank, block), ops in program.blocks.items():
            self._add_block(rank, block, ops)
        for (rank, barrier, _), arrivals in self._barriers.items():
            self._connect_barrier(f"barrier {barrier} of rank {rank}", arrivals)

    def _add_block(self, rank: int, block: int, ops: tuple[Op, ...]) -> None:
        self._main = self._lane(rank, block, f"block {block}")
        self._side: KernelLane | None = None
        self._proxies: dict[Counter, KernelLane] = {}
        self._unjoined: KernelStep | None = None
        visits: dict[int, int] = defaultdict(int)
        stretch: list[tuple[Op, int]] = []
        for op, turn in self._in_time(ops):
            if not op.gathers_threads:
                stretch.append((op, turn))
                continue
            self._add_stretch(stretch)
            stretch = [(op, turn)] if op.moves else []
            arrival = self._step(self._main, op)
            if self._unjoined:
                arrival.follow(self._unjoined, f"the first threads of block {block}")
                self._unjoined = None
            for part in dict.fromkeys(move.sources[0] for move in op.moves):
                self.packet_reads.append((arrival, self.size.piece(op, part, 0)))
            if op.name == "barrier" and (barrier := op.written.barrier_id) is not None:
                visits[barrier] += 1
                self._barriers[rank, barrier, visits[barrier]].append(arrival)
                self._step(self._main, op)
        self._add_stretch(stretch)

    def _in_time(self, ops: tuple[Op, ...]) -> Iterator[tuple[Op, int]]:
        for op in ops:
            if op.name != "pipeline":
                yield op, 0
            elif op.body and (loop := op.body[0].loop):
                for turn in range(self.size.rounds(loop)):
                    yield from ((inner, turn) for inner in op.body)

    def _add_stretch(self, stretch: list[tuple[Op, int]]) -> None:
        main = first_threads = self._main
        if not self._in_order and len({op.uses_all_threads for op, _ in stretch}) == 2:
            self.splits_packet_ops |= any(op.uses_packets for op, _ in stretch)
            name = f"block {main.block}, first threads"
            first_threads = self._side = self._side or self._lane(main.rank, main.block, name)
            opener = self._step(
                first_threads, next(o for o, _ in stretch if not o.uses_all_threads)
            )
            if main.steps:
                opener.follow(main.steps[-1], f"the nop of block {main.block}")
        for op, turn in stretch:
            if op.uses_all_threads:
                for move in op.moves:
                    step = self._move(main, op, move, turn)
                    self.packet_reads += [(step, part) for part in step.sources if part.is_packets]
            else:
                self._synchronise(first_threads, op, turn)
        if first_threads is not main:
            self._unjoined = first_threads.steps[-1]

    def _synchronise(self, lane: KernelLane, op: Op, turn: int) -> None:
        for move in op.moves:
            assert move.port
            self._request(lane, op, move.port, move, turn)
        for counter in op.counters:
            if counter.kind == "port" and op.name not in WAITS:
                self._request(lane, op, counter, None, turn)
            else:
                step = self._step(lane, op)
                step.counter, step.is_wait = counter, op.name in WAITS

    def _request(
        self, lane: KernelLane, op: Op, port: Counter, move: Move | None, turn: int
    ) -> None:
        if port not in self._proxies:
            name = f"block {lane.block}, proxy to rank {port.receiver}"
            self._proxies[port] = self._lane(lane.rank, lane.block, name, port)
        proxy, asking = self._proxies[port], self._step(lane, op)
        first = self._move(proxy, op, move, turn) if move else self._step(proxy, op)
        first.follow(asking, f"the queue of {port}")
        if op.name in ("signal", "rlxsignal", "pws", "pwsf"):
            self._step(proxy, op).counter = port
        self.requests[port].append((asking, first, proxy.steps[-1]))
        if op.name in ("flush", "pwsf"):
            self._step(lane, op).follow(proxy.steps[-1], f"the flush of {port}")

    def _move(self, lane: KernelLane, op: Op, move: Move, turn: int) -> KernelStep:
        step, destinations = self._step(lane, op), move.destinations
        if op.name == "gstorepkt" and len(destinations) > 1:
            # A packet that is stored over itself changes nothing that a reader could see.
            destinations = tuple(part for part in destinations if part != move.sources[0])
        sources = tuple(self.size.piece(op, part, turn) for part in move.sources)
        if sources[0].length:
            step.sources = sources
            step.destinations = tuple(self.size.piece(op, part, turn) for part in destinations)
        return step

    def _connect_barrier(self, name: str, arrivals: list[KernelStep]) -> None:
        """The first block hears from all the others, and then lets them go."""
        hub, *departures = (step.lane.steps[step.position + 1] for step in arrivals)
        for arrival, departure in zip(arrivals[1:], departures, strict=True):
            hub.follow(arrival, name)
            departure.follow(hub, name)
        for step in arrivals:
            if (expected := step.op.written.num_threadblocks) != len(arrivals):
                message = (
                    f"{step.op.place} expects {expected} blocks at {name}, "
                    f"but the number that come is {len(arrivals)}"
                )
                self.findings.append(Finding("unmatched", message, (step.op.origin,)))
                break

    def _lane(self, rank: int, block: int, name: str, port: Counter | None = None) -> KernelLane:
        self.lanes.append(KernelLane(len(self.lanes), rank, block, name, port))
        return self.lanes[-1]

    def _step(self, lane: KernelLane, op: Op) -> KernelStep:
        step = KernelStep(lane, len(lane.steps), op)
        lane.steps.append(step)
        self.steps.append(step)
        return step

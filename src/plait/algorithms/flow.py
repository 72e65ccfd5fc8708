"""Turns routes into the tasks of a plan, for any collective."""

from collections import defaultdict
from collections.abc import Iterable

from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Routes, Step, mirrored, paths_from
from plait.plan import Buffer, Plan, Slice
from plait.plan.collective import REDUCING

# `plan_along` serves these collectives, and the rooted ones.
UNROOTED = ("all_reduce", "all_gather", "reduce_scatter")


def plan_along(request: PlanRequest, routes: Routes) -> Plan:
    flow = Flow(request, len(routes.owners))
    if request.collective in REDUCING:
        flow.accumulate(routes.inward)
    if request.collective in ("broadcast", "scatter"):
        flow.spread(paths_from(request.root or 0, routes))
    if request.collective in ("reduce", "gather"):
        flow.spread(mirrored(paths_from(request.root or 0, routes)))
    if request.collective in ("all_reduce", "all_gather", "broadcast"):
        flow.spread(routes.outward)
    return flow.finish()


def barrier_along(request: PlanRequest, steps: list[Step]) -> Plan:
    flow = Flow(request, 1)
    for step in steps:
        pairs = [(sender, receiver) for sender, receiver, _ in step]
        flow.signal(pairs)
        flow.wait(pairs)
    return flow.finish()


class Flow:
    """A plan under construction, with a record of what each rank holds of each unit.

    A rank holds *terms*: slices, keyed by the rank they came from. They are reduced only when the
    unit moves on or is stored, so that reducing, keeping and forwarding are one pass.
    """

    def __init__(self, request: PlanRequest, units: int) -> None:
        self._plan = request.builder(chunks=1 if request.has_block_per_rank else units)
        self._ranks, self._nodes = self._plan.ranks, request.nodes
        self._terms = [
            {unit: {rank.rank: part} for unit, part in _by_unit(rank.input, units).items()}
            for rank in self._ranks
        ]
        self._unwritten = [_by_unit(rank.output, units) for rank in self._ranks]

    def accumulate(self, steps: list[Step]) -> None:
        """Senders give up their units, and receivers add them to their own."""
        for step in steps:
            arrivals = []
            for (sender, receiver), units in _by_pair(step).items():
                for unit in units:
                    sources = _in_rank_order(self._terms[sender].pop(unit))
                    slot = self._ranks[receiver].scratch(sources[0])
                    self._ranks[sender].reduce(sources, slot)
                    arrivals.append((receiver, unit, sender, slot))
                self.signal([(sender, receiver)])
            self.wait(_by_pair(step))
            for receiver, unit, sender, slot in arrivals:
                self._terms[receiver].setdefault(unit, {})[sender] = slot

    def swap(self, partners: dict[int, int], unit: int) -> None:
        """Partners add each other's unit to their own, and end with the same bits."""
        sums, messages = {}, {}
        for rank, partner in partners.items():
            stream, sources = self._ranks[rank], _in_rank_order(self._terms[rank][unit])
            kept = stream.scratch(sources[0]) if len(sources) > 1 else None
            messages[rank] = stream.send(*sources, to=self._ranks[partner], keep=kept)
            sums[rank] = kept or sources[0]
        for rank, partner in partners.items():
            arrival = self._ranks[rank].receive(messages[partner])
            self._terms[rank][unit] = {rank: sums[rank], partner: arrival}

    def spread(self, steps: list[Step]) -> None:
        """Senders pass finished units on to the receivers that lack them."""
        for step in steps:
            needed = _by_pair(
                (sender, receiver, [unit for unit in units if unit not in self._terms[receiver]])
                for sender, receiver, units in step
            )
            receivers = defaultdict(list)
            for (sender, receiver), units in needed.items():
                for unit in units:
                    receivers[sender, unit].append(receiver)
            for (sender, receiver), units in needed.items():
                for unit in units:
                    if (sender, unit) in receivers:
                        self._pass_on(sender, unit, receivers.pop((sender, unit)))
                self.signal([(sender, receiver)])
            # Storing what arrived in the step before fills the time until the next arrival.
            self._store({receiver for _, receiver in needed}, needed)
            self.wait(needed)

    def signal(self, pairs: Iterable[tuple[int, int]]) -> None:
        for sender, receiver in pairs:
            self._ranks[sender].signal(self._ranks[receiver])

    def wait(self, pairs: Iterable[tuple[int, int]]) -> None:
        for sender, receiver in pairs:
            self._ranks[receiver].wait(self._ranks[sender])

    def finish(self) -> Plan:
        self._store(range(len(self._ranks)), {})
        return self._plan.build()

    def _pass_on(self, sender: int, unit: int, receivers: list[int]) -> None:
        sources = _in_rank_order(self._terms[sender][unit])
        # The receivers on one node read one slot, which may be the one that the unit came in.
        slots = {}
        if len(sources) == 1 and sources[0].buffer == Buffer.SCRATCH:
            slots[self._nodes[sources[0].rank]] = sources[0]
        destinations = []
        for receiver in receivers:
            node = self._nodes[receiver]
            is_local = self._ranks[receiver].host == self._ranks[sender].host
            if not (is_local and node in slots):
                slots[node] = self._ranks[receiver].scratch(sources[0])
                destinations.append(slots[node])
            self._terms[receiver][unit] = {sender: slots[node]}
        if destinations:
            self._write(sender, unit, destinations)

    def _store(self, ranks: Iterable[int], under_way: dict[tuple[int, int], list[int]]) -> None:
        awaited = {(rank, unit) for (_, rank), units in under_way.items() for unit in units}
        for rank in sorted(ranks):
            for unit in sorted(self._unwritten[rank].keys() & self._terms[rank].keys()):
                if (rank, unit) not in awaited:
                    self._write(rank, unit, [])

    def _write(self, rank: int, unit: int, slots: list[Slice]) -> None:
        """Write a finished unit to the slots, and to the rank's output if that still lacks it."""
        sources = _in_rank_order(self._terms[rank][unit])
        kept = [self._unwritten[rank].pop(unit)] if unit in self._unwritten[rank] else []
        self._ranks[rank].reduce(sources, *kept, *slots)
        if kept and len(sources) > 1:
            self._terms[rank][unit] = {rank: kept[0]}


def _by_unit(buffer: Slice, units: int) -> dict[int, Slice]:
    """A buffer holds all units, or only its rank's own, or none."""
    if buffer.length == units:
        return {unit: Slice(buffer.rank, buffer.buffer, unit, 1) for unit in range(units)}
    return {buffer.rank: buffer} if buffer.length else {}


def _by_pair(step: Iterable[tuple[int, int, Iterable[int]]]) -> dict[tuple[int, int], list[int]]:
    """One message for each pair that has anything to move."""
    messages = defaultdict(list)
    for sender, receiver, units in step:
        for unit in units:
            messages[sender, receiver].append(unit)
    return messages


def _in_rank_order(terms: dict[int, Slice]) -> list[Slice]:
    return [terms[rank] for rank in sorted(terms)]

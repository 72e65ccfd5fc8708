"""Turns routes into the tasks of a plan, for any collective."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from plait.algorithms.request import PlanRequest
from plait.algorithms.routes import Routes, Step, mirrored, paths_from
from plait.algorithms.terms import Terms
from plait.plan import Buffer, Plan
from plait.plan.bulk import Operands
from plait.plan.collective import REDUCING
from plait.plan.grouping import by_first_appearance, distinct
from plait.plan.model import Column

NOWHERE = -1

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
    plan = request.bulk_builder()
    for step in steps:
        senders, receivers = _ends(step)
        plan.signal(senders, receivers)
        plan.wait(senders, receivers)
    return plan.build()


class Shipment(NamedTuple):
    """The units that move in one step. Those of one pair of ranks are one *message*."""

    senders: Column  # per unit, message after message
    receivers: Column
    units: Column
    messages: Column
    pairs: tuple[Column, Column]  # per message, its sender and its receiver


class Flow:
    """A plan under construction, with a record of what each rank holds of each unit.

    A rank's terms are reduced only when the unit moves on or is stored, so that reducing, keeping
    and forwarding are one pass. A step may move ranks² units, so all its work is done on columns.
    A unit's number is also its symbolic length.
    """

    def __init__(self, request: PlanRequest, units: int) -> None:
        self._plan = request.bulk_builder(chunks=1 if request.has_block_per_rank else units)
        self._ranks, self._units = request.ranks, units
        self._nodes = np.array(request.nodes)
        inputs, self._unwritten = self._by_cell(Buffer.INPUT), self._by_cell(Buffer.OUTPUT)
        held = (inputs != NOWHERE).nonzero()[0]
        self._terms = Terms(self._ranks, units)
        self._terms.replace(held, held // units, inputs[held])
        self._arrivals = [held]  # the cells that may have something to store

    def accumulate(self, steps: list[Step]) -> None:
        """Senders give up their units, and receivers add them to their own."""
        plan, terms = self._plan, self._terms
        for step in filter(None, steps):
            senders, receivers, units, messages, pairs = self._shipment(step, only_lacking=False)
            given, taken = self._cells(senders, units), self._cells(receivers, units)
            slots, turns = plan.scratch(receivers, units), plan.turns(len(pairs[0]))
            plan.move(senders, terms.of(given), Operands.one_each(slots), turns=turns[messages])
            plan.signal(*pairs, turns)
            plan.wait(*pairs)
            terms.drop(given)
            terms.add(taken, senders, slots)
            self._arrivals.append(taken)

    def swap(self, partners: dict[int, int], unit: int) -> None:
        """Partners add each other's unit to their own, and end with the same bits."""
        plan, terms = self._plan, self._terms
        ranks, others = np.array(list(partners)), np.array(list(partners.values()))
        cells = self._cells(ranks, unit)
        # Each takes a slot for its sum, unless that is one term, and then one on its partner.
        owners = np.stack((ranks, others), axis=1)
        is_needed = np.ones(owners.shape, bool)
        is_needed[:, 0] = terms.counts[cells] > 1
        slots = np.stack((terms.first_of(cells),) * 2, axis=1)
        slots[is_needed] = plan.scratch(owners[is_needed], np.full(is_needed.sum(), unit))
        plan.move(ranks, terms.of(cells), Operands(is_needed.nonzero()[0], slots[is_needed]))
        plan.signal(ranks, others)
        plan.wait(others, ranks)
        terms.replace(cells, ranks, slots[:, 0])
        terms.add(self._cells(others, unit), ranks, slots[:, 1])

    def spread(self, steps: list[Step]) -> None:
        """Senders pass finished units on to the receivers that lack them."""
        for step in filter(None, steps):
            shipment = self._shipment(step, only_lacking=True)
            if not len(shipment.units):
                continue
            turns = self._plan.turns(len(shipment.pairs[0]))
            slots = self._pass_on(shipment, turns[shipment.messages])
            self._plan.signal(*shipment.pairs, turns)
            # Storing what arrived in the step before fills the time until the next arrival.
            self._store(shipment.pairs[1])
            self._plan.wait(*shipment.pairs)
            taken = self._cells(shipment.receivers, shipment.units)
            self._terms.replace(taken, shipment.senders, slots)
            self._arrivals.append(taken)

    def finish(self) -> Plan:
        self._store(np.arange(self._ranks))
        return self._plan.build()

    def _pass_on(self, shipment: Shipment, turns: Column) -> Column:
        """One task takes a unit to all its receivers. Gives the slot in which each finds it."""
        plan, nodes = self._plan, self._nodes
        senders, receivers, units, *_ = shipment
        cells = self._cells(senders, units)
        tasks, firsts = by_first_appearance(cells)
        # The receivers on one node read one slot, which may be the one that the unit came in.
        slots = self._terms.first_of(cells)
        holders, buffers, _ = plan.decoded(slots)
        is_local = plan.hosts[receivers] == plan.hosts[senders]
        is_in_a_slot = (self._terms.counts[cells] == 1) & (buffers == Buffer.SCRATCH.value)
        lacking = (~(is_local & is_in_a_slot & (nodes[holders] == nodes[receivers]))).nonzero()[0]
        lacking = lacking[tasks[lacking].argsort(kind="stable")]
        readers = np.where(is_local, tasks * (nodes.max() + 1) + nodes[receivers], -1)[lacking]
        numbers, leaders = by_first_appearance(np.where(readers < 0, -1 - lacking, readers))
        leaders = lacking[leaders]
        new_slots = plan.scratch(receivers[leaders], units[leaders])
        slots[lacking] = new_slots[numbers]
        writers, written = by_first_appearance(tasks[leaders])
        firsts = firsts[tasks[leaders[written]]]
        self._write(cells[firsts], Operands(writers, new_slots), turns=turns[firsts])
        return slots

    def _store(self, ranks: Column) -> None:
        """Write all that these ranks hold and that their outputs lack."""
        cells = np.concatenate(self._arrivals)
        cells = cells[(self._unwritten[cells] != NOWHERE) & (self._terms.counts[cells] > 0)]
        is_due = np.bincount(ranks, minlength=self._ranks)[cells // self._units] > 0
        self._arrivals = [cells[~is_due]]
        self._write(distinct(cells[is_due]))

    def _write(self, cells: Column, *slots: Operands, turns: Column | None = None) -> None:
        """Write finished units to the slots, and to the outputs that still lack them."""
        if not len(cells):
            return
        ranks, outputs = cells // self._units, self._unwritten[cells]
        kept = (outputs != NOWHERE).nonzero()[0]
        sources = self._terms.of(cells)
        self._plan.move(ranks, sources, Operands(kept, outputs[kept]), *slots, turns=turns)
        self._unwritten[cells] = NOWHERE
        summed = kept[self._terms.counts[cells[kept]] > 1]
        self._terms.replace(cells[summed], ranks[summed], outputs[summed])

    def _shipment(self, step: Step, only_lacking: bool) -> Shipment:
        counts = [len(transfer.units) for transfer in step]
        senders, receivers = _ends(step).repeat(counts, axis=1)
        units = np.fromiter(chain.from_iterable(each.units for each in step), np.int64)
        if only_lacking:
            lacking = self._terms.counts[self._cells(receivers, units)] == 0
            senders, receivers, units = senders[lacking], receivers[lacking], units[lacking]
        messages, firsts = by_first_appearance(senders * self._ranks + receivers)
        order, pairs = messages.argsort(kind="stable"), (senders[firsts], receivers[firsts])
        return Shipment(senders[order], receivers[order], units[order], messages[order], pairs)

    def _cells(self, ranks: Column, units: Column | int) -> Column:
        return ranks * self._units + units

    def _by_cell(self, buffer: Buffer) -> Column:
        """A buffer holds all units, or only its rank's own, or none."""
        plan, ranks, units = self._plan, np.arange(self._ranks)[:, None], np.arange(self._units)
        sizes = np.array([[plan.collective.size(rank, buffer)] for rank in range(self._ranks)])
        has_all = sizes == self._units
        is_held = has_all | ((sizes > 0) & (ranks == units))
        return np.where(is_held, plan.locations(ranks, buffer, units * has_all), NOWHERE).ravel()


def _ends(step: Step) -> Column:
    """A row of the senders, and one of the receivers."""
    return np.array([[each.sender for each in step], [each.receiver for each in step]], np.int64)

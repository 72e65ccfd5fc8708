"""Works out how much each rank of an alltoallv sends to each other, which no file states."""

from dataclasses import replace

import numpy as np

from plait._formats.schedule import Schedule
from plait.check.provenance import provenance
from plait.check.walk import buffer_sizes
from plait.plan import Buffer, Collective, Plan
from plait.plan.model import Column


def with_pair_counts(schedule: Schedule) -> Schedule:
    """The counts are taken from the result. The prover then checks where every chunk lies."""
    plan = schedule.cases[0].plan
    sizes = buffer_sizes(plan)
    counts = _arrivals(plan, sizes)
    unsent, unfilled = (sizes[:, side] - counts.sum(axis=1 - side) for side in (0, 1))
    senders, receivers = np.flatnonzero(unsent), np.flatnonzero(unfilled)
    warnings = schedule.warnings
    if len(senders) == len(receivers) == 1 and unsent.sum() == unfilled.sum() > 0:
        counts[senders[0], receivers[0]] += unsent.sum()  # The sizes tell whose block is short.
    elif len(senders) or len(receivers):
        rank = min((*senders, *receivers))
        warnings += (
            f"the blocks that arrive do not add up to the sizes of the buffers of rank {rank}; "
            "a block that is lost or cut short at their end cannot be seen, so compare the "
            "counts with the call's",
        )

    first = schedule.cases[0]._replace(plan=_bound(plan, counts))
    # Another case may cut the chunks more finely.
    others = (
        case._replace(plan=_bound(case.plan, counts * _units(case.plan) // _units(plan)))
        for case in schedule.cases[1:]
    )
    cases = (first, *others)
    note = (
        "the file states no counts, so they are taken from the result: a block has "
        f"{counts.min()} to {plan.terms.amount(counts.item(counts.argmax()))}"
    )
    notes = (*schedule.notes, note)
    return replace(schedule, cases=cases, warnings=warnings, notes=notes, lacks_counts=False)


def _units(plan: Plan) -> int:
    return sum(plan.collective.counts or ()) or 1


def _bound(plan: Plan, counts: Column) -> Plan:
    layout = plan.collective.layout
    collective = Collective("all_to_all", plan.ranks, lengths="uniform", layout=layout)
    if counts.min() == counts.max() > 0:
        return replace(plan, collective=replace(collective, chunks=counts.item(0)))
    return replace(plan, collective=replace(collective, counts=tuple(counts.ravel().tolist())))


def _arrivals(plan: Plan, sizes: Column) -> Column:
    """By sender and receiver, the units that end up in the receiver's output."""
    in_place = plan.collective.layout == "aliased"
    if in_place:  # Provenance takes input and output to lie apart.
        buffer = np.where(plan.slices.buffer == Buffer.OUTPUT, Buffer.INPUT, plan.slices.buffer)
        arrays = (*sizes[:, : Buffer.SCRATCH].max(axis=1).tolist(), *[0] * plan.ranks)
        plan = replace(
            plan,
            collective=replace(plan.collective, counts=arrays),
            slices=replace(plan.slices, buffer=buffer),
        )
    found = provenance(plan)
    pieces = found.inputs if in_place else found.outputs
    pieces = pieces.where(pieces.source >= 0)
    counts = np.zeros((plan.ranks, plan.ranks), np.int64)
    np.add.at(counts, (pieces.source, pieces.rank), pieces.length)
    if in_place:  # A rank's own block need not move, so it is what the others leave.
        np.fill_diagonal(counts, 0)
        left = np.minimum(*(sizes[:, side] - counts.sum(axis=1 - side) for side in (0, 1)))
        np.fill_diagonal(counts, np.maximum(left, 0))
    return counts

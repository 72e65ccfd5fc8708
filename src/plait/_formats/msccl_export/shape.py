"""A plan's collective in the terms of the XML, or the reason why it has none."""

from math import gcd
from typing import NamedTuple

import numpy as np

from plait._formats.msccl.model import MAX_COUNT
from plait._formats.msccl.parsing import MAX_CHUNKS, MAX_TAGS
from plait._formats.schedule import MAX_RANKS
from plait._util.text import listed
from plait.errors import PlanError
from plait.plan import Buffer, Collective, Plan
from plait.plan.collective import CUSTOM, GATHERING, JOINING, MAX_UNITS, SCATTERING, SPLITTING
from plait.plan.limits import raised
from plait.plan.model import Column

SPELLINGS = {
    "all_reduce": "allreduce",
    "all_gather": "allgather",
    "reduce_scatter": "reducescatter",
    "all_to_all": "alltoall",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    CUSTOM: "custom",
}


class Shape(NamedTuple):
    """The buffers of the file. Sizes and positions are in its chunks."""

    collective: Collective
    units: int  # of the plan, in one chunk
    chunks: int  # in the larger of input and output
    starts: Column  # of the plan's slices

    @property
    def in_place(self) -> bool:
        return self.collective.layout != "separate"

    @property
    def out_of_place(self) -> bool:
        return self.collective.layout != "aliased"

    def declared(self, buffer: Buffer) -> int:
        """Every rank declares both arrays, even if only the root uses one."""
        is_share = self.collective.name in (GATHERING if buffer == Buffer.INPUT else SCATTERING)
        return self.chunks // self.collective.ranks if is_share else self.chunks

    def used(self, rank: int, buffer: Buffer) -> int:
        return self.collective.size(rank, buffer) // self.units

    def input_start(self, rank: int) -> int:
        """Where the input begins in place, counted from the start of the output."""
        alias = self.collective.alias(rank)
        return (alias.input_start - alias.output_start) // self.units if alias else 0


def shape_of(plan: Plan) -> Shape:
    collective = plan.collective
    if collective.name not in SPELLINGS:
        raise PlanError(f"MSCCL XML has no {collective.name}; it has {', '.join(SPELLINGS)}")
    if plan.ranks > MAX_RANKS:
        raise PlanError(f"it has {plan.ranks} ranks, and an XML file may have {MAX_RANKS}")
    counts = sorted(set(collective.counts or [collective.chunks]))
    if len(counts) > 1 and collective.name != CUSTOM:
        raise PlanError(
            f"its blocks have {listed(list(map(str, counts)))} {plan.terms.unit}s, "
            "and in MSCCL XML all blocks are equally long"
        )
    if not counts[-1]:
        raise PlanError("its blocks are empty, and MSCCL XML needs at least one chunk")

    # A plan that counts in bytes would otherwise get a chunk for each.
    starts, lengths = _packed_starts(plan), plan.slices.length
    units = gcd(*counts, int(np.gcd.reduce(starts)), int(np.gcd.reduce(lengths)))
    chunks = counts[-1] // units * (plan.ranks if collective.name in JOINING | SPLITTING else 1)
    if chunks > raised(MAX_CHUNKS):
        raise PlanError(
            f"its ranges need {chunks} equal chunks, and an XML file may have {raised(MAX_CHUNKS)}"
        )
    if (lengths // units).sum(dtype=float) > MAX_COUNT * raised(MAX_TAGS):
        raise PlanError(
            f"a step moves at most {MAX_COUNT} chunks, so it would need more than the "
            f"{raised(MAX_TAGS)} tags that an XML file may have"
        )
    return Shape(collective, units, chunks, starts // units)


def _packed_starts(plan: Plan) -> Column:
    """With no gaps between the used parts of scratch, which would only call for smaller chunks."""
    slices = plan.slices
    starts = np.where(slices.length > 0, slices.start, 0)
    rows = np.flatnonzero((slices.buffer == Buffer.SCRATCH) & (slices.length > 0))
    places = slices.rank[rows] * MAX_UNITS + starts[rows]  # one row of all ranks' scratch
    order = np.argsort(places)
    rows, places = rows[order], places[order]
    covered = np.maximum.accumulate(places + slices.length[rows])
    gaps = np.maximum(places - np.concatenate(([0], covered))[:-1], 0)
    starts[rows] = places - np.cumsum(gaps)
    return starts

"""One rank's share of a proved plan, as numbers that can pass between processes."""

import json
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from plait.plan import Collective
from plait.plan.model import Column


class ProgramStep(NamedTuple):
    """A row of `Share.steps`: a task on one unit. See csrc/core/collective/program.hpp."""

    kind: int
    first_operand: int
    sources: int
    destinations: int
    block: int
    chunk: int
    completes: int
    peer: int
    flag: int
    counter: int
    initial: int


class Traits(NamedTuple):
    """What holds for the plan as a whole."""

    name: str
    digest: str  # of the plan that was proved
    slots: int  # the most that any rank has
    remote_arrays: list[int]  # which of input and output some rank reaches on another
    writes_input: bool
    stores_partial_sums: bool
    has_mixed_reductions: bool  # some task may complete the sums of only some of its units
    ranks_only_trade: bool
    is_pairwise: bool


class Share(NamedTuple):
    """All that one rank needs to run its part of a plan."""

    rank: int
    collective: Collective
    traits: Traits
    steps: Column  # rows of ProgramStep, stream after stream
    stream_ends: Column
    operands: Column  # rows of a rank, a buffer, and a slot or else the number of a place
    # Rows of a buffer and a position: a block of an input or output, or a unit in a uniform plan.
    places: Column
    blocks: Column  # per number that the steps use, the collective's block

    def to_bytes(self) -> bytes:
        """A line of JSON, and then each table in the narrowest integers that hold it."""
        tables = [
            table.astype(np.min_scalar_type(table.max(initial=0)))
            for table in (self.steps, self.stream_ends, self.operands, self.places, self.blocks)
        ]
        forms = [(table.itemsize, table.shape) for table in tables]
        head = json.dumps([self.rank, astuple(self.collective), self.traits, forms])
        return b"".join([head.encode(), b"\n", *(table.tobytes() for table in tables)])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Share":
        start = data.index(b"\n") + 1
        rank, collective, traits, forms = json.loads(data[:start])
        tables = []
        for item_bytes, shape in forms:
            table = np.ndarray(shape, f"u{item_bytes}", data, start)
            tables.append(table.astype(np.int64))
            start += table.nbytes
        return cls(rank, Collective(*collective), Traits(*traits), *tables)

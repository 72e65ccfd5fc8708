"""Gives a plan its real collective, which may lack some of the buffers that the file uses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plait.plan import Buffer, Collective, Plan, Slice
from plait.plan.model import Terms


class MovedBuffer(NamedTuple):
    """One of the file's buffers, and where the plan keeps it."""

    buffer: Buffer
    to: Buffer
    start: int


def rebound(plan: Plan, collective: Collective, in_place: bool, spares_outputs: bool) -> Plan:
    """A buffer that the collective lacks becomes scratch, so it can serve as working space.

    That goes for outputs only with `spares_outputs`; otherwise their use is out of bounds. With
    `in_place`, what the file calls the input of a rank without one is that rank's output.
    """
    moves: dict[int, list[MovedBuffer]] = {}
    scratch_sizes = plan.scratch_sizes.copy()
    buffers = np.tile(np.array(Buffer), (plan.ranks, 1))
    shifts = np.zeros_like(buffers)
    for rank in range(plan.ranks):
        for buffer in (Buffer.INPUT, Buffer.OUTPUT):
            is_lacking, is_input = not collective.blocks_in(rank, buffer), buffer == Buffer.INPUT
            if in_place and is_input and is_lacking:
                move = MovedBuffer(buffer, Buffer.OUTPUT, 0)
            elif is_lacking if is_input else in_place or (is_lacking and spares_outputs):
                if not plan.size(rank, buffer):
                    continue
                move = MovedBuffer(buffer, Buffer.SCRATCH, scratch_sizes.item(rank))
                scratch_sizes[rank] += plan.size(rank, buffer)
            else:
                continue
            moves.setdefault(rank, []).append(move)
            buffers[rank, buffer], shifts[rank, buffer] = move.to, move.start
    if not moves:
        return replace(plan, collective=collective)
    slices = plan.slices
    place = (slices.rank, slices.buffer)
    return replace(
        plan,
        collective=collective,
        scratch_sizes=scratch_sizes,
        slices=replace(slices, buffer=buffers[place], start=slices.start + shifts[place]),
        terms=MovedTerms(plan.terms, moves),
    )


class MovedTerms(Terms):
    """The file's own terms, with moved ranges named as they were before the move."""

    def __init__(self, terms: Terms, moves: dict[int, list[MovedBuffer]]) -> None:
        self.terms, self.moves, self.unit = terms, moves, terms.unit

    def range(self, part: Slice) -> str:
        for move in reversed(self.moves.get(part.rank, ())):
            if part.buffer == move.to and part.start >= move.start:
                part = Slice(part.rank, move.buffer, part.start - move.start, part.length)
                break
        return self.terms.range(part)

    def task(self, plan: Plan, row: int) -> str:
        return self.terms.task(plan, row)

    def location(self, plan: Plan, row: int) -> str:
        return self.terms.location(plan, row)

    def stream(self, index: int) -> str:
        return self.terms.stream(index)

    def channel(self, index: int) -> str:
        return self.terms.channel(index)

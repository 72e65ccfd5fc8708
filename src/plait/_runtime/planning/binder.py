"""Binds a program's symbolic lengths to the sizes of one call."""

from functools import cache
from itertools import accumulate
from math import gcd
from typing import NamedTuple

from plait import _core
from plait._runtime.planning.program import Program
from plait.errors import PlanError
from plait.plan import Buffer, Collective

GRAIN = 64  # a cache line, and a multiple of the size of every element that can be reduced


class Counts(NamedTuple):
    """The elements in each block, as far as one rank knows them."""

    each: int | tuple[int, ...]  # in all blocks alike, or by rank; for all_to_all, those it sends
    received: tuple[int, ...] | None = None  # for an uneven all_to_all

    @property
    def largest(self) -> int:
        return self.each if isinstance(self.each, int) else max(self.each + (self.received or ()))

    @property
    def are_equal(self) -> bool:
        return isinstance(self.each, int) or len({*self.each, *(self.received or ())}) == 1

    def of(self, block: int, rank: int) -> int:
        if isinstance(self.each, int):
            return self.each
        if self.received is None:
            return self.each[block]
        sender, receiver = divmod(block, len(self.each))
        return self.each[receiver] if sender == rank else self.received[sender]


class Padding(NamedTuple):
    """A binding's blocks have `block` elements. Those of the caller's arrays have these."""

    block: int
    inputs: list[int]
    outputs: list[int]


def bind(
    program: Program, counts: Counts, item_bytes: int, chunk_limit: int, half_bytes: int
) -> _core.Binding:
    """Cut the call into rounds whose chunks are at most `chunk_limit` bytes, and fit in staging."""
    collective, rank = program.plan.collective, program.rank
    room = half_bytes // max(program.slots, 1)
    # Slots share cache lines only if they would not fit otherwise.
    grain = GRAIN if room >= GRAIN else gcd(item_bytes, GRAIN)
    limit = min(chunk_limit, room) // grain * grain
    if not limit:
        raise PlanError(
            f"plan {program.plan.name} cannot run: its {program.slots} scratch units need a "
            f"buffer_size of at least {_divide_up(grain * program.slots, 4096) * 8192}"
        )

    @cache
    def block_offsets(owner: int, buffer: Buffer) -> list[int]:
        blocks = collective.blocks_in(owner, buffer)
        return list(accumulate((counts.of(b, rank) * item_bytes for b in blocks), initial=0))

    if program.is_uniform:
        largest = unit_elements(collective, counts) * item_bytes
        sizes = [largest] * len(program.blocks)
        offsets = [place.position * largest for place in program.places]
    else:
        largest = counts.largest * item_bytes
        sizes = [counts.of(block, rank) * item_bytes for block in program.blocks]
        offsets = [block_offsets(owner, buffer)[at] for owner, buffer, at in program.places]
    # Ranks must space their slots alike, so a size that only a pair knows may play no part.
    chunk_bytes = limit
    if not program.is_pairwise:
        chunk_bytes = min(limit, _divide_up(max(largest, 1), program.chunks * grain) * grain)
    rounds = max(1, _divide_up(largest, chunk_bytes * program.chunks))
    swaps_staging = program.ranks_only_trade
    return _core.Binding(program.native, sizes, offsets, chunk_bytes, grain, rounds, swaps_staging)


def unit_elements(collective: Collective, counts: Counts) -> int:
    """The length of all units of a uniform plan: the least with which every block fits."""
    return _divide_up(counts.largest, collective.chunks)


def padding_for(program: Program, counts: Counts) -> Padding | None:
    """None if the binding fits this rank's arrays as they are."""
    if not program.is_uniform:
        return None
    collective, rank = program.plan.collective, program.rank
    block = unit_elements(collective, counts) * collective.chunks
    inputs, outputs = (
        [counts.of(each, rank) for each in collective.blocks_in(rank, buffer)]
        for buffer in (Buffer.INPUT, Buffer.OUTPUT)
    )
    return None if {*inputs, *outputs} <= {block} else Padding(block, inputs, outputs)


def counts_by_peer(program: Program, counts: Counts) -> tuple[list[int], list[int]]:
    """What this rank sends to each rank under a pairwise program, and what it expects from each."""
    collective, rank = program.plan.collective, program.rank
    sent, expected = [0] * collective.ranks, [0] * collective.ranks
    for buffer, sizes in ((Buffer.INPUT, sent), (Buffer.OUTPUT, expected)):
        blocks = collective.blocks_in(rank, buffer)
        for position, block in enumerate(blocks):
            peer = position if len(blocks) == collective.ranks else collective.root or 0
            sizes[peer] = counts.of(block, rank)
    return sent, expected


def _divide_up(value: int, by: int) -> int:
    return -(-value // by)

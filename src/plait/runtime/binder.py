"""Binds a program's symbolic lengths to the sizes of one call."""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

from plait import _core
from plait.errors import PlanError
from plait.plan import Buffer
from plait.runtime.program import Program

GRAIN = 64  # a cache line, and a multiple of the size of every element that can be reduced


class Counts(NamedTuple):
    """The elements in each block, as far as one rank knows them."""

    each: int | tuple[int, ...]  # in all blocks alike, or by rank; for all_to_all, those it sends
    received: tuple[int, ...] | None = None  # for an uneven all_to_all

    @property
    def largest(self) -> int:
        return self.each if isinstance(self.each, int) else max(self.each + (self.received or ()))

    def of(self, block: int, rank: int) -> int:
        if isinstance(self.each, int):
            return self.each
        if self.received is None:
            return self.each[block]
        sender, receiver = divmod(block, len(self.each))
        return self.each[receiver] if sender == rank else self.received[sender]


def bind(
    program: Program, counts: Counts, item_bytes: int, chunk_limit: int, half_bytes: int
) -> _core.Binding:
    """Cut the call into rounds whose chunks are at most `chunk_limit` bytes, and fit in staging."""
    collective, rank = program.plan.collective, program.rank
    limit = min(chunk_limit, half_bytes // max(program.slots, 1)) // GRAIN * GRAIN
    if not limit:
        raise PlanError(
            f"plan {program.plan.name} cannot run: its {program.slots} scratch units need a "
            f"buffer_size of at least {2 * GRAIN * program.slots}"
        )
    largest = counts.largest * item_bytes
    # Ranks must space their slots alike, so a size that only a pair knows may play no part.
    chunk_bytes = limit
    if not program.is_pairwise:
        chunk_bytes = min(limit, _divide_up(max(largest, 1), collective.chunks * GRAIN) * GRAIN)

    @cache
    def block_offsets(owner: int, buffer: Buffer) -> list[int]:
        blocks = collective.blocks_in(owner, buffer)
        return list(accumulate((counts.of(b, rank) * item_bytes for b in blocks), initial=0))

    return _core.Binding(
        program.native,
        [counts.of(block, rank) * item_bytes for block in program.blocks],
        [block_offsets(owner, buffer)[position] for owner, buffer, position in program.places],
        chunk_bytes,
        GRAIN,
        max(1, _divide_up(largest, chunk_bytes * collective.chunks)),
    )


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

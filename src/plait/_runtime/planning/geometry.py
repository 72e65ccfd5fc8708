"""How a plan's blocks lie in one rank's arrays; see Geometry in csrc/core/collective/program.hpp.

A call has a *count* for each rank's block. all_to_all has two: first what this rank sends to each
rank, and then what it receives from each.
"""

from collections.abc import Iterable
from typing import NamedTuple

from plait._core import NO_BLOCK
from plait.plan import Buffer, Collective

SIDES = (Buffer.INPUT, Buffer.OUTPUT)


class Geometry(NamedTuple):
    """All that the core needs to bind a program to the counts of a call."""

    block_counts: list[int]
    places: list[list[int]]
    own_counts: list[list[int]]
    alias_starts: list[int]
    pair_counts: list[list[int]]
    slots: int
    uniform_units: int
    layout: str
    needs_equal_blocks: bool
    writes_input: bool
    stores_partial_sums: bool
    swaps_staging: bool


def chunks_per_block(collective: Collective) -> int:
    """The executor cuts a block into chunks of different lengths, which a uniform plan cannot take.

    So there it is given each unit as a block of one chunk, and all are equally long.
    """
    return 1 if collective.lengths == "uniform" else collective.chunks


def count_numbers(collective: Collective, rank: int, blocks: Iterable[int]) -> list[int]:
    """Which of a call's counts each block has."""
    if collective.name != "all_to_all":
        return list(blocks)
    ranks = collective.ranks
    pairs = (divmod(block, ranks) for block in blocks)
    return [receiver if sender == rank else ranks + sender for sender, receiver in pairs]


def own_counts(collective: Collective, rank: int) -> list[list[int]]:
    """The counts of the blocks in this rank's input, and of those in its output."""
    if collective.name == "all_to_all":
        ranks = collective.ranks
        return [list(range(ranks)), list(range(ranks, 2 * ranks))]
    return [list(collective.blocks_in(rank, side)) for side in SIDES]


def alias_starts(collective: Collective, rank: int) -> list[int]:
    """In blocks. In place, the smaller array is this rank's block of the larger."""
    blocks = [len(collective.blocks_in(rank, side)) for side in SIDES]
    return [rank if 0 < own < max(blocks) else 0 for own in blocks]


def pair_counts(collective: Collective, rank: int) -> list[list[int]]:
    """The count of what this rank sends to each rank, and of what it expects from each."""
    tables = []
    for counts in own_counts(collective, rank):
        table = counts
        if len(counts) != collective.ranks:  # only the root has a block for each rank
            table = [NO_BLOCK] * collective.ranks
            table[collective.root or 0] = counts[0] if counts else NO_BLOCK
        tables.append(table)
    return tables

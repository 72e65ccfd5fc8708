"""The guesses worth trying, with roots and block lengths that the result itself votes for."""

from collections.abc import Iterator

import numpy as np

from plait._formats.schedule import Claim
from plait.check.provenance import SPOILED, TOTAL, Pieces, Provenance
from plait.plan.collective import GATHERING, JOINING, MAX_UNITS, ROOTED, SPLITTING
from plait.plan.model import Column
from plait.schedules.inference.guesses import ROOT_SENDS, ByPair, ByRank, Guess

MAX_PAIRED_RANKS = 1024  # a length for every pair of more ranks would take minutes to prove

# Of guesses that fit equally well the first wins, so those that demand more come first.
REGULAR = (
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "reduce",
    "gather",
    "scatter",
    "broadcast",
)


def regular(name: str, found: Provenance, claim: Claim) -> Iterator[Guess]:
    ranks = found.ranks
    joins, splits = name in JOINING, name in SPLITTING
    for in_place in (True, False) if name == "broadcast" else (False,):
        pieces = found.inputs if in_place else found.outputs
        known = pieces.where(pieces.source != SPOILED)
        # A block moves by a whole number of block lengths on its way from input to output.
        steps = np.maximum(known.source, 0) * joins - known.rank * splits
        moved = steps != 0
        lengths = {
            *_likeliest((known.start - known.offset)[moved] // steps[moved], known.length[moved]),
            *_likeliest(_extents(pieces, ranks) // (ranks if joins else 1)),
            *_likeliest(_extents(found.reads, ranks) // (ranks if splits else 1)),
        }
        for root in _roots(name, pieces, found, claim):
            for length in _lengths(lengths, ranks, claim):
                yield ByRank(name, np.full(ranks, length), root, in_place)


def rings(found: Provenance, claim: Claim) -> Iterator[Guess]:
    ranks, pieces = found.ranks, found.outputs.where(found.outputs.source >= 0)
    if ranks > MAX_PAIRED_RANKS:
        return
    for distance in _likeliest((pieces.rank - pieces.source) % ranks, pieces.length):
        for length in _lengths(set(_likeliest(_extents(pieces, ranks))), ranks, claim):
            yield ByPair(np.roll(np.eye(ranks, dtype=np.int64), distance, 1) * length, True)


def uneven(name: str, found: Provenance, claim: Claim) -> Iterator[Guess]:
    ranks, pieces = found.ranks, found.outputs
    if name == "all_to_all":
        if ranks <= MAX_PAIRED_RANKS and (counts := _pair_counts(pieces, ranks)).any():
            yield ByPair(counts)
        return
    # A rank's own buffer tells the length of its block, and so does the place of the next block.
    own = _extents(found.reads if name in GATHERING else pieces, ranks)
    known = pieces.where(pieces.source >= 0 if name in GATHERING else pieces.source != SPOILED)
    starts = np.full(ranks, -1)
    if name in GATHERING:
        starts[known.source] = known.start - known.offset
    else:
        starts[known.rank] = known.offset - known.start
    gaps = np.where((starts[:-1] >= 0) & (starts[1:] >= starts[:-1]), np.diff(starts), own[:-1])
    for counts in (own, np.append(gaps, own[-1])):
        is_send = name in ROOTED and np.count_nonzero(counts) < 2
        if counts.min() != counts.max() and counts.sum(dtype=float) <= MAX_UNITS and not is_send:
            for root in _roots(name, pieces, found, claim):
                yield ByRank(name, counts, root, is_regular=False)


def _pair_counts(outputs: Pieces, ranks: int) -> Column:
    """What each rank holds from each. A hole where just one sender's block fits is that block."""
    pieces = outputs.where(outputs.source >= 0)
    counts = np.zeros((ranks, ranks), np.int64)
    np.add.at(counts, (pieces.source, pieces.rank), pieces.length)
    is_first = np.diff(pieces.rank, prepend=-1) != 0
    hole = pieces.start - np.where(is_first, 0, np.roll(pieces.end, 1))
    skipped = pieces.source - np.where(is_first, -1, np.roll(pieces.source, 1)) - 1
    fits = (hole > 0) & (skipped == 1)
    counts[pieces.source[fits] - 1, pieces.rank[fits]] += hole[fits]
    return counts


def _roots(name: str, pieces: Pieces, found: Provenance, claim: Claim) -> list[int | None]:
    if claim.root is not None or name not in ROOTED:
        return [claim.root]
    votes = [(pieces.rank, pieces.length)]
    if name in ROOT_SENDS:
        votes = [(pieces.source, pieces.length), (found.reads.rank, found.reads.length)]
    else:
        whole = pieces.where(pieces.source == TOTAL)
        votes.append((whole.rank, whole.length))
    roots = {voted - 1 for ranks, weights in votes for voted in _likeliest(ranks + 1, weights)}
    return [*sorted(roots)] or [0]


def _lengths(voted: set[int], ranks: int, claim: Claim) -> list[int]:
    if claim.block_bytes is not None:
        return [claim.block_bytes]
    return sorted((length for length in voted if length * ranks <= MAX_UNITS), reverse=True)


def _extents(pieces: Pieces, ranks: int) -> Column:
    ends = np.zeros(ranks, np.int64)
    np.maximum.at(ends, pieces.rank, pieces.end)
    return ends


def _likeliest(values: Column, weights: Column | None = None) -> list[int]:
    """The two positive values with the most votes."""
    is_vote = values > 0
    distinct, positions = np.unique(values[is_vote], return_inverse=True)
    votes = np.bincount(positions, None if weights is None else weights[is_vote])
    return list(distinct[np.argsort(-votes, kind="stable")[:2]].tolist())

"""A guess at what a schedule computes, and how well the schedule's result fits it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plait._util.text import counted
from plait.check.provenance import PARTIAL, SPOILED, TOTAL, Pieces, Provenance
from plait.plan import Collective
from plait.plan.collective import JOINING, REDUCING, SPLITTING
from plait.plan.model import Column

ROOT_SENDS, ROOT_RECEIVES = ("broadcast", "scatter"), ("reduce", "gather")

# What a byte in a block's place counts for, if it is not the right one. A fault often spoils a
# value or loses a contribution; it seldom turns a sum into a copy or moves every block.
NEARLY_REDUCED, SPOILED_ALIKE, SPOILED_UNLIKE, UNREDUCED, MISPLACED = 0.75, 0.6, 0.5, 0.4, 0.25


class Blocks(NamedTuple):
    """The places of the blocks between pairs of a sender and a receiver. A block may be empty."""

    input_start: Column
    output_start: Column
    length: Column


class Guess(ABC):
    """A collective that a schedule might compute."""

    name: str
    root: int | None
    in_place: bool  # the result is in the inputs
    is_regular: bool

    @abstractmethod
    def blocks(self, sender: Column, receiver: Column) -> Blocks: ...

    @abstractmethod
    def sizes(self) -> tuple[Column, Column]:
        """Of each rank's input, and of its output."""

    @abstractmethod
    def block_count(self) -> int:
        """How many blocks that are not empty all outputs hold together."""

    @abstractmethod
    def collective(self) -> Collective: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def results(self, found: Provenance) -> Pieces:
        """What is to be judged. The root of a broadcast is judged apart."""
        pieces = found.inputs if self.in_place else found.outputs
        return pieces.where(pieces.rank != self.root) if self.name == "broadcast" else pieces


@dataclass(frozen=True, eq=False)
class ByRank(Guess):
    """A collective with a block length per rank. They differ only in the gathers and scatters."""

    name: str
    counts: Column
    root: int | None = None
    in_place: bool = False
    is_regular: bool = True

    @property
    def _joins(self) -> bool:
        return self.name in JOINING

    @property
    def _splits(self) -> bool:
        return self.name in SPLITTING

    def blocks(self, sender: Column, receiver: Column) -> Blocks:
        before = np.cumsum(self.counts) - self.counts
        length = self.counts[sender if self._joins else receiver]
        if self.root is not None:
            length = length * ((sender if self.name in ROOT_SENDS else receiver) == self.root)
        return Blocks(before[receiver] * self._splits, before[sender] * self._joins, length)

    def sizes(self) -> tuple[Column, Column]:
        whole = np.full_like(self.counts, self.counts.sum())
        inputs = whole if self._splits else self.counts
        outputs = whole if self._joins else self.counts
        is_root = np.arange(len(self.counts)) == self.root
        if self.name in ROOT_SENDS:
            inputs = inputs * is_root
        if self.name in ROOT_RECEIVES:
            outputs = outputs * is_root
        return inputs, outputs * ~is_root if self.name == "broadcast" else outputs

    def block_count(self) -> int:
        receivers = int(np.count_nonzero(self.sizes()[1]))
        return receivers * int(np.count_nonzero(self.counts)) if self._joins else receivers

    def collective(self) -> Collective:
        ranks, counts = len(self.counts), tuple(self.counts.tolist())
        if self.is_regular:
            return Collective(self.name, ranks, counts[0], self.root, "uniform", "separate")
        return Collective(self.name, ranks, 1, self.root, "uniform", "separate", counts)

    def __str__(self) -> str:
        name = self.name if self.is_regular else f"uneven {self.name}"
        root = "" if self.root is None else f" with root {self.root}"
        place = ", in place on the input" if self.in_place else ""
        if self._joins or self._splits:
            return f"{name}{root}, in blocks of {_lengths(self.counts)}"
        return f"{name}{root} of {_lengths(self.counts)}{place}"


@dataclass(frozen=True, eq=False)
class ByPair(Guess):
    """Packed messages, with a length for each sender (row) and receiver (column)."""

    counts: Column
    is_regular: bool = False  # a ring
    name = "all_to_all"
    root = None
    in_place = False

    @cached_property
    def _starts(self) -> tuple[Column, Column]:
        return self.counts.cumsum(1) - self.counts, self.counts.cumsum(0) - self.counts

    def blocks(self, sender: Column, receiver: Column) -> Blocks:
        return Blocks(*(table[sender, receiver] for table in (*self._starts, self.counts)))

    def sizes(self) -> tuple[Column, Column]:
        return self.counts.sum(1), self.counts.sum(0)

    def block_count(self) -> int:
        return int(np.count_nonzero(self.counts))

    def collective(self) -> Collective:
        counts = tuple(self.counts.ravel().tolist())
        return Collective(self.name, len(self.counts), 1, None, "uniform", "separate", counts)

    def __str__(self) -> str:
        senders, receivers = np.nonzero(self.counts)
        lengths = _lengths(self.counts[senders, receivers])
        if self.is_regular:
            return f"a ring of sends of {lengths}, each from rank r to rank r + {receivers[0]}"
        if len(senders) == 1:
            return f"a send of {lengths} from rank {senders[0]} to rank {receivers[0]}"
        return f"uneven all_to_all, with {len(senders)} blocks of {lengths}"


class Fit(NamedTuple):
    """How well a result fits a guess.

    Shares from 0 to 1. Both are 1 only if the schedule gives exactly the guess's result.
    """

    overall: float  # also counts whether the inputs are read, and nothing beyond them
    of_outputs: float


def fit(guess: Guess, found: Provenance) -> Fit:
    inputs, outputs = guess.sizes()
    pieces, reads = guess.results(found), found.reads
    if guess.in_place:
        reads = reads.where(reads.rank == guess.root)
    inside = _overlap(pieces, 0, outputs[pieces.rank])
    credit = _credit(guess, pieces, inside, found)
    span = _total(outputs) + _total(pieces.length - inside)
    read = _overlap(reads, 0, inputs[reads.rank])
    read_span = _total(inputs) + _total(reads.length - read)
    return Fit((credit + _total(read)) / max(span + read_span, 1), credit / max(span, 1))


def _credit(guess: Guess, pieces: Pieces, inside: Column, found: Provenance) -> float:
    blocks = guess.blocks(np.maximum(pieces.source, 0), pieces.rank)
    is_aligned = pieces.offset - pieces.start == blocks.input_start - blocks.output_start
    placed = is_aligned * _overlap(pieces, blocks.output_start, blocks.output_start + blocks.length)
    reduces, is_copy = guess.name in REDUCING, pieces.source >= 0
    is_right = pieces.source == TOTAL if reduces and found.ranks > 1 else is_copy
    right = placed * is_right
    worth = np.select(
        [pieces.source == SPOILED, np.isin(pieces.source, (TOTAL, PARTIAL)), is_aligned & reduces],
        [
            SPOILED_ALIKE if reduces == (found.widest_reduce > 0) else SPOILED_UNLIKE,
            NEARLY_REDUCED * reduces,
            UNREDUCED,
        ],
        MISPLACED,
    )
    return _total(right) + float(((inside - right) * worth).sum())


def _overlap(pieces: Pieces, start: Column | int, end: Column) -> Column:
    shared: Column = np.minimum(pieces.end, end) - np.maximum(pieces.start, start)
    return np.maximum(shared, 0)


def _total(lengths: Column) -> float:
    return float(lengths.sum(dtype=float))


def _lengths(counts: Column) -> str:
    if counts.min() == counts.max():
        return counted(counts.item(0), "byte")
    if len(counts) <= 8:
        return f"{', '.join(map(str, counts.tolist()))} bytes"
    return f"{counts.min()} to {counts.max()} bytes"

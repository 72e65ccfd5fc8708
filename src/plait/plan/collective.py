"""What each collective must compute.

The data of a collective is a set of *blocks*. all_reduce, reduce, broadcast and the scans have one,
the whole vector. The gathers and scatters have one per rank. all_to_all has one per ordered pair,
numbered `sender * ranks + receiver`. A buffer is a row of blocks, and a plan cuts every block into
the same number of *chunks*, which are its units.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from operator import index
from typing import Any, Literal, NamedTuple, get_args

from plait.errors import PlanError

MAX_RANKS = 1 << 16
MAX_UNITS = 1 << 48

COLLECTIVES = (
    "all_reduce",
    "reduce",
    "broadcast",
    "all_gather",
    "gather",
    "reduce_scatter",
    "scatter",
    "all_to_all",
    "barrier",
    "scan",
    "exscan",
)
CUSTOM = "custom"  # requires nothing of the output: only the other faults are looked for
ROOTED = frozenset({"reduce", "broadcast", "gather", "scatter"})
SCANNING = frozenset({"scan", "exscan"})  # each rank gets the reduction of a prefix of the ranks
REDUCING = SCANNING | {"all_reduce", "reduce", "reduce_scatter"}
GATHERING = frozenset({"all_gather", "gather"})
SCATTERING = frozenset({"reduce_scatter", "scatter"})
JOINING = GATHERING | {"all_to_all"}  # the output is a block from each rank
SPLITTING = SCATTERING | {"all_to_all"}  # the input is a block for each rank

Lengths = Literal["uneven", "even", "uniform"]
Layout = Literal["either", "separate", "aliased"]


class Buffer(IntEnum):
    """One of a rank's three areas of memory."""

    INPUT = 0
    OUTPUT = 1
    SCRATCH = 2


class Requirement(NamedTuple):
    """A range of a rank's output, which must be the reduction of one input range of some ranks."""

    output_start: int
    length: int
    contributors: range
    input_start: int


class Alias(NamedTuple):
    """The offsets, in units, of a rank's two buffers in the one array of an in-place call."""

    input_start: int
    output_start: int


@dataclass(frozen=True)
class Collective:
    """The collective that a plan claims to compute.

    `lengths` says which chunks the plan may take to be equally long: none ("uneven"), those at the
    same position in every block ("even"), or all ("uniform").

    `layout` says how input and output may lie: apart ("separate"), in place ("aliased"), or as
    each rank pleases ("either").

    `counts` gives each block its own number of units in place of `chunks`. It is for uniform plans
    whose unit is a byte. A "custom" collective has a block for each rank's input, then one for
    each rank's output, so its counts are the sizes of the buffers.
    """

    name: str
    ranks: int
    chunks: int = 1
    root: int | None = None
    lengths: Lengths = "uneven"
    layout: Layout = "either"
    counts: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for field, allowed in (
            ("name", (*COLLECTIVES, CUSTOM)),
            ("lengths", get_args(Lengths)),
            ("layout", get_args(Layout)),
        ):
            if getattr(self, field) not in allowed:
                raise PlanError(
                    f"the collective's {field} is {getattr(self, field)!r}; "
                    f"allowed: {', '.join(allowed)}"
                )
        # Plain integers, because the digest of a plan includes this object's repr.
        for field in ("ranks", "chunks", *(() if self.root is None else ("root",))):
            object.__setattr__(self, field, whole_number(field, getattr(self, field)))
        if self.counts is not None:
            counts = tuple(whole_number("a count", count) for count in self.counts)
            object.__setattr__(self, "counts", counts)
        if not 1 <= self.ranks <= MAX_RANKS:
            raise PlanError(f"ranks is {self.ranks}; allowed: 1 to {MAX_RANKS}")
        max_chunks = MAX_UNITS // max(self.ranks, self.blocks)
        if not 1 <= self.chunks <= max_chunks:
            raise PlanError(f"chunks is {self.chunks}; allowed: 1 to {max_chunks}")
        if self.name not in ROOTED:
            if self.root is not None:
                raise PlanError(f"root is {self.root}, but {self.name} has no root")
        elif self.root is None or not 0 <= self.root < self.ranks:
            raise PlanError(f"root is {self.root}; {self.name} needs 0 to {self.ranks - 1}")
        if self.counts is not None and (
            self.lengths != "uniform"
            or len(self.counts) != self.blocks
            or min(self.counts, default=0) < 0
            or sum(self.counts) > MAX_UNITS
        ):
            raise PlanError(
                f"counts needs uniform lengths and {self.blocks} numbers that are not negative, "
                f"one per block, with a sum of at most {MAX_UNITS}"
            )

    @property
    def blocks(self) -> int:
        if self.name == "all_to_all":
            return self.ranks**2
        if self.name == CUSTOM:
            return 2 * self.ranks
        if self.name in GATHERING or self.name in SCATTERING:
            return self.ranks
        return int(self.name != "barrier")

    def blocks_in(self, rank: int, buffer: Buffer) -> range:
        """The blocks of a rank's input or output, in order."""
        ranks, name, is_input = self.ranks, self.name, buffer == Buffer.INPUT
        if name == "barrier":
            return range(0)
        if name == CUSTOM:
            block = rank if is_input else ranks + rank
            return range(block, block + 1)
        if name == "broadcast":
            # The root's input is already its result, and may be read-only.
            return range(int(is_input == (rank == self.root)))
        if name in ROOTED and rank != self.root and is_input == (name == "scatter"):
            return range(0)
        if name == "exscan" and rank == 0 and not is_input:
            return range(0)
        if name == "all_to_all":
            if is_input:
                return range(rank * ranks, (rank + 1) * ranks)
            return range(rank, ranks * ranks, ranks)
        if name in GATHERING or name in SCATTERING:
            return range(rank, rank + 1) if is_input == (name in GATHERING) else range(ranks)
        return range(1)

    def units(self, blocks: range) -> int:
        if self.counts is None:
            return len(blocks) * self.chunks
        if blocks and blocks.step == 1:
            return self._units_before[blocks.stop] - self._units_before[blocks.start]
        return sum(self.counts[block] for block in blocks)

    @cached_property
    def _units_before(self) -> list[int]:
        return list(accumulate(self.counts or (), initial=0))

    def size(self, rank: int, buffer: Buffer) -> int:
        """The number of units in a rank's input or output."""
        return self.units(self.blocks_in(rank, buffer))

    def block_start(self, rank: int, buffer: Buffer, block: int) -> int:
        blocks = self.blocks_in(rank, buffer)
        position = blocks.index(block)
        return position * self.chunks if self.counts is None else self.units(blocks[:position])

    def symbol(self, rank: int, buffer: Buffer, unit: int) -> int:
        """The symbolic length of a unit of an input or output. Equal symbols, equal lengths.

        It is `block * chunks + chunk`, with block 0 standing for all blocks in an even plan.
        """
        if self.lengths == "uniform":
            return 0
        position, chunk = divmod(unit, self.chunks)
        block = self.blocks_in(rank, buffer)[position] if self.lengths == "uneven" else 0
        return block * self.chunks + chunk

    def alias(self, rank: int) -> Alias | None:
        """How a rank's buffers overlap in place; None if it has only one of them."""
        if not (self.blocks_in(rank, Buffer.INPUT) and self.blocks_in(rank, Buffer.OUTPUT)):
            return None
        if self.name in GATHERING:
            return Alias(self.block_start(rank, Buffer.OUTPUT, rank), 0)
        if self.name in SCATTERING:
            return Alias(0, self.block_start(rank, Buffer.INPUT, rank))
        return Alias(0, 0)

    def requirements(self, rank: int) -> list[Requirement]:
        """What a rank's output must hold at the end, block by block."""
        if self.name == CUSTOM:
            return []
        required = []
        start = 0
        for block in self.blocks_in(rank, Buffer.OUTPUT):
            length = self.chunks if self.counts is None else self.counts[block]
            contributors = self.contributors(block)
            if self.name in SCANNING:
                contributors = contributors[: rank + (self.name == "scan")]
            input_start = self.block_start(contributors[0], Buffer.INPUT, block)
            required.append(Requirement(start, length, contributors, input_start))
            start += length
        return required

    def contributors(self, block: int) -> range:
        """The ranks whose input holds a block."""
        if self.name in REDUCING:
            return range(self.ranks)
        if self.name in GATHERING:
            return range(block, block + 1)
        sender = block // self.ranks if self.root is None else self.root
        return range(sender, sender + 1)


def whole_number(name: str, value: Any) -> int:
    try:
        return index(value)
    except TypeError:
        raise PlanError(f"{name} is {value!r}; allowed: a whole number") from None

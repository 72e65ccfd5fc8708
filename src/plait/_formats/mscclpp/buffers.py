"""What a plan must compute, where its three buffers lie in the prover's, and how to name them."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from plait._formats.mscclpp.document import Document
from plait._formats.mscclpp.sizes import UnitRange
from plait._formats.schedule import UNEVEN_ALL_TO_ALL, Claim
from plait._formats.terms import FileTerms
from plait.errors import PlanError
from plait.plan import Buffer, Collective, Slice
from plait.plan.collective import CUSTOM, JOINING, ROOTED, SCANNING, SPLITTING, Layout

COLLECTIVES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "alltoallv": UNEVEN_ALL_TO_ALL,
    "broadcast": "broadcast",
    "sendrecv": CUSTOM,
    "test": CUSTOM,
    "custom": CUSTOM,
}
BUFFERS = {"i": Buffer.INPUT, "o": Buffer.OUTPUT, "s": Buffer.SCRATCH}


def name_of(document: Document, claim: Claim) -> str | None:
    return claim.collective or COLLECTIVES.get(document.collective)


def collective_of(document: Document, claim: Claim) -> Collective:
    """With a whole chunk as its unit."""
    name = name_of(document, claim)
    if name is None or name in SCANNING:
        raise PlanError(
            f"the collective is {name or document.collective!r}; allowed: {', '.join(COLLECTIVES)}"
        )
    gpus, ranks, chunks = document.gpus, len(document.gpus), document.chunks
    layout: Layout = "aliased" if document.inplace else "separate"
    if not chunks:
        raise PlanError("input_chunks and output_chunks are 0 on every rank")
    if name in (CUSTOM, UNEVEN_ALL_TO_ALL):
        counts = [gpu.input_chunks for gpu in gpus] + [gpu.output_chunks for gpu in gpus]
        return Collective(CUSTOM, ranks, 1, None, "uniform", layout, tuple(counts))
    blocks = ranks if name in JOINING | SPLITTING else 1
    if chunks % blocks:
        raise PlanError(f"{name} cannot divide {chunks} chunks among {ranks} ranks")
    root = (claim.root or 0) if name in ROOTED else None
    collective = Collective(name, ranks, chunks // blocks, root, "uniform", layout)
    for rank, gpu in enumerate(gpus):
        for buffer, declared in enumerate((gpu.input_chunks, gpu.output_chunks)):
            needed = collective.size(rank, Buffer(buffer))
            if declared and needed and declared != needed:
                raise PlanError(
                    f"rank {rank} has {declared} {Buffer(buffer).name.lower()}_chunks, but "
                    f"{name} of {chunks} chunks on {ranks} ranks needs {needed}"
                )
    return collective


class Buffers:
    """The places of a file's buffers among those of its plan.

    A rooted collective leaves some ranks without an input or an output, though the file has one.

    In place, that is the rank's other buffer. Otherwise it is a stand-in before the scratch.
    """

    def __init__(self, document: Document, collective: Collective, units: int) -> None:
        self.units = units
        counts = collective.counts and tuple(count * units for count in collective.counts)
        self.collective = replace(collective, chunks=collective.chunks * units, counts=counts)
        self.scratch_sizes: list[int] = []
        self._renamed: dict[tuple[int, str], Buffer] = {}
        self._stand_ins: dict[int, tuple[str, int]] = {}
        is_one_array = document.inplace and collective.blocks == 1
        for rank, gpu in enumerate(document.gpus):
            for letter, other, declared in (
                ("i", Buffer.OUTPUT, gpu.input_chunks),
                ("o", Buffer.INPUT, gpu.output_chunks),
            ):
                if collective.name in ROOTED and not collective.size(rank, BUFFERS[letter]):
                    self._renamed[rank, letter] = other if is_one_array else Buffer.SCRATCH
                    self._stand_ins[rank] = letter, 0 if is_one_array else declared * units
            self.scratch_sizes.append(self._stand_in(rank)[1] + gpu.scratch_chunks * units)

    def slice(self, part: UnitRange) -> Slice:
        buffer = self._renamed.get((part.rank, part.buffer), BUFFERS[part.buffer])
        offset = self._stand_in(part.rank)[1] if part.buffer == "s" else 0
        return Slice(part.rank, buffer, offset + part.start, part.length)

    def name(self, part: Slice) -> str:
        """Such as "rank 1 s[2]", "rank 1 o[0:2]" or "rank 1 i[1+1/2:2]"."""
        letter, start = "ios"[part.buffer], part.start
        stand_in, length = self._stand_in(part.rank)
        if letter == "s" and length:
            letter, start = (stand_in, start) if start < length else ("s", start - length)
        span = self.chunks(start)
        if part.length != self.units or start % self.units:
            span += f":{self.chunks(start + part.length)}"
        return f"rank {part.rank} {letter}[{span}]"

    def chunks(self, units: int) -> str:
        whole, rest = divmod(units, self.units)
        return "+".join(str(term) for term in (whole, Fraction(rest, self.units)) if term) or "0"

    def _stand_in(self, rank: int) -> tuple[str, int]:
        return self._stand_ins.get(rank, ("s", 0))


class ChunkTerms(FileTerms):
    unwritten_output = "uninitialized"

    def __init__(self, streams: Sequence[str], channels: Sequence[str], buffers: Buffers) -> None:
        super().__init__(streams, channels, "chunk")
        self._buffers = buffers

    def range(self, part: Slice) -> str:
        return self._buffers.name(part)

    def amount(self, units: int) -> str:
        return f"{self._buffers.chunks(units)} chunk{'' if units == self._buffers.units else 's'}"

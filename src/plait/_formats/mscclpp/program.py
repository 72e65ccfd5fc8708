"""A plan's ops with every id looked up, so that they name ranks, buffers and counters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from plait._formats.mscclpp.document import Document, Loop, OpEntry

SIGNALS = frozenset({"signal", "rlxsignal", "sem_release"})
WAITS = frozenset({"wait", "rlxwait", "sem_acquire"})


class ChunkRange(NamedTuple):
    """Whole chunks of buffer "i", "o" or "s"."""

    rank: int
    buffer: str
    start: int
    size: int
    is_packets: bool


class Counter(NamedTuple):
    """A semaphore, or one direction of the `number`-th channel of its kind between two ranks."""

    kind: str
    sender: int
    receiver: int
    number: int
    initial: int = 0

    def __str__(self) -> str:
        if self.kind == "semaphore":
            return f"semaphore {self.number} of rank {self.sender}"
        return f"{self.kind} channel {self.number} from rank {self.sender} to rank {self.receiver}"


class Move(NamedTuple):
    """A copy or sum of the sources to every destination; by the proxy, if there is a port."""

    sources: tuple[ChunkRange, ...]
    destinations: tuple[ChunkRange, ...]
    port: Counter | None = None


@dataclass(slots=True)
class Op:
    """An op whose ids have been looked up."""

    written: OpEntry
    file_line: str  # "FILE:LINE"
    place: str  # "rank 1, block 0, op 3 (put)"
    moves: tuple[Move, ...] = ()
    counters: tuple[Counter, ...] = ()
    body: "tuple[Op, ...]" = ()
    loop: Loop | None = None  # of the pipeline that the op is in

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def origin(self) -> str:
        return f"{self.file_line}: {self.place}"

    @property
    def uses_packets(self) -> bool:
        return self.name.endswith("pkt")

    @property
    def uses_all_threads(self) -> bool:
        """Signals, waits and requests to a proxy are made by a block's first threads alone."""
        return bool(self.moves) and self.moves[0].port is None

    @property
    def gathers_threads(self) -> bool:
        """Over a port, rppkt has all threads await the packets and meet before it asks."""
        return self.name in ("nop", "barrier") or (
            self.name == "rppkt" and not self.uses_all_threads
        )


class ResolvedPlan(NamedTuple):
    """An MSCCL++ plan whose ids have been looked up."""

    document: Document
    blocks: dict[tuple[int, int], tuple[Op, ...]]  # by rank and block

    def ops(self) -> Iterator[Op]:
        for ops in self.blocks.values():
            yield from with_bodies(ops)


def with_bodies(ops: tuple[Op, ...]) -> Iterator[Op]:
    for op in ops:
        yield op
        yield from op.body

"""The parts of an XML schedule. A `place` is where a part stands: "FILE:LINE: rank 1, block 0"."""

from dataclasses import dataclass, field
from typing import NamedTuple

NOBODY = NEVER = -1
MAX_COUNT = 71  # the most chunks that the GPU runtimes take in a step, or put in a piece

Sizes = list[dict[str, int]]  # per rank, the chunks of its i and o


class Opcode(NamedTuple):
    """The effects of one type of step."""

    receives: bool = False
    reads: bool = False  # its source
    writes: bool = False  # its destination
    sends: bool = False


OPCODES = {
    "s": Opcode(reads=True, sends=True),
    "r": Opcode(receives=True, writes=True),
    "rcs": Opcode(receives=True, writes=True, sends=True),
    "rrs": Opcode(receives=True, reads=True, sends=True),
    "rrc": Opcode(receives=True, reads=True, writes=True),
    "rrcs": Opcode(receives=True, reads=True, writes=True, sends=True),
    "cpy": Opcode(reads=True, writes=True),
    "re": Opcode(reads=True, writes=True),  # it reads its destination too
    "nop": Opcode(),
}


class Protocol(NamedTuple):
    """The size of a connection's FIFO, which holds `depth` pieces."""

    depth: int
    piece_bytes: int


PROTOCOLS = {
    "Simple": Protocol(2, 2 << 20),
    "LL": Protocol(8, 32 << 10),
    "LL128": Protocol(8, 576_000),
}


class Header(NamedTuple):
    """The attributes of the `algo` element."""

    place: str
    name: str
    ranks: int
    collective: str  # as the file spells it
    chunks: int  # in the larger of input and output
    channels: int
    protocol: str
    in_place: bool
    out_of_place: bool
    min_bytes: int
    max_bytes: int | None  # included


class Address(NamedTuple):
    buffer: str  # i, o or s
    start: int

    def span(self, count: int) -> str:
        end = "" if count == 1 else f":{self.start + count}"
        return f"{self.buffer}[{self.start}{end}]"


class XmlStep(NamedTuple):
    """A step as it is written."""

    place: str
    label: int  # its `s`, which decides nothing
    type: str
    source: Address
    destination: Address
    chunks: int
    awaited_block: int
    awaited_number: int
    publishes: bool


class Wait(NamedTuple):
    """A wait for an operation of the same rank to be done."""

    place: str
    block: int
    operation: int  # NEVER, if the block does not publish the awaited number


@dataclass(slots=True)
class LoadedStep:
    """A step as it runs: with the waits of the nops before it, and the `re` steps merged into it.

    It reduces the message that it receives, if any, and its sources.
    """

    place: str
    opcode: Opcode
    sources: list[Address]
    destination: Address | None
    count: int
    waits: list[Wait] = field(default_factory=list)


class Connection(NamedTuple):
    """The FIFO from one rank to another on one channel."""

    sender: int
    receiver: int
    channel: int

    def __str__(self) -> str:
        return (
            f"the connection from rank {self.sender} to rank {self.receiver} on chan {self.channel}"
        )


@dataclass(eq=False, slots=True)
class ThreadBlock:
    """A `tb` element: steps that run in order."""

    place: str
    rank: int
    id: int
    incoming: Connection | None
    outgoing: Connection | None
    steps: list[XmlStep] = field(default_factory=list)
    operations: list[LoadedStep] = field(default_factory=list)


class Gpu(NamedTuple):
    """A `gpu` element: one rank's buffer sizes and thread blocks."""

    place: str
    declared: dict[str, int]  # chunks, by buffer
    blocks: list[ThreadBlock]  # by id

    def chunks_in_use(self, buffer: str) -> int:
        ends = (
            address.start + operation.count
            for block in self.blocks
            for operation in block.operations
            for address in (*operation.sources, operation.destination)
            if address and address.buffer == buffer and operation.count
        )
        return max(ends, default=0)


class Algo(NamedTuple):
    """A whole XML schedule."""

    header: Header
    gpus: list[Gpu]  # by rank

    @property
    def blocks(self) -> list[ThreadBlock]:
        return [block for gpu in self.gpus for block in gpu.blocks]


class MalformedError(Exception):
    """A fault that leaves the schedule without a meaning."""

    def __init__(self, message: str, *places: str) -> None:
        super().__init__(message)
        self.places = places


def subject(place: str) -> str:
    """A place without its file and line."""
    return place.rpartition(": ")[2]

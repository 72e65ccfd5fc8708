"""Operations, and the steps and thread blocks that carry them out."""

from dataclasses import dataclass, field

from plait._formats.msccl.model import NOBODY

# An address is one number, so that ranges are adjacent if their numbers are.
BUFFER_SPAN = 1 << 40
INPUT, OUTPUT, SCRATCH = range(0, 3 * BUFFER_SPAN, BUFFER_SPAN)


@dataclass(slots=True, eq=False)
class Operation:
    """A local step (cpy, re), or a message: the `s` on `sender`, with the r or rrc on `rank`."""

    type: str
    rank: int
    count: int
    source: int  # of an r, which has none, the destination
    destination: int
    after: list["Operation"]  # whose steps on `rank` must be done first
    # Operations run in the order of these: a level, then a distance round the ring of ranks.
    turn: tuple[int, int] = (0, 0)
    sender: int = NOBODY
    sent: int = 0  # the address on the sender
    sent_after: tuple["Operation", ...] = ()  # whose steps on `sender` must be done first


@dataclass(slots=True, eq=False)
class Block:
    """A `tb` element."""

    send: int = NOBODY
    recv: int = NOBODY
    channel: int = 0
    steps: list["Step"] = field(default_factory=list)
    size: int = 0  # in `step` elements, which include nops
    passed: dict["Block", int] = field(default_factory=dict)  # the last position awaited in each
    id: int = 0


@dataclass(slots=True, eq=False)
class Step:
    """An operation's share of one block, with the nops before it."""

    operation: Operation
    position: int  # of the operation, among all
    block: Block
    waits: list["Step"]
    is_send: bool
    publishes: bool = False
    number: int = 0

"""The items, wildcard and status of messages."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from plait import _core
from plait.errors import FailedCall, MismatchError


class Wildcard:
    """The type of `plait.ANY`. It is no number, so that a miscalculated -1 stays an error."""

    def __repr__(self) -> str:
        return "plait.ANY"

    def __reduce__(self) -> str:
        return "ANY"


ANY = Wildcard()


class Send(NamedTuple):
    """An item of `batch_send_recv`. A peer of None makes it do nothing."""

    x: Any
    peer: int | None
    tag: int = 0


class Recv(NamedTuple):
    """An item of `batch_send_recv`. Peer and tag may be `plait.ANY`. A None peer does nothing."""

    x: Any
    peer: int | Wildcard | None
    tag: int | Wildcard = 0


_core.set_item_types(Send, Recv)


@dataclass(slots=True)
class Status:
    """What a message is: its sender, its tag, and its size in elements and in bytes.

    `dtype` is the name of its dtype, or "object" for a message of `send_object`.
    """

    source: int
    tag: int
    count: int
    nbytes: int
    dtype: str


def refuse_own_message(sent: Status, expected: Status) -> NoReturn:
    raise MismatchError(
        f"the message with tag {sent.tag} does not match: rank {sent.source} sends itself count "
        f"{sent.count} of dtype {sent.dtype}, but expects count {expected.count} of dtype "
        f"{expected.dtype}",
        ranks=[sent.source],
        call=FailedCall("recv"),
    )

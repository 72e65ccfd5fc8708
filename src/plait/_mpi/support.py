"""What the core calls in Python for plait.MPI; see csrc/python/mpi/support.hpp."""

from plait._mpi import error_classes
from plait._mpi.datatype import Datatype
from plait._mpi.error_classes import ERR_COUNT, ERR_TRUNCATE, ERR_TYPE
from plait._mpi.errors import BadBufferError, MismatchError, MpiException
from plait._mpi.exports import find_memory, typecode_of
from plait._mpi.handle import Handle
from plait._mpi.memory import BOTTOM, IN_PLACE, encloses
from plait._mpi.named_types import datatype_for
from plait._mpi.op import Op
from plait._mpi.pending import NO_PEER, SENT
from plait._mpi.pickle_parts import flatten, in_parts
from plait._mpi.request import Request
from plait._mpi.state import WORLD
from plait._mpi.type_state import TypeState, signature_of
from plait._mpi.user_reductions import reduce_with_function
from plait.errors import FailedCall

__all__ = [
    "BOTTOM",
    "IN_PLACE",
    "NO_PEER",
    "SENT",
    "WORLD",
    "Datatype",
    "Handle",
    "Op",
    "Request",
    "datatype_for",
    "encloses",
    "error_named",
    "find_memory",
    "flatten",
    "in_parts",
    "judge_message",
    "reduce_with_function",
    "typecode_of",
]


def error_named(error_class: str, text: str) -> MpiException:
    kind = BadBufferError if error_class == "ERR_BUFFER" else MpiException
    return kind(getattr(error_classes, error_class), text)


def judge_message(
    sender: int,
    rank: int,
    tag: int,
    sent: int,
    signature: str,
    state: TypeState,
    room: int,
    must_fill: bool,
) -> None:
    """Raise, unless the message is the start of what its receive describes."""
    code = ERR_TRUNCATE if sent > room else ERR_COUNT if must_fill and sent < room else ERR_TYPE
    start = state.start_of(sent)
    if code == ERR_TYPE and start and signature_of(start[0]) in (signature, ""):
        return
    what = "block of a collective" if must_fill else f"message with tag {tag}"
    given = f"{sent} bytes of {signature or 'raw data'}"
    expected = f"{room} bytes of {signature_of(state.shape.basics) or 'raw data'}"
    error = MismatchError(
        code,
        f"the {what} does not match: rank {sender} sends {given}, "
        f"but rank {rank} expects {'' if must_fill else 'at most '}{expected}",
    )
    error.ranks, error.call = tuple(sorted({sender, rank})), FailedCall("recv")
    raise error

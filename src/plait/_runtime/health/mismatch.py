"""The errors for calls that do not fit together."""

import math
from collections.abc import Iterable, Mapping

from plait import _core
from plait._runtime.signature import Fields
from plait._util.text import contrast, name_ranks, outside_majority
from plait.errors import FailedCall, MismatchError

# One difference often brings the later ones with it, so only the first is reported.
FIELDS = ("operation", "root", "dtype", "count", "op", "algorithm")


def collective_mismatch(
    sequence: int, rank: int, calls: Mapping[int, Fields], seen: _core.CallMismatch | None
) -> MismatchError:
    """`calls` has what each rank passed to this call, as far as they have arrived."""
    operation = calls[rank].get("operation", "")

    def error(cause: str, ranks: Iterable[int], named: bool = True) -> MismatchError:
        subject = f"collective call {sequence}" + f" ({operation})" * named
        call = FailedCall(operation, sequence)
        return MismatchError(f"{subject} does not match: {cause}", ranks=ranks, call=call)

    def differing(name: str, ranks: Iterable[int]) -> MismatchError | None:
        present = (peer for peer in ranks if name in calls.get(peer, ()))
        values = {peer: f"{name} {calls[peer][name]}" for peer in present}
        if len(set(values.values())) < 2:
            return None
        return error(contrast(values), outside_majority(values), name != "operation")

    if refusers := [peer for peer, fields in calls.items() if "refused" in fields]:
        reason = calls[min(refusers)]["refused"]
        return error(f"{name_ranks(refusers)} refused it: {reason}", refusers)
    counted = all(fields.get("count", "").isdigit() for fields in calls.values())
    for name in FIELDS:
        if name == "count" and seen is not None and seen.in_counts and not counted:
            return error(_pair(rank, seen), (rank, seen.peer))
        if found := differing(name, calls):
            return found
    if seen is None:
        return error(f"rank {rank} got a signal from another call of another rank", [rank], False)
    pair = rank, seen.peer
    if seen.in_shape and any("datatype" in fields for fields in calls.values()):
        return (
            differing("datatype", pair)
            or differing("datatype", calls)
            or error("the datatypes differ", pair)
        )
    if seen.in_shape:
        # Only a pair compares the shape of its block.
        found = differing("shape", pair if operation in ("gather", "scatter") else calls)
        return found or error("the shapes differ", pair)
    return error(f"rank {rank} got a signal from another call of rank {seen.peer}", pair, False)


def message_mismatch(rank: int, seen: _core.MessageMismatch) -> MismatchError:
    frames = seen.sent, seen.expected
    differs_in_shape = len({(frame.bytes, frame.dtype) for frame in frames}) == 1
    sent, expected = map(_shape if differs_in_shape else _contents, frames)
    return MismatchError(
        f"the message with tag {seen.sent.tag} does not match: rank {seen.sender} sends "
        f"{sent}, but rank {rank} expects {expected}",
        ranks={seen.sender, rank},
        call=FailedCall("recv"),
    )


def _contents(frame: _core.Frame) -> str:
    return f"count {_count(frame)} of dtype {frame.dtype.decode()} ({frame.bytes} bytes)"


def _shape(frame: _core.Frame) -> str:
    """A frame has room for four axes, and mixes any further ones into the last."""
    axes = tuple(filter(None, frame.axes))
    if math.prod(axes) == _count(frame):
        return f"shape {axes}"
    return f"shape ({', '.join(map(str, axes[:3]))}, ...)"


def _count(frame: _core.Frame) -> int:
    return frame.bytes // max(frame.item_bytes, 1)


def _pair(rank: int, seen: _core.CallMismatch) -> str:
    sender, sent, receiver, expected = seen.peer, seen.sent, rank, seen.own_expected
    if sent == expected:
        sender, sent, receiver, expected = rank, seen.own_sent, seen.peer, seen.expected
    return f"rank {sender} sends count {sent} to rank {receiver}, which expects count {expected}"

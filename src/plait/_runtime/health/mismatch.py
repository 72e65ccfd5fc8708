"""Words for calls that do not fit together."""

import math
from collections.abc import Mapping

from plait import _core
from plait._runtime.signature import Fields
from plait._util.text import contrast, name_ranks

# One difference often brings the later ones with it, so only the first is reported.
FIELDS = ("operation", "root", "dtype", "count", "op", "algorithm")


def explain_collective(
    sequence: int, rank: int, calls: Mapping[int, Fields], seen: _core.CallMismatch | None
) -> str:
    """`calls` has what each rank passed to this call, as far as they have arrived."""
    subject = f"collective call {sequence}"
    if refusers := [peer for peer, fields in calls.items() if "refused" in fields]:
        return (
            f"{subject} ({calls[rank].get('operation')}) does not match: "
            f"{name_ranks(refusers)} refused it: {calls[min(refusers)]['refused']}"
        )
    counted = all(fields.get("count", "").isdigit() for fields in calls.values())
    for name in FIELDS:
        if name == "count" and seen is not None and seen.in_counts and not counted:
            return f"{subject} ({calls[rank]['operation']}) does not match: {_pair(rank, seen)}"
        values = {
            peer: f"{name} {fields[name]}" for peer, fields in calls.items() if name in fields
        }
        if len(set(values.values())) > 1:
            operation = "" if name == "operation" else f" ({calls[rank]['operation']})"
            return f"{subject}{operation} does not match: {contrast(values)}"
    if seen is not None and seen.in_shape:
        # Only a pair compares the shape of its block.
        ranks = (rank, seen.peer) if calls[rank]["operation"] in ("gather", "scatter") else calls
        shapes = {
            peer: f"shape {calls[peer]['shape']}"
            for peer in ranks
            if "shape" in calls.get(peer, ())
        }
        differences = contrast(shapes) if len(set(shapes.values())) > 1 else "the shapes differ"
        return f"{subject} ({calls[rank]['operation']}) does not match: {differences}"
    culprit = "another rank" if seen is None else f"rank {seen.peer}"
    return f"{subject} does not match: rank {rank} got a signal from another call of {culprit}"


def explain_message(rank: int, message_mismatch: _core.MessageMismatch) -> str:
    frames = message_mismatch.sent, message_mismatch.expected
    differs_in_shape = len({(frame.bytes, frame.dtype) for frame in frames}) == 1
    sent, expected = map(_shape if differs_in_shape else _contents, frames)
    return (
        f"the message with tag {message_mismatch.sent.tag} does not match: rank {message_mismatch.sender} sends "
        f"{sent}, but rank {rank} expects {expected}"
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

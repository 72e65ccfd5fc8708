"""Words for calls that do not fit together."""

from collections.abc import Mapping

from plait import _core
from plait.runtime.signature import Fields
from plait.runtime.wording import contrast, name_ranks

# One difference often brings the later ones with it, so only the first is reported.
FIELDS = ("operation", "root", "dtype", "count", "op", "algorithm")


def explain_collective(
    sequence: int, rank: int, calls: Mapping[int, Fields], seen: _core.Disagreement | None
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
    culprit = "another rank" if seen is None else f"rank {seen.peer}"
    return f"{subject} does not match: rank {rank} got a signal from another call of {culprit}"


def explain_message(rank: int, misfit: _core.Misfit) -> str:
    sent, expected = (
        f"count {frame.bytes // max(frame.item_bytes, 1)} of dtype {frame.dtype.decode()} "
        f"({frame.bytes} bytes)"
        for frame in (misfit.sent, misfit.expected)
    )
    return (
        f"the message with tag {misfit.sent.tag} does not match: rank {misfit.sender} sends "
        f"{sent}, but rank {rank} expects {expected}"
    )


def _pair(rank: int, seen: _core.Disagreement) -> str:
    sender, sent, receiver, expected = seen.peer, seen.sent, rank, seen.own_expected
    if sent == expected:
        sender, sent, receiver, expected = rank, seen.own_sent, seen.peer, seen.expected
    return f"rank {sender} sends count {sent} to rank {receiver}, which expects count {expected}"

"""Puts events and times into words. Ranks are always those of the job's world."""

from plait._trace.jobs import MESSAGES, Timeline
from plait._trace.ring import ANY_TAG
from plait._util.text import listed


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{microseconds / size:.2f} {unit}"
    return f"{microseconds:.1f} us"


def describe_event(timeline: Timeline, index: int) -> str:
    """As in "all_reduce 7" or "recv from rank 2 with tag 0"."""
    _, _, number, _, peer, _, _, flags = timeline.events[index].item()
    name = timeline.name(index)
    if name not in MESSAGES:
        return f"{name} {number}"
    whom = "any rank" if peer < 0 else f"rank {timeline.owner.world_ranks[peer]}"
    tag = "any tag" if flags & ANY_TAG else f"tag {number}"
    return f"{name} {'to' if name == 'send' else 'from'} {whom} with {tag}"


def describe_operation(timeline: Timeline, operation: int) -> str:
    parts = [describe_event(timeline, event) for event in timeline.members(operation)]
    return parts[0] if len(parts) == 1 else f"batch_send_recv ({listed(parts)})"

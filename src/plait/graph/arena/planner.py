"""Places buffers greedily."""

from collections.abc import Sequence
from itertools import accumulate

from plait.graph.arena.buffers import Buffer, Placement


def place(buffers: Sequence[Buffer], capacity: int | None = None, alignment: int = 1) -> Placement:
    """The best placement found, even if it misses `capacity`."""
    offsets = [0] * len(buffers)
    placed: list[int] = []
    for number in sorted(range(len(buffers)), key=lambda each: -buffers[each].size):
        new, at = buffers[number], 0
        if not new.size:
            break
        for start, size in sorted(
            (offsets[each], buffers[each].size)
            for each in placed
            if buffers[each].lower < new.upper and new.lower < buffers[each].upper
        ):
            if at + new.size <= start:
                break
            at = max(at, -(-(start + size) // alignment) * alignment)
        offsets[number] = at
        placed.append(number)
    changes = [(each.lower, each.size) for each in buffers]
    changes += [(each.upper, -each.size) for each in buffers]
    peak = max(accumulate(change for _, change in sorted(changes)), default=0)
    top = max((at + each.size for at, each in zip(offsets, buffers, strict=True)), default=0)
    return Placement(offsets, top, peak)

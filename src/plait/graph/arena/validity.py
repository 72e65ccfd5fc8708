"""Checks a placement. It shares no logic with the planner, so one mistake cannot fool both."""

from bisect import bisect_left
from collections.abc import Sequence

from plait.errors import PlanError
from plait.graph.arena.buffers import Buffer


def require_valid(
    buffers: Sequence[Buffer], offsets: Sequence[int], top: int, alignment: int = 1
) -> None:
    """Raise PlanError unless all are aligned, lie below `top`, and are apart while alive."""
    if len(offsets) != len(buffers):
        raise PlanError(f"the arena has {len(buffers)} buffers, but {len(offsets)} offsets")
    events = []
    for number, (buffer, offset) in enumerate(zip(buffers, offsets, strict=True)):
        if offset % alignment or offset % buffer.alignment:
            raise PlanError(f"buffer {number} is misaligned at offset {offset}")
        is_real = buffer.size > 0 and buffer.lower < buffer.upper
        end = offset + buffer.size
        if offset < 0 or end > top:
            raise PlanError(f"buffer {number} at [{offset}, {end}) leaves the arena of {top} bytes")
        if is_real:
            extent = (offset, end, number)
            events += [(buffer.lower, True, extent), (buffer.upper, False, extent)]

    alive: list[tuple[int, int, int]] = []  # by offset; disjoint, so only neighbours can collide
    for time, is_birth, extent in sorted(events):
        at = bisect_left(alive, extent)
        if not is_birth:
            del alive[at]
            continue
        start, end, number = extent
        for other_start, other_end, other in alive[max(at - 1, 0) : at + 1]:
            if start < other_end and other_start < end:
                raise PlanError(
                    f"buffers {other} at [{other_start}, {other_end}) and {number} at "
                    f"[{start}, {end}) overlap at time {time}"
                )
        alive.insert(at, extent)

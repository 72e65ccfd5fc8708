"""Makes each read of packets wait for the write that sets their flags."""

from bisect import bisect_left
from collections import defaultdict

from plait._formats.mscclpp.sizes import UnitRange
from plait._formats.mscclpp.steps import Edge, KernelStep
from plait._formats.mscclpp.unrolling import Kernel
from plait.plan.limits import LimitError, raised

MAX_SEGMENT_USES = 1 << 22


def await_packets(kernel: Kernel) -> None:
    """A slot with several writers releases its readers at the first, whichever that is."""
    writes = [
        (step, part) for step in kernel.steps for part in step.destinations if part.is_packets
    ]
    ends: dict[int, set[int]] = defaultdict(set)
    for _, part in writes + kernel.packet_reads:
        ends[part.rank] |= {part.start, part.start + part.length}
    cuts = {rank: sorted(positions) for rank, positions in ends.items()}
    uses = 0

    def spend(count: int) -> None:
        nonlocal uses
        if (uses := uses + count) > raised(MAX_SEGMENT_USES):
            raise LimitError(
                f"reads and writes of packets overlap in more than {raised(MAX_SEGMENT_USES)} "
                "ways, which is the limit"
            )

    def segments(part: UnitRange) -> range:
        first = bisect_left(cuts[part.rank], part.start)
        return range(first, bisect_left(cuts[part.rank], part.start + part.length))

    writers: dict[tuple[int, int], list[KernelStep]] = defaultdict(list)
    for step, part in writes:
        spend(len(segments(part)))
        for segment in segments(part):
            writers[part.rank, segment].append(step)
    for step, part in kernel.packet_reads:
        for segment in segments(part):
            sources = tuple(writers[part.rank, segment])
            spend(1 + len(sources))
            start, stop = cuts[part.rank][segment : segment + 2]
            step.after.append(Edge(sources, part._replace(start=start, length=stop - start)))

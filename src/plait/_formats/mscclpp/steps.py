"""What a kernel does at one message size: lanes of steps, and what each step waits for."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from plait._formats.mscclpp.program import Counter, Op
from plait._formats.mscclpp.sizes import UnitRange


@dataclass(eq=False, slots=True)
class KernelLane:
    """Threads of a block, or a proxy's work for the block. It becomes a stream."""

    index: int
    rank: int
    block: int
    name: str
    port: Counter | None = None
    steps: "list[KernelStep]" = field(default_factory=list)


class Edge(NamedTuple):
    """A dependency: a step waits for any one of `sources`; for ever, if there is none."""

    sources: "tuple[KernelStep, ...]"
    name: str | UnitRange  # a piece stands for its packets


@dataclass(eq=False, slots=True)
class KernelStep:
    """A step of a lane, which moves data, changes a counter, or only marks a point."""

    lane: KernelLane
    position: int
    op: Op
    sources: tuple[UnitRange, ...] = ()
    destinations: tuple[UnitRange, ...] = ()
    counter: Counter | None = None
    is_wait: bool = False
    after: list[Edge] = field(default_factory=list)

    def follow(self, other: "KernelStep", name: str) -> None:
        self.after.append(Edge((other,), name))


def run(lanes: list[KernelLane], slow: Collection[KernelStep] = ()) -> dict[KernelStep, int]:
    """The steps of one real execution, numbered. A `slow` step lets all others go first."""
    done: dict[KernelStep, int] = {}
    counts: dict[Counter, int] = defaultdict(int)
    positions = [0] * len(lanes)
    sleepers: dict[KernelStep | Counter, list[KernelLane]] = defaultdict(list)
    ready, yielded = deque(lanes), deque[KernelLane]()

    def obstacles(step: KernelStep) -> Collection[KernelStep | Counter] | None:
        for edge in step.after:
            if not any(source in done for source in edge.sources):
                return edge.sources
        if step.counter and step.is_wait and step.counter.initial + counts[step.counter] == 0:
            return (step.counter,)
        return None

    while ready or yielded:
        may_be_slow = not ready
        lane = (ready or yielded).popleft()
        while positions[lane.index] < len(lane.steps):
            step = lane.steps[positions[lane.index]]
            if step in slow and not may_be_slow:
                yielded.append(lane)
                break
            if (awaited := obstacles(step)) is not None:
                for obstacle in awaited:
                    sleepers[obstacle].append(lane)
                break
            may_be_slow = False
            done[step] = len(done)
            positions[lane.index] += 1
            ready += sleepers.pop(step, ())
            if step.counter:
                counts[step.counter] += -1 if step.is_wait else 1
                ready += sleepers.pop(step.counter, ())
    return done

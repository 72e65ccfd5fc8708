"""What a kernel does at one message size: lanes of steps, and what each step waits for."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from plait._formats.mscclpp.program import Counter, Op
from plait._formats.mscclpp.sizes import Piece


@dataclass(eq=False, slots=True)
class Lane:
    """Threads of a block, or a proxy's work for the block. It becomes a stream."""

    index: int
    rank: int
    block: int
    name: str
    port: Counter | None = None
    steps: "list[Step]" = field(default_factory=list)


class Edge(NamedTuple):
    """A step waits for any one of `sources`; for ever, if there is none."""

    sources: "tuple[Step, ...]"
    name: str | Piece  # a piece stands for its packets


@dataclass(eq=False, slots=True)
class Step:
    """It moves data, changes a counter, or only marks a point in its lane."""

    lane: Lane
    position: int
    op: Op
    sources: tuple[Piece, ...] = ()
    destinations: tuple[Piece, ...] = ()
    counter: Counter | None = None
    is_wait: bool = False
    after: list[Edge] = field(default_factory=list)

    def follow(self, other: "Step", name: str) -> None:
        self.after.append(Edge((other,), name))


def run(lanes: list[Lane], slow: Collection[Step] = ()) -> dict[Step, int]:
    """The steps of one real execution, numbered. A `slow` step lets all others go first."""
    done: dict[Step, int] = {}
    counts: dict[Counter, int] = defaultdict(int)
    positions = [0] * len(lanes)
    sleepers: dict[Step | Counter, list[Lane]] = defaultdict(list)
    ready, yielded = deque(lanes), deque[Lane]()

    def obstacles(step: Step) -> Collection[Step | Counter] | None:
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

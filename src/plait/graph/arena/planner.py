"""Places buffers: greedily, and then by searching for lower tops while the budget lasts."""

from collections.abc import Callable, Sequence
from operator import index

from plait.errors import ArgumentError
from plait.graph.arena.buffers import Buffer, Placement
from plait.graph.arena.parts import Part, split

# In steps. See docs/graph/arena.md for the time that they take.
QUICK_BUDGET = 60_000_000
CAPACITY_BUDGET = 5_000_000_000
MAX_BUDGET = 1 << 62

Progress = Callable[[int, int], object]


def place(
    buffers: Sequence[Buffer],
    capacity: int | None = None,
    alignment: int = 1,
    budget: int | None = None,
    progress: Progress | None = None,
) -> Placement:
    """The lowest placement found, or the first within `capacity`. It may miss the capacity.

    The result depends on the arguments alone, and not on the order of the buffers.
    `progress` is called now and then with the steps spent and the budget.
    """
    buffers = [Buffer(*map(index, buffer)) for buffer in buffers]  # NumPy's integers overflow.
    if budget is None:
        budget = QUICK_BUDGET if capacity is None else CAPACITY_BUDGET
    _require_sensible(buffers, capacity, alignment, budget)
    parts = list(split(buffers, alignment))
    # Even a buffer that is never alive lies inside the arena.
    largest = max((buffer.size for buffer in buffers), default=0)
    lower_bound = max([largest, *(peak for _, peak in parts)])
    bisection = Bisection([part for part, _ in parts], lower_bound, budget, progress)
    goal = max(lower_bound, capacity or 0)
    for part in bisection.parts:
        part.place_greedily(goal)
    if capacity is None:
        bisection.minimise(goal, budget)
    else:
        # The same start as without a capacity, so that a top found there is always accepted here.
        bisection.minimise(goal, min(QUICK_BUDGET, budget // 2))
        if bisection.refuted < capacity:
            bisection.attempt(capacity, budget - bisection.steps)

    offsets = [0] * len(buffers)
    for part in bisection.parts:
        for number, offset in zip(part.numbers, part.offsets, strict=True):
            offsets[number] = offset
    proved = bisection.is_minimal() if capacity is None else capacity <= bisection.refuted
    return Placement(offsets, bisection.top(), lower_bound, proved, bisection.steps)


class Bisection:
    """The search for a lower top, with its count of steps and what it has proved."""

    def __init__(
        self, parts: list[Part], lower_bound: int, budget: int, progress: Progress | None
    ) -> None:
        self.parts, self.lower_bound = parts, lower_bound
        self.budget, self.progress = budget, progress
        self.steps = 0
        self.refuted = lower_bound - 1  # No placement ends here or lower.
        self.endings = {
            (part.unit, each.size % part.unit) for part in parts for each in part.buffers
        }

    def top(self) -> int:
        return max([self.lower_bound, *(part.top for part in self.parts)])

    def is_minimal(self) -> bool:
        return self._possible_top(self.top() - 1) <= self.refuted

    def attempt(self, target: int, steps: int) -> bool:
        stop = self.steps + steps
        for part in sorted(self.parts, key=lambda part: -part.top):
            if part.top <= target:
                break
            is_impossible, spent = part.search(target, stop - self.steps, self._report)
            self.steps += spent
            if is_impossible:
                self.refuted = max(self.refuted, target)
            if part.top > target:
                return False
        return True

    def minimise(self, goal: int, budget: int) -> None:
        """Tries the lower bound, which is usually in reach, and then bisects."""
        target, missed = self.lower_bound, self.refuted
        while self.top() > goal and self.steps < budget and not self.is_minimal():
            left = budget - self.steps
            share = left if target <= missed else min(left, max(left // 3, budget // 8, 1))
            if not self.attempt(target, share):
                missed = max(missed, target)
            top = self.top()
            target = self._possible_top((missed + top) // 2)
            if not missed < target < top:
                target = self._possible_top(top - 1)

    def _possible_top(self, limit: int) -> int:
        """The highest top up to `limit` at which some buffer could end."""
        return max((limit - (limit - rest) % unit for unit, rest in self.endings), default=-1)

    def _report(self, steps: int) -> None:
        if self.progress:
            self.progress(self.steps + steps, self.budget)


def _require_sensible(
    buffers: Sequence[Buffer], capacity: int | None, alignment: int, budget: int
) -> None:
    if capacity is not None and capacity < 0:
        raise ArgumentError(f"capacity is {capacity}; allowed: 0 or more")
    if alignment < 1:
        raise ArgumentError(f"alignment is {alignment}; allowed: 1 or more")
    if not 0 <= budget <= MAX_BUDGET:
        raise ArgumentError(f"budget is {budget}; allowed: 0 to 2^62 steps")
    for number, buffer in enumerate(buffers):
        if buffer.lower > buffer.upper or buffer.size < 0 or buffer.alignment < 1:
            raise ArgumentError(
                f"buffer {number} is {buffer}; allowed: lower <= upper, size >= 0, alignment >= 1"
            )

"""The planner's question and its answer."""

from typing import NamedTuple


class Buffer(NamedTuple):
    """`size` bytes, alive from time `lower` until before `upper`."""

    lower: int
    upper: int
    size: int
    alignment: int = 1  # of its offset, besides the whole arena's


class Placement(NamedTuple):
    """The offsets that the planner found, and what it knows about their quality."""

    offsets: list[int]
    top: int  # where the highest buffer ends
    lower_bound: int  # the most bytes that are alive at one time
    # The search was complete: nothing fits the capacity or, without one, below this top.
    proved: bool = False
    steps: int = 0  # how much of the budget was spent

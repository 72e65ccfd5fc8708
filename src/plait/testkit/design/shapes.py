"""Draws shapes that fit by construction, so that no draw is repeated without end."""

import math
from collections.abc import Sequence
from random import Random

from plait.errors import ArgumentError
from plait.testkit.cases.model import aligned
from plait.testkit.design.choices import Counts, pick
from plait.testkit.design.schema import DEFAULT_MAX_LENGTH, InputDesign, Shapes

MAX_TRIES = 100


def room_in_elements(design: InputDesign, element_bytes: int, room: int) -> int:
    return min(design.shapes.max_length, room) // element_bytes


def draw_shape(
    design: InputDesign, element_bytes: int, room: int, wanted: float, rng: Random
) -> list[int]:
    """Within `room` bytes if any shape is, and of `wanted` elements or more if that is in reach."""
    shapes = design.shapes
    ranks = [
        (rank, weight / (span.high - span.low + 1))
        for span, weight in shapes.dim_numbers.spans
        for rank in range(span.low, span.high + 1)
    ]
    least = {rank: math.prod(axis.bounds.low for axis in shapes.axes(rank)) for rank, _ in ranks}
    if (smallest := min(least.values())) * element_bytes > shapes.max_length:
        raise ArgumentError(
            f"the smallest shape of {design.name or 'an input'} takes {smallest * element_bytes} "
            f"bytes, and its max_length is {shapes.max_length}"
        )
    most = max(room_in_elements(design, element_bytes, room), smallest)
    ranks = [option for option in ranks if least[option[0]] <= most]
    wanted *= shapes.max_length / DEFAULT_MAX_LENGTH
    is_in_reach = wanted <= min(most, _largest(shapes))
    fallback = None
    for _ in range(MAX_TRIES):
        shape = _within(shapes.axes(pick(ranks, rng)), most, rng)
        shape = aligned(shape, element_bytes) if design.align_32B else shape
        if math.prod(shape) <= most:
            if not is_in_reach or math.prod(shape) >= wanted:
                return shape
            fallback = fallback or shape
    return fallback or shape


def draw_wanted_size(distributions: Sequence[tuple[float, float]], rng: Random) -> float:
    """Each row is a number of elements, and the share of cases that should have as many."""
    luck = rng.random()
    return max((size for size, share in distributions if luck < share), default=0)


def _largest(shapes: Shapes) -> int:
    return math.prod(axis.bounds.high for axis in shapes.axes(shapes.dim_numbers.bounds.high))


def _within(axes: list[Counts], most: int, rng: Random) -> list[int]:
    """In random order, as the axis that is drawn first has the most room."""
    shape = [axis.bounds.low for axis in axes]
    for at in rng.sample(range(len(axes)), len(axes)):
        others = math.prod(max(extent, 1) for extent in shape[:at] + shape[at + 1 :])
        shape[at] = axes[at].draw(rng, most // others)
    return shape

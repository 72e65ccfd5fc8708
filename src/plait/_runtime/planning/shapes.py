"""Which shape a collective's ranks must agree on. csrc/core/shape.hpp says when two agree."""

import math

from plait._core import ANY_LENGTH
from plait.plan.collective import JOINING, SPLITTING

Shape = tuple[int, ...]


def compared(collective: str, shape: Shape, block_elements: int | tuple[int, ...]) -> Shape:
    """`shape` is that of an array of this rank. Axis 0 is left open where counts describe it."""
    if collective not in JOINING | SPLITTING:
        return shape
    if collective in ("all_to_all", "reduce_scatter") or not isinstance(block_elements, int):
        return (ANY_LENGTH, *shape[1:])
    return of_block(shape, block_elements)


def of_block(shape: Shape, elements: int) -> Shape:
    """The shape of a block of an array's rows."""
    return (elements and elements // math.prod(shape[1:]), *shape[1:])


def describe(shape: Shape) -> str:
    return f"({', '.join('any' if length == ANY_LENGTH else str(length) for length in shape)})"

"""Arithmetic on a few rows at a time, which keeps the workspace small and in the cache."""

from collections.abc import Iterable, Iterator

import numpy as np

from plait.graph.interface import Array

STRIP_NUMBERS = 1 << 15  # in one plane, unless a row is longer
FLOAT_BYTES = 4


def strip_rows(height: int, width: int) -> Iterator[slice]:
    step = max(STRIP_NUMBERS // width, 1)
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def strip_bytes(planes: int, height: int, width: int) -> int:
    """Enough for `strips` of this size, or of any smaller."""
    return planes * FLOAT_BYTES * min(max(STRIP_NUMBERS, width), height * width)


def strips(workspace: Array, planes: int, height: int, width: int) -> Iterator[tuple[slice, Array]]:
    """The rows of each strip, and so many planes of float32 in its size."""
    for rows in strip_rows(height, width):
        yield rows, np.ndarray((planes, rows.stop - rows.start, width), np.float32, workspace)


def weigh(planes: Iterable[Array], weights: Iterable[float], total: Array, spare: Array) -> None:
    """Sets `total` to the weighted sum."""
    total.fill(0)
    for plane, weight in zip(planes, weights, strict=True):
        total += np.multiply(plane, np.float32(weight), out=spare)


def store(plane: Array, target: Array) -> None:
    """For uint8 it first rounds and clamps `plane`, in place."""
    if target.dtype == np.uint8:
        np.rint(plane, out=plane).clip(0, 255, out=plane)
    target[...] = plane


def planes_of(image: Array) -> Array:
    """A view in CHW of an image in HWC."""
    return image.transpose(2, 0, 1)

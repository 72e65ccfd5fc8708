"""Borders round an image."""

from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple

import numpy as np

from plait.graph.attributes import choice
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, World
from plait.graph.ops.image.layouts import dim_of, image_spec, max_pixels, size_in, with_size
from plait.graph.ops.image.per_image import PerImage, largest_size
from plait.graph.ops.image.settings import Fill
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def added(self) -> "Margins":
        return Margins(*(max(margin, 0) for margin in self))

    @property
    def removed(self) -> "Margins":
        return Margins(*(max(-margin, 0) for margin in self))

    @property
    def size(self) -> tuple[int, int]:
        return self.top + self.bottom, self.left + self.right


def pad(
    image: Value, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant"
) -> Value:
    """`padding` is for all sides, for (left and right, top and bottom), or for (left, top, right,
    bottom). A negative one crops.
    """
    try:
        margins = [index(margin) for margin in np.atleast_1d(padding)]
    except (TypeError, ValueError):
        margins = []
    if len(margins) not in (1, 2, 4):
        raise GraphError(f"padding is {padding!r}; allowed: one, two or four whole numbers")
    mode = choice("padding_mode", padding_mode, PADDING_MODES)
    return Pad(Margins(*margins * (4 // len(margins))), Fill(fill), mode).on(image)


class Pad(PerImage):
    name = "pad"
    dtypes = None

    def __init__(self, margins: Margins, fill: Fill, mode: str) -> None:
        self.margins, self.fill, self.mode = margins, fill, mode

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        [image] = operands
        return super().refusal(operands, world) or self._size_problem(*largest_size(image))

    def bounds(self, image: Spec) -> Spec:
        dims = zip((dim_of(image, "H"), dim_of(image, "W")), self.margins.size, strict=True)
        height, width = (Dim(dim.max + more, max(dim.min + more, 0)) for dim, more in dims)
        return image_spec(image, height, width, pixels=padded_pixels(image, self.margins.added))

    def output_shape(self, shape: tuple[int, ...], layout: str, *settings: Array) -> Sequence[int]:
        height, width = size_in(shape, layout)
        if problem := self._size_problem(height, width):
            raise InputError(problem)
        more_rows, more_columns = self.margins.size
        return with_size(shape, layout, height + more_rows, width + more_columns)

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        left, top, right, bottom = self.margins.removed
        kept = source[top : source.shape[0] - bottom, left : source.shape[1] - right]
        pad_into(kept, target, self.margins.added, self.mode, self.fill)

    def _size_problem(self, height: int, width: int) -> str | None:
        rows, columns = self.margins.removed.size
        if min(height - rows, width - columns) >= (0 if self.mode == "constant" else 1):
            return None
        return f"with the padding {tuple(self.margins)}, no pixel of {(height, width)} is left"


def padded_pixels(image: Spec, margins: Margins) -> int:
    """A bound on height times width, after padding."""
    (height, width), (rows, columns) = largest_size(image), margins.size
    return max_pixels(image) + rows * width + columns * height + rows * columns


def pad_into(source: Array, target: Array, margins: Margins, mode: Any, fill: Fill) -> None:
    """Both images are in HWC."""
    height, width = source.shape[:2]
    band = target[margins.top : margins.top + height]
    band[:, margins.left : margins.left + width] = source
    # The columns come first, so that the rows bring the corners with them.
    for lines, before, extent in (
        (band.swapaxes(0, 1), margins.left, width),
        (target, margins.top, height),
    ):
        end = before + extent
        if mode == "constant":
            lines[:before] = lines[end:] = fill.colour
            continue
        origins = np.pad(np.arange(before, end), (before, len(lines) - end), mode)
        for line in (*range(before), *range(end, len(lines))):
            lines[line] = lines[origins[line]]

"""Resizing with Pillow's filters and pixels, and torchvision's sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plait import _pixels
from plait._pixels import Filter
from plait.graph.attributes import choice, pair, whole
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.layouts import (
    dim_of,
    image_refusal,
    image_spec,
    layout_of,
    size_of,
    with_size,
)
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value, apply

# Far above any real image, and low enough that no size in the kernel overflows.
MAX_SOURCE_EXTENT = 1 << 24

Pair = tuple[int, int]


@dataclass(frozen=True)
class Resize(Operator):
    size: int | Pair  # the short side, or height and width
    max_size: int | None
    filter: Filter

    name = "resize"

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return source_refusal(operands[0])

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [image] = operands
        if not isinstance(self.size, int):
            return image_spec(image, *self.size)
        # The result's height grows, and its width shrinks, with the ratio of height to width.
        height, width = dim_of(image, "H"), dim_of(image, "W")
        tallest = self.size_for(height.max, max(width.min, 1))
        widest = self.size_for(max(height.min, 1), width.max)
        pixels = self.size * max(tallest[0], widest[1])
        return image_spec(
            image, Dim(tallest[0], widest[0]), Dim(widest[1], tallest[1]), pixels=pixels
        )

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return scratch_bytes(operands[0], self.infer(operands, world))

    def run(self, context: Context, *operands: Array) -> Array:
        [image], layout = operands, layout_of(context.spec)
        size = self.size_for(*size_of(image, layout))
        output = context.output(with_size(image.shape, layout, *size))
        resample(image, output, layout, self.filter, context.workspace, size)
        return output

    def size_for(self, height: int, width: int) -> Pair:
        if not (height and width):
            raise InputError(f"an image of {height} by {width} pixels cannot be resized")
        if not isinstance(self.size, int):
            return self.size
        short, long = self.size, int(self.size * max(height, width) / min(height, width))
        if self.max_size is not None and long > self.max_size:
            short, long = max(int(self.max_size * short / long), 1), self.max_size
        return (long, short) if width <= height else (short, long)


def source_refusal(image: Spec) -> str | None:
    if (reason := image_refusal(image)) is not None:
        return reason
    if not all(0 < dim_of(image, axis).max <= MAX_SOURCE_EXTENT for axis in "HWC"):
        return f"height, width and channels must be from 1 to {MAX_SOURCE_EXTENT}"
    return None


def scratch_bytes(source: Spec, target: Spec) -> int:
    extents = [dim_of(spec, axis).max for spec in (source, target) for axis in "HW"]
    height, width, target_height, target_width = extents
    channels = dim_of(source, "C").max if layout_of(source)[-1] == "C" else 1
    elements = _pixels.scratch_elements(height, width, target_height, target_width, channels)
    return elements * source.dtype.itemsize


def resample(
    source: Array,
    target: Array,
    layout: str,
    filter: Filter,
    scratch: Array,
    size: Pair,
    corner: Pair = (0, 0),
) -> None:
    """Fill `target` with the window at `corner` of `source` resized to `size`."""
    if not target.size:
        return
    if layout == "HWC":
        _pixels.resample(source, target, size, corner, filter, scratch)
        return
    if layout == "CHW":  # a batch of grey images
        source, target, layout = source[..., np.newaxis], target[..., np.newaxis], "NHWC"
    for image, resized in zip(source, target, strict=True):
        resample(image, resized, layout[1:], filter, scratch, size, corner)


def as_filter(interpolation: object) -> Filter:
    is_box = getattr(interpolation, "name", None) == "BOX"  # as Pillow and torchvision call it
    return (
        Filter.area
        if is_box
        else Filter[choice("interpolation", interpolation, Filter.__members__)]
    )


def resize(
    image: Value,
    size: int | Sequence[int],
    interpolation: str = "bilinear",
    max_size: int | None = None,
) -> Value:
    """`size` is (height, width), or the short side; `max_size` then limits the long side.

    `interpolation` is "nearest", or the antialiased "bilinear", "bicubic", "lanczos" or "area".
    """
    both, filter = pair("size", size), as_filter(interpolation)
    if np.size(size) == 1:
        limit = None if max_size is None else whole("max_size", max_size, both[0])
        return apply(Resize(both[0], limit, filter), image)
    if max_size is not None:
        raise GraphError(f"max_size goes with one number for the short side, not with size {both}")
    return apply(Resize(both, None, filter), image)

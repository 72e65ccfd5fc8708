"""Cuts a window of a fixed size from an image. What lies outside the image is zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plait.graph.attributes import pair, whole
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.layouts import (
    image_refusal,
    image_spec,
    layout_of,
    size_of,
    window,
    with_size,
)
from plait.graph.ops.image.resizing import Resize, resample, scratch_bytes
from plait.graph.spec import Spec
from plait.graph.value import Value, apply

Pair = tuple[int, int]


@dataclass(frozen=True)
class Crop(Operator):
    """A crop of a fixed size.

    Two more operands may give the top and the left. With no corner at all it is centred.
    """

    name: str
    size: Pair
    corner: Pair | None = None

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        image, *corner = operands
        if any(each.max_shape not in ((), (1,)) or each.dtype.kind not in "iu" for each in corner):
            return "top and left must each be one integer"
        if any(not dim.is_static for each in corner for dim in each.shape):
            return "top and left must have a fixed shape"
        return image_refusal(image, dtypes=None)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return image_spec(operands[0], *self.size)

    def run(self, context: Context, *operands: Array) -> Array:
        image, *given = operands
        layout = layout_of(context.spec)
        size = size_of(image, layout)
        corner = (given[0].item(), given[1].item()) if given else self.corner_in(size)
        output = context.output(with_size(image.shape, layout, *self.size))
        inside, start = _covered(output, layout, corner, size)
        inside[...] = window(image, layout, start, size_of(inside, layout))
        return output

    def corner_in(self, size: Pair) -> Pair:
        return self.corner or (_centred(size[0], self.size[0]), _centred(size[1], self.size[1]))

    def fused(self, producer: Operator, operands: Sequence[Spec]) -> Operator | None:
        return CroppedResize(producer, self) if isinstance(producer, Resize) else None


class CroppedResize(Operator):
    """A resize fused with a crop, which computes only the pixels that the crop keeps."""

    def __init__(self, resize: Resize, crop: Crop) -> None:
        self.name, self._resize, self._crop = f"{resize.name}+{crop.name}", resize, crop

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return self._crop.infer(operands, world)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return scratch_bytes(operands[0], self.infer(operands, world))

    def run(self, context: Context, *operands: Array) -> Array:
        [image], layout = operands, layout_of(context.spec)
        size = self._resize.size_for(*size_of(image, layout))
        output = context.output(with_size(image.shape, layout, *self._crop.size))
        inside, start = _covered(output, layout, self._crop.corner_in(size), size)
        resample(image, inside, layout, self._resize.filter, context.workspace, size, start)
        return output


def _centred(extent: int, kept: int) -> int:
    """torchvision rounds half to even when it cuts, and pads more after than before."""
    return round((extent - kept) / 2) if kept <= extent else -((kept - extent) // 2)


def _covered(output: Array, layout: str, corner: Pair, size: Pair) -> tuple[Array, Pair]:
    """Zeroes a window that juts out of an image. Gives its part inside, and where that starts."""
    (top, left), (height, width) = corner, size_of(output, layout)
    start = max(top, 0), max(left, 0)
    inside = min(top + height, size[0]) - start[0], min(left + width, size[1]) - start[1]
    if inside == (height, width):
        return output, start
    output.fill(0)
    if min(inside) <= 0:
        return window(output, layout, (0, 0), (0, 0)), (0, 0)
    return window(output, layout, (start[0] - top, start[1] - left), inside), start


def crop(image: Value, top: int | Value, left: int | Value, height: int, width: int) -> Value:
    """For a window that moves from run to run, `top` and `left` are values of the graph."""
    size = whole("height", height, 1), whole("width", width, 1)
    if isinstance(top, Value) and isinstance(left, Value):
        return apply(Crop("crop", size), image, top, left)
    if isinstance(top, Value) or isinstance(left, Value):
        raise GraphError("top and left must both be numbers, or both be values of the graph")
    for name, offset in (("top", top), ("left", left)):
        if not isinstance(offset, int | np.integer):
            raise GraphError(f"{name} is {offset!r}; allowed: a whole number, or a graph's value")
    return apply(Crop("crop", size, (int(top), int(left))), image)


def center_crop(image: Value, size: int | Sequence[int]) -> Value:
    """`size` is (height, width), or one number for both. A smaller image is padded with zeros."""
    return apply(Crop("center_crop", pair("size", size)), image)

"""Crops boxes, which may differ from run to run, and resizes them all to one size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plait._pixels import Filter
from plait.graph.attributes import pair
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.cropping import crop
from plait.graph.ops.image.layouts import dim_of, image_spec, layout_of, size_of, window, with_size
from plait.graph.ops.image.resizing import (
    as_filter,
    resample,
    resize,
    scratch_bytes,
    source_refusal,
)
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value, apply

BOX = "(top, left, height, width)"


@dataclass(frozen=True)
class CropAndResize(Operator):
    size: tuple[int, int]
    filter: Filter

    name = "crop_and_resize"

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        image, boxes = operands
        if boxes.dtype.kind not in "iu" or len(boxes.shape) > 2 or boxes.shape[-1:] != (Dim(4, 4),):
            return f"a box is four integers, {BOX}, and several have the shape [n, 4]"
        if (reason := source_refusal(image)) is not None:
            return reason
        if len(boxes.shape) == 2 and len(image.shape) == 4:
            images, count = dim_of(image, "N"), boxes.shape[0]
            if images.max < count.min or count.max < images.min:
                return f"{images} images need as many boxes, not {count}"
        return None

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        image, boxes = operands
        resized = image_spec(image, *self.size)
        if len(boxes.shape) == 1 or len(image.shape) == 4:
            return resized
        return Spec((boxes.shape[0], *resized.shape), image.dtype, f"N{image.layout}")

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return scratch_bytes(operands[0], self.infer(operands, world))

    def run(self, context: Context, *operands: Array) -> Array:
        (images, boxes), layout = operands, layout_of(context.spec)
        if boxes.ndim == 2 and images.ndim == 3:
            images = np.broadcast_to(images, (len(boxes), *images.shape))
        output = context.output(with_size(images.shape, layout, *self.size))
        if boxes.ndim == 1:
            self._fill(output, images, layout, boxes, context.workspace)
        elif len(boxes) == len(images):
            for resized, image, box in zip(output, images, boxes, strict=True):
                self._fill(resized, image, layout[1:], box, context.workspace)
        else:
            raise InputError(f"{len(images)} images need as many boxes, not {len(boxes)}")
        return output

    def _fill(self, target: Array, image: Array, layout: str, box: Array, scratch: Array) -> None:
        (top, left, height, width), size = box.tolist(), size_of(image, layout)
        if not (0 <= top < top + height <= size[0] and 0 <= left < left + width <= size[1]):
            raise InputError(
                f"the box {BOX} is {(top, left, height, width)}, which is empty or "
                f"not inside the image of {size[0]} by {size[1]} pixels"
            )
        source = window(image, layout, (top, left), (height, width))
        resample(source, target, layout, self.filter, scratch, self.size)


def crop_and_resize(
    image: Value,
    box: Sequence[int] | Value,
    size: int | Sequence[int],
    interpolation: str = "bilinear",
) -> Value:
    """The box (top, left, height, width), resized to (height, width) or to a square.

    As a value of the graph, the box must lie inside the image. A value of shape [n, 4] gives n
    crops of one image, or one of each image of a batch.
    """
    both = pair("size", size)
    if isinstance(box, Value):
        return apply(CropAndResize(both, as_filter(interpolation)), image, box)
    if not isinstance(box, list | tuple | np.ndarray) or len(box) != 4:
        raise GraphError(f"box is {box!r:.60}; allowed: {BOX}, or a value of the graph")
    return resize(crop(image, *box), both, interpolation)

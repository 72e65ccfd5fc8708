"""A random box of an image, resized. After `decode`, only the box is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from random import Random

import numpy as np

from plait._pixels import Filter
from plait.graph.attributes import pair
from plait.graph.errors import InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.augment.base import (
    ATTEMPTS,
    Box,
    Range,
    as_range,
    as_ratios,
    log_uniform,
    placed,
)
from plait.graph.ops.image.decoding import CHANNELS, Decode
from plait.graph.ops.image.layouts import image_spec, layout_of, size_of, window, with_size
from plait.graph.ops.image.partial_decoding import decode_box
from plait.graph.ops.image.resizing import as_filter, resample, scratch_bytes, source_refusal
from plait.graph.spec import Spec
from plait.graph.value import Value, apply


def random_resized_crop(
    image: Value,
    size: int | Sequence[int],
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interpolation: str = "bilinear",
) -> Value:
    """A random box, resized to (height, width) or to a square.

    `scale` bounds the box's share of the area, and `ratio` its width divided by its height.
    """
    bounds = as_range("scale", scale), as_ratios(ratio)
    return apply(RandomResizedCrop(pair("size", size), *bounds, as_filter(interpolation)), image)


@dataclass(frozen=True)
class RandomResizedCrop(Operator):
    size: tuple[int, int]
    scale: Range
    ratio: Range
    filter: Filter

    name = "random_resized_crop"
    is_random = True

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return source_refusal(operands[0])

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return image_spec(operands[0], *self.size)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return scratch_bytes(operands[0], self.infer(operands, world))

    def run(self, context: Context, *operands: Array) -> Array:
        [images], layout = operands, layout_of(context.spec)
        output = context.output(with_size(images.shape, layout, *self.size))
        pairs = zip(images, output, strict=True) if layout[0] == "N" else [(images, output)]
        layout = layout.removeprefix("N")
        for image, target in pairs:
            box = self.draw(context.random, *size_of(image, layout))
            source = window(image, layout, box[:2], box[2:])
            resample(source, target, layout, self.filter, context.workspace, self.size)
        return output

    def fused(self, producer: Operator, operands: Sequence[Spec]) -> Operator | None:
        return DecodedCrop(producer, self) if isinstance(producer, Decode) else None

    def draw(self, random: Random, height: int, width: int) -> Box:
        if not (height and width):
            raise InputError(f"an image of {height} by {width} pixels cannot be cropped")
        for _ in range(ATTEMPTS):
            area = height * width * random.uniform(*self.scale)
            ratio = log_uniform(random, self.ratio)
            rows, columns = round(sqrt(area / ratio)), round(sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return placed(random, rows, columns, (height, width))
        # The largest box in the middle that has an allowed ratio.
        rows = max(min(height, round(width / self.ratio[0])), 1)
        columns = max(min(width, round(height * self.ratio[1])), 1)
        return Box((height - rows) // 2, (width - columns) // 2, rows, columns)


class DecodedCrop(Operator):
    """`decode` fused with the crop. Its workspace holds the resize's scratch, then the pixels."""

    lane = "decode"
    is_random = True

    def __init__(self, decode: Decode, crop: RandomResizedCrop) -> None:
        self.name, self._decode, self._crop = f"{decode.name}+{crop.name}", decode, crop

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return self._crop.infer([self._decode.infer(operands, world)], world)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        image = self._decode.infer(operands, world)
        return self._crop.workspace_bytes([image], world) + image.max_bytes

    def run(self, context: Context, *operands: Array) -> Array:
        [data], crop, (height, width) = operands, self._crop, self._decode.max_size
        output = context.output((*crop.size, CHANNELS[self._decode.mode]))
        memory = context.workspace[-height * width * output.shape[2] :]
        source = self._box_of(data, memory, context.random)
        resample(source, output, "HWC", crop.filter, context.workspace, crop.size)
        return output

    def _box_of(self, data: Array, memory: Array, random: Random) -> Array:
        box = None
        if (size := self._decode.plain_size(data)) is not None:
            box = self._crop.draw(random, *size)
            if (pixels := decode_box(data, size, box, self._decode.mode, memory)) is not None:
                return pixels
        image = self._decode.whole(lambda shape: np.ndarray(shape, np.uint8, memory), data)
        # In a damaged header, Pillow may find another size than libjpeg.
        if box is None or size != image.shape[:2]:
            box = self._crop.draw(random, *image.shape[:2])
        return box.of(image)

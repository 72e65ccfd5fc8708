"""Random erasing (Zhong et al., 2017): a box of the image is overwritten."""

from collections.abc import Sequence
from math import sqrt
from random import Random
from typing import Any

import numpy as np

from plait.graph.attributes import choice
from plait.graph.interface import Array, World
from plait.graph.ops.augment.base import (
    ATTEMPTS,
    Augmentation,
    Box,
    Range,
    as_range,
    as_ratios,
    log_uniform,
    placed,
    probability,
)
from plait.graph.ops.image.per_image import largest_size
from plait.graph.ops.image.settings import Fill
from plait.graph.ops.image.strips import planes_of, strip_bytes, strips
from plait.graph.spec import Spec
from plait.graph.value import Value, apply


def random_erasing(
    image: Value,
    p: float = 0.5,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: Any = 0,
) -> Value:
    """With the probability `p`, sets a random box to `value`.

    `scale` bounds the box's share of the area, and `ratio` its height divided by its width.
    `value` is a number, one for each channel, or "random" for standard normal noise.
    """
    is_noise = isinstance(value, str) and choice("value", value, ["random"])
    bounds = as_range("scale", scale, 0, 1), as_ratios(ratio)
    fill = None if is_noise else Fill(value, "value")
    return apply(RandomErasing(probability(p), *bounds, fill), image)


class RandomErasing(Augmentation):
    name = "random_erasing"
    dtypes = None

    def __init__(self, p: float, scale: Range, ratio: Range, fill: Fill | None) -> None:
        self.p, self.scale, self.ratio, self.fill = p, scale, ratio, fill

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        if reason := super().refusal(operands, world):
            return reason
        if self.fill is not None:
            return self.fill.refusal(operands[0])
        is_whole = operands[0].dtype.kind in "biu"
        return "normal noise needs floats, so erase after to_tensor" if is_whole else None

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return strip_bytes(1, *largest_size(operands[0])) if self.fill is None else 0

    def transform(self, source: Array, target: Array, workspace: Array, random: Random) -> None:
        target[...] = source
        if (box := self.draw(random, *source.shape[:2])) is None:
            return
        planes = planes_of(box.of(target))
        if self.fill is not None:
            planes[...] = self.fill.colour.astype(target.dtype)[:, np.newaxis, np.newaxis]
            return
        generator = np.random.default_rng(random.getrandbits(128))
        for plane in planes:
            for rows, (noise,) in strips(workspace, 1, box.height, box.width):
                plane[rows] = generator.standard_normal(dtype=np.float32, out=noise)

    def draw(self, random: Random, height: int, width: int) -> Box | None:
        """None if nothing is to be erased."""
        if random.random() >= self.p:
            return None
        for _ in range(ATTEMPTS):
            area = height * width * random.uniform(*self.scale)
            ratio = log_uniform(random, self.ratio)
            rows, columns = round(sqrt(area * ratio)), round(sqrt(area / ratio))
            if rows < height and columns < width:
                return placed(random, rows, columns, (height, width)) if rows and columns else None
        return None

"""Colour jitter: brightness, contrast, saturation and hue, by random factors in a random order."""

from collections.abc import Sequence
from math import inf
from random import Random
from typing import Any

import numpy as np

from plait._pixels import adjust
from plait.graph.errors import GraphError
from plait.graph.interface import Array, World
from plait.graph.ops.augment.base import Augmentation, Range, as_range
from plait.graph.ops.image.colours import Brightness, Contrast, Recolouring
from plait.graph.ops.image.hues import Hue, Saturation
from plait.graph.ops.image.settings import LARGEST, as_numbers
from plait.graph.ops.image.staging import staged
from plait.graph.spec import Spec
from plait.graph.value import Value, apply

Spread = float | Sequence[float] | None


def color_jitter(
    image: Value,
    brightness: Spread = None,
    contrast: Spread = None,
    saturation: Spread = None,
    hue: Spread = None,
) -> Value:
    """Each is the (min, max) of a factor, or how far the factor may lie from changing nothing."""
    ranges = {
        Brightness(): _factors("brightness", brightness, 1, 0, inf),
        Contrast(False): _factors("contrast", contrast, 1, 0, inf),
        Saturation(): _factors("saturation", saturation, 1, 0, inf),
        Hue(): _factors("hue", hue, 0, -0.5, 0.5),
    }
    return apply(ColorJitter([(step, each) for step, each in ranges.items() if each]), image)


def _factors(name: str, given: Any, neutral: float, lowest: float, highest: float) -> Range | None:
    """None if the step is left out."""
    if given is None:
        return None
    if not (spread := as_numbers(name, given)).ndim:
        if not 0 <= spread <= min(highest, LARGEST):
            limits = "from 0" + ("" if highest == inf else f" to {highest:g}")
            raise GraphError(f"{name} is {given!r}; allowed: a number {limits}, or (min, max)")
        given = max(neutral - spread, lowest), neutral + spread
    bounds = as_range(name, given, lowest, highest)
    return None if bounds == (neutral, neutral) else bounds


class ColorJitter(Augmentation):
    name = "color_jitter"
    channels = Recolouring.channels

    def __init__(self, ranges: list[tuple[Recolouring, Range]]) -> None:
        self.ranges = ranges

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return max((step.workspace_bytes(operands, world) for step, _ in self.ranges), default=0)

    def transform(self, source: Array, target: Array, workspace: Array, random: Random) -> None:
        steps = self.draw(random)
        if steps and source.dtype == np.uint8:
            adjustments = [(step.adjustment, factor) for step, factor in steps]
            staged(adjust, source, target, workspace, adjustments)
            return
        target[...] = source
        for step, factor in steps:
            step.transform(target, target, workspace, np.array(factor))

    def draw(self, random: Random) -> list[tuple[Recolouring, float]]:
        steps = [(step, random.uniform(*bounds)) for step, bounds in self.ranges]
        random.shuffle(steps)
        return steps

"""Hue and saturation. Both leave a grey image as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait._pixels import Adjustment
from plait.graph.attributes import choice
from plait.graph.interface import Array, World
from plait.graph.ops.image.colours import GREY_WEIGHTS, Recolouring, blend
from plait.graph.ops.image.per_image import PerImage, largest_size
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.strips import planes_of, store, strip_bytes, strips, weigh
from plait.graph.spec import Spec
from plait.graph.value import Value

TINY = np.finfo(np.float32).tiny  # stands for a grey pixel's chroma, where that is a divisor


def adjust_hue(image: Value, factor: Any) -> Value:
    """Turns the hue by `factor` of a full circle, from -0.5 to 0.5."""
    return Hue(Setting("factor", factor, lowest=-0.5, highest=0.5)).on(image)


def adjust_saturation(image: Value, factor: Any, *, method: str = "blend") -> Value:
    """By a "blend" with grey, as torchvision does, or by scaling S in "hsv", as TensorFlow does."""
    kind = Saturation if choice("method", method, ("blend", "hsv")) == "blend" else HsvSaturation
    return kind(Setting("factor", factor, lowest=0)).on(image)


class OfColourOnly(Recolouring):
    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        if source.shape[2] == 1:
            target[...] = source
        else:
            super().transform(source, target, workspace, *settings)


class Hue(OfColourOnly):
    name = "adjust_hue"
    adjustment = Adjustment.hue
    float_planes = 5

    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        for rows, scratch in strips(workspace, self.float_planes, *source.shape[:2]):
            value, chroma, hue, first, second = scratch
            planes = planes_of(source[rows])
            _value_and_chroma(planes, value, chroma)
            np.maximum(chroma, TINY, out=second)
            # The hue is in sixths of a circle: red lies at 0, green at 2 and blue at 4.
            for channel in range(3):
                np.subtract(planes[channel - 2], planes[channel - 1], out=first)
                first /= second
                first += np.float32(2 * channel + 6 * settings[0])
                np.copyto(hue, first, where=channel == 0 or planes[channel] == value)
            # A channel is full within a sixth of its own hue, and least from two sixths away.
            for channel, result in enumerate(planes_of(target[rows])):
                np.subtract(hue, 2 * channel, out=first)
                np.rint(np.divide(first, 6, out=second), out=second)
                first -= np.multiply(second, 6, out=second)
                np.abs(first, out=first)
                first -= 1
                first.clip(0, 1, out=first)
                first *= chroma
                np.subtract(value, first, out=result)


class Saturation(OfColourOnly):
    name = "adjust_saturation"
    adjustment = Adjustment.saturation
    float_planes = 2

    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        for rows, (grey, spare) in strips(workspace, self.float_planes, *source.shape[:2]):
            planes = planes_of(source[rows])
            weigh(planes, GREY_WEIGHTS[3], grey, spare)
            for plane, result in zip(planes, planes_of(target[rows]), strict=True):
                blend(grey, plane, settings[0], spare)
                result[...] = spare


class HsvSaturation(PerImage):
    """A scaling of HSV's S.

    At one hue and value, each channel lies below the value by an amount in proportion to S.
    """

    name = Saturation.name
    channels = Saturation.channels

    def __init__(self, factor: Setting) -> None:
        self.settings = (factor,)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return strip_bytes(3, *largest_size(operands[0]))

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        for rows, (value, scale, spare) in strips(workspace, 3, *source.shape[:2]):
            planes = planes_of(source[rows])
            _value_and_chroma(planes, value, scale)
            # S is chroma / value, and stops at 1.
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                np.fmin(np.divide(value, scale, out=scale), np.float32(settings[0]), out=scale)
            np.maximum(scale, 0, out=scale)
            for plane, result in zip(planes, planes_of(target[rows]), strict=True):
                np.subtract(plane, value, out=spare)
                spare *= scale
                spare += value
                store(spare, result)


def _value_and_chroma(planes: Array, value: Array, chroma: Array) -> None:
    """The largest channel of each pixel, and how far the smallest lies below it."""
    value[...] = chroma[...] = planes[0]
    for plane in planes[1:]:
        np.maximum(value, plane, out=value)
        np.minimum(chroma, plane, out=chroma)
    np.subtract(value, chroma, out=chroma)

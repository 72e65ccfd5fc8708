"""Greyscale, brightness and contrast. uint8 gets Pillow's pixels; float32 runs from 0 to 1."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from plait._pixels import Adjustment, adjust
from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.interface import Array, World
from plait.graph.ops.image.layouts import dim_of, image_spec
from plait.graph.ops.image.per_image import PerImage, largest_size, through_pillow
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.staging import staged, staging_bytes
from plait.graph.ops.image.strips import planes_of, strip_bytes, strips, weigh
from plait.graph.spec import Spec
from plait.graph.value import Value

if TYPE_CHECKING:
    from PIL.Image import Image

GREY_WEIGHTS = {1: (1.0,), 3: (0.299, 0.587, 0.114)}


def grayscale(image: Value, num_output_channels: int = 1) -> Value:
    """0.299 R + 0.587 G + 0.114 B, in one channel or repeated in three."""
    if (count := whole("num_output_channels", num_output_channels, 1)) not in GREY_WEIGHTS:
        raise GraphError(f"num_output_channels is {count}; allowed: 1 or 3")
    return Grayscale(count).on(image)


def adjust_brightness(image: Value, factor: Any = 1.0, *, delta: Any = 0.0) -> Value:
    """pixel * factor + delta, clamped."""
    scale, shift = Setting("factor", factor, lowest=0), Setting("delta", delta)
    is_zero = shift.constant is not None and shift.constant.shape == () and not shift.constant
    return (Brightness(scale) if is_zero else Brightness(scale, shift)).on(image)


def adjust_contrast(
    image: Value, factor: Any, *, per_channel: bool = False, mean: Any = None
) -> Value:
    """(pixel - mean) * factor + mean, clamped.

    The mean is that of the image's grey, of each channel, or given: one, or one for each channel.
    """
    settings = [Setting("factor", factor, lowest=0)]
    if mean is not None:
        if per_channel:
            raise GraphError("per_channel has the means measured, so it cannot go with mean")
        settings.append(Setting("mean", mean, [(), (1,), (3,)]))
    return Contrast(per_channel, *settings).on(image)


class Recolouring(PerImage):
    channels = tuple(GREY_WEIGHTS)
    float_planes: ClassVar[int] = 0  # of workspace
    adjustment: ClassVar[Adjustment]  # the kernel for bytes, which takes the first setting

    def __init__(self, *settings: Setting) -> None:
        self.settings = settings

    def on_bytes(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        staged(adjust, source, target, workspace, [(self.adjustment, float(settings[0]))])

    @abstractmethod
    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        pass

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        image = operands[0]
        if image.dtype == np.uint8:
            return staging_bytes(image, image)
        return strip_bytes(self.float_planes, *largest_size(image))

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        if source.dtype == np.uint8:
            self.on_bytes(source, target, workspace, *settings)
        else:
            self.on_floats(source, target, workspace, *settings)


class Grayscale(Recolouring):
    name = "grayscale"
    float_planes = 2

    def __init__(self, count: int) -> None:
        self.count = count

    def bounds(self, image: Spec) -> Spec:
        return image_spec(image, channels=self.count)

    def output_shape(self, shape: tuple[int, ...], layout: str, *settings: Array) -> Sequence[int]:
        return [self.count if axis == "C" else n for axis, n in zip(layout, shape, strict=True)]

    def needs_pillow(self, image: Spec) -> bool:
        return image.dtype == np.uint8

    def on_bytes(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        through_pillow(source, target, lambda image: image.convert("L"))

    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        for rows, (grey, spare) in strips(workspace, self.float_planes, *source.shape[:2]):
            weigh(planes_of(source[rows]), GREY_WEIGHTS[source.shape[2]], grey, spare)
            planes_of(target[rows])[...] = grey


class Brightness(Recolouring):
    name = "adjust_brightness"
    adjustment = Adjustment.brightness

    def needs_pillow(self, image: Spec) -> bool:
        return image.dtype == np.uint8 and len(self.settings) > 1

    def on_bytes(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        if len(settings) == 1:
            super().on_bytes(source, target, workspace, *settings)
            return
        # As ImageEnhance does: in float32, and rounding down.
        factor, delta = map(np.float32, settings)
        table = (np.arange(256, dtype=np.float32) * factor + delta).clip(0, 255).astype(np.uint8)
        through_pillow(source, target, lambda image: image.point(table.tolist() * source.shape[2]))

    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        factor, *delta = map(np.float32, settings)
        np.multiply(source, factor, out=target)
        if delta:
            target += delta[0]
        target.clip(0, 1, out=target)


class Contrast(Recolouring):
    name = "adjust_contrast"
    adjustment = Adjustment.contrast

    def __init__(self, per_channel: bool, *settings: Setting) -> None:
        self.per_channel, self.settings = per_channel, settings

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        if reason := super().refusal(operands, world):
            return reason
        for mean in self.setting_specs(operands)[1:]:
            if mean.max_shape[-1:] == (3,) and dim_of(operands[0], "C").max == 1:
                return "mean has 3 numbers for 1 channel"
        return None

    def needs_pillow(self, image: Spec) -> bool:
        return image.dtype == np.uint8 and (self.per_channel or len(self.settings) > 1)

    def on_bytes(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        if self.per_channel or len(settings) > 1:
            through_pillow(source, target, lambda image: self._about_means(image, *settings))
        else:
            super().on_bytes(source, target, workspace, *settings)

    def _about_means(self, image: "Image", *settings: Array) -> "Image":
        from PIL import Image, ImageStat

        factor, *given = settings
        mean = given[0].clip(0, 255) if given else np.array(ImageStat.Stat(image).mean)
        colour = np.broadcast_to(mean + 0.5, len(image.getbands())).astype(int).tolist()
        return Image.blend(Image.new(image.mode, image.size, tuple(colour)), image, float(factor))

    def on_floats(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        factor, *given = settings
        planes = planes_of(source)
        if given:
            means = given[0]
        else:
            means = np.array([plane.mean(dtype=np.float64) for plane in planes])
            if not self.per_channel:
                means = means @ GREY_WEIGHTS[len(planes)]
        means = np.broadcast_to(means, len(planes)).astype(np.float32)
        for plane, mean, result in zip(planes, means, planes_of(target), strict=True):
            blend(mean, plane, factor, result)


def blend(base: Array, plane: Array, factor: Array, out: Array) -> None:
    """Factor 0 gives `base` and factor 1 `plane`."""
    np.subtract(plane, base, out=out)
    out *= np.float32(factor)
    out += base
    out.clip(0, 1, out=out)

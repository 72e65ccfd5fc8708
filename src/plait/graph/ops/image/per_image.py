"""The frame of an operator that treats each image of a batch on its own, in any layout."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.layouts import (
    PIXEL_DTYPES,
    dim_of,
    each_image,
    image_refusal,
    layout_of,
    require_image_extra,
)
from plait.graph.ops.image.settings import Fill, Setting
from plait.graph.spec import Spec
from plait.graph.value import Value, apply

if TYPE_CHECKING:
    from PIL.Image import Image


class PerImage(Operator):
    """The base of the operators that treat each image of a batch on its own.

    Its operands are the images, and then those of its settings that are values of the graph.
    """

    dtypes: ClassVar[tuple[str, ...] | None] = PIXEL_DTYPES
    channels: ClassVar[tuple[int, ...] | None] = None
    settings: tuple[Setting, ...] = ()
    fill = Fill(0)

    def on(self, image: Value) -> Value:
        return apply(self, image, *(each.value for each in self.settings if each.value is not None))

    def needs_pillow(self, image: Spec) -> bool:
        return False

    def bounds(self, image: Spec) -> Spec:
        return image

    def output_shape(self, shape: tuple[int, ...], layout: str, *settings: Array) -> Sequence[int]:
        """Each setting has a row for each image."""
        return shape

    @abstractmethod
    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        """Both images are views in HWC, and the target is not empty."""

    def setting_specs(self, operands: Sequence[Spec]) -> list[Spec]:
        values = iter(operands[1:])
        return [
            next(values) if each.constant is None else Spec(each.constant.shape, np.float64)
            for each in self.settings
        ]

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        image = operands[0]
        if reason := image_refusal(image, self.dtypes, self.channels) or self.fill.refusal(image):
            return reason
        pairs = zip(self.settings, self.setting_specs(operands), strict=True)
        return next(filter(None, (each.refusal(spec, image) for each, spec in pairs)), None)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        if self.needs_pillow(operands[0]):
            require_image_extra("PIL")
        return self.bounds(operands[0])

    def run(self, context: Context, *operands: Array) -> Array:
        images, values, layout = operands[0], iter(operands[1:]), layout_of(context.spec)
        count = len(images) if layout[0] == "N" else 1
        settings = [
            each.for_images(next(values) if each.constant is None else each.constant, count)
            for each in self.settings
        ]
        output = context.output(self.output_shape(images.shape, layout, *settings))
        if output.size:
            for number, (source, target) in enumerate(each_image(images, output, layout)):
                own = (rows[number] for rows in settings)
                self.transform(source, target, context.workspace, *own)
        return output


def largest_size(image: Spec) -> tuple[int, int]:
    return dim_of(image, "H").max, dim_of(image, "W").max


def through_pillow(source: Array, target: Array, change: Callable[["Image"], "Image"]) -> None:
    """Both are in HWC, with one channel or with three of uint8. A grey result fills them all."""
    from PIL import Image

    changed = change(Image.fromarray(source[..., 0] if source.shape[2] == 1 else source))
    target[...] = np.atleast_3d(np.asarray(changed))

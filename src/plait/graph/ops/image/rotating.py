"""Rotation, with Pillow's geometry."""

from collections.abc import Sequence
from math import ceil, cos, floor, hypot, radians, sin
from typing import Any

import numpy as np

from plait.graph.errors import GraphError
from plait.graph.interface import Array, World
from plait.graph.ops.image.layouts import dim_of, image_spec, max_pixels, size_in, with_size
from plait.graph.ops.image.per_image import largest_size
from plait.graph.ops.image.sampling import Sampler
from plait.graph.ops.image.settings import Setting, as_numbers
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value

Size = tuple[int, int]
SLACK = 3  # pixels: each side of the expanded box is rounded outwards, after inexact arithmetic
FARTHEST_CENTER = 1e9


def rotate(
    image: Value,
    angle: Any,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
    *,
    padding_mode: str = "constant",
) -> Value:
    """By degrees, anticlockwise, about `center` (x, y) or else the middle.

    With `expand` the output is as large as the rotated image.
    """
    point = None if center is None else as_numbers("center", center)
    if point is not None and not (point.shape == (2,) and (abs(point) <= FARTHEST_CENTER).all()):
        raise GraphError(f"center is {center!r}; allowed: (x, y), within {FARTHEST_CENTER:g}")
    setting = Setting("angle", angle)
    return Rotate(setting, expand, point, interpolation, fill, padding_mode).on(image)


class Rotate(Sampler):
    name = "rotate"

    def __init__(self, angle: Setting, expand: bool, center: Array | None, *look: Any) -> None:
        super().__init__(*look)
        self.settings, self.expand, self.center = (angle,), expand, center

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        [angle] = self.setting_specs(operands)
        if self.expand and angle.max_elements > 1:
            return "with expand a batch takes one angle, because its images have one size"
        return super().refusal(operands, world)

    def bounds(self, image: Spec) -> Spec:
        if not self.expand:
            return image
        (height, width), given = largest_size(image), self.settings[0].constant
        if given is None:
            rows = columns = hypot(height, width)
            skew = 0.5
        else:
            angle, dims = given.item(), (dim_of(image, "H"), dim_of(image, "W"))
            if self._is_square_turn(angle):
                return image_spec(
                    image, *dims[:: -1 if angle % 180 else 1], pixels=max_pixels(image)
                )
            if all(dim.is_static for dim in dims):
                return image_spec(image, *self._size(angle, (height, width)))
            along, across = map(abs, _cos_sin(angle))
            rows, columns = height * along + width * across, width * along + height * across
            skew = along * across
        # The box's area is the image's, and four triangles.
        area = max_pixels(image) + skew * (height**2 + width**2)
        pixels = ceil(area + SLACK * (rows + columns + SLACK))
        return image_spec(image, Dim(int(rows) + SLACK), Dim(int(columns) + SLACK), pixels=pixels)

    def output_shape(self, shape: tuple[int, ...], layout: str, *settings: Array) -> Sequence[int]:
        if not self.expand:
            return shape
        [angles], given = settings, self.settings[0].constant
        angle = given.item() if given is not None else angles[0] if len(angles) else 0
        return with_size(shape, layout, *self._size(angle, size_in(shape, layout)))

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        matrix = self._to_input(float(settings[0]), (source.shape[0], source.shape[1]))
        if self.expand:
            more_rows, more_columns = np.subtract(target.shape[:2], source.shape[:2])
            matrix[:2, 2] = _moved(matrix, -more_columns / 2, -more_rows / 2)
        self.sample(source, target, workspace, matrix)

    def _is_square_turn(self, angle: float) -> bool:
        return self.center is None and angle % 90 == 0

    def _to_input(self, angle: float, size: Size) -> Array:
        x, y = (size[1] / 2, size[0] / 2) if self.center is None else self.center
        cosine, sine = _cos_sin(angle)
        across, down = sine * y - cosine * x + x, -sine * x - cosine * y + y
        return np.array([[cosine, -sine, across], [sine, cosine, down], [0, 0, 1]])

    def _size(self, angle: float, size: Size) -> Size:
        height, width = size
        if self._is_square_turn(angle):
            return (width, height) if angle % 180 else size
        matrix = self._to_input(angle, size)
        xs, ys = np.transpose([_moved(matrix, x, y) for x in (0, width) for y in (0, height)])
        return ceil(ys.max()) - floor(ys.min()), ceil(xs.max()) - floor(xs.min())


def _cos_sin(angle: float) -> tuple[float, float]:
    """Rounded, so that right angles are exact."""
    turn = radians(angle % 360)
    return round(cos(turn), 15), round(sin(turn), 15)


def _moved(matrix: Array, x: float, y: float) -> Array:
    return np.asarray(matrix[:2, 0] * x + matrix[:2, 1] * y + matrix[:2, 2])

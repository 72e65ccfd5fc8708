"""Affine and perspective warps. See `sampling` for the coordinates."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from plait.graph.attributes import pair
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array
from plait.graph.ops.image.layouts import image_spec, with_size
from plait.graph.ops.image.sampling import Sampler
from plait.graph.ops.image.settings import LARGEST, Setting
from plait.graph.spec import Spec
from plait.graph.value import Value

Size = int | Sequence[int] | None


def warp_affine(
    image: Value,
    matrix: Any,
    size: Size = None,
    interpolation: str = "bilinear",
    *,
    inverse: bool = False,
    fill: Any = 0,
    padding_mode: str = "constant",
) -> Value:
    """The 2x3 `matrix` takes a point (x, y, 1) of the input to the output; `inverse` says that it
    goes the other way. The output's `size` is (height, width), by default the input's.
    """
    setting = Setting("matrix", matrix, [(2, 3)])
    return Warp("warp_affine", setting, size, inverse, interpolation, fill, padding_mode).on(image)


def warp_perspective(
    image: Value,
    matrix: Any,
    size: Size = None,
    interpolation: str = "bilinear",
    *,
    inverse: bool = False,
    fill: Any = 0,
    padding_mode: str = "constant",
) -> Value:
    """As `warp_affine`, with a 3x3 matrix."""
    setting = Setting("matrix", matrix, [(3, 3)])
    warp = Warp("warp_perspective", setting, size, inverse, interpolation, fill, padding_mode)
    return warp.on(image)


class Warp(Sampler):
    def __init__(self, name: str, matrix: Setting, size: Size, inverse: bool, *look: Any) -> None:
        super().__init__(*look)
        self.name, self.settings, self.inverse = name, (matrix,), inverse
        self.size = None if size is None else pair("size", size)
        if matrix.constant is not None:
            for each in matrix.constant.reshape(-1, *matrix.constant.shape[-2:]):
                self._to_input(each, GraphError)

    def bounds(self, image: Spec) -> Spec:
        return image if self.size is None else image_spec(image, *self.size)

    def output_shape(self, shape: tuple[int, ...], layout: str, *settings: Array) -> Sequence[int]:
        return shape if self.size is None else with_size(shape, layout, *self.size)

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        self.sample(source, target, workspace, self._to_input(settings[0], InputError))

    def _to_input(self, given: Array, error: type[Exception]) -> Array:
        matrix = np.eye(3)
        matrix[: len(given)] = given
        if self.inverse:
            return matrix
        with suppress(np.linalg.LinAlgError):
            if (abs(inverse := np.linalg.inv(matrix)) <= LARGEST).all():
                return inverse
        raise error(f"the matrix {given.tolist()} has no inverse")

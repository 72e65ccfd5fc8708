"""From semi-planar 4:2:0 frames to RGB. Pillow reads neither their planes nor their strides."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.graph.attributes import choice
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.strips import planes_of, store, strip_bytes, strips, weigh
from plait.graph.spec import YUV_LAYOUTS, Spec
from plait.graph.value import Value, apply

# The shares of red and blue in the luma.
STANDARDS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
PLANES = 5


def yuv_to_rgb(
    frame: Value,
    standard: str = "bt601",
    *,
    full_range: bool = False,
    matrix: Any = None,
    bgr: bool = False,
) -> Value:
    """A frame of `Graph.yuv_input` as uint8 in HWC. Each chroma sample serves 2x2 pixels.

    A 3x4 `matrix` replaces the standard and the range: it takes the bytes (Y, U, V, 1) to R, G, B.
    """
    red, blue = STANDARDS[choice("standard", str(standard).replace(".", ""), STANDARDS)]
    if matrix is None:
        matrix = _standard_matrix(red, blue, full_range)
    setting = Setting("matrix", matrix, [(3, 4)])
    if setting.constant is not None and setting.constant.ndim != 2:
        raise GraphError(f"the shape of matrix is {setting.constant.shape}; allowed: (3, 4)")
    operands = [frame] if setting.value is None else [frame, setting.value]
    return apply(YuvToRgb(setting, bgr), *operands)


class YuvToRgb(Operator):
    name = "yuv_to_rgb"

    def __init__(self, matrix: Setting, bgr: bool) -> None:
        self.matrix, self.bgr = matrix, bgr

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        frame, *matrices = operands
        if frame.layout not in YUV_LAYOUTS or frame.dtype != np.uint8:
            return "it takes a frame in NV12 or NV21, from Graph.yuv_input"
        return self.matrix.refusal(matrices[0], _rgb(frame)) if matrices else None

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return _rgb(operands[0])

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return strip_bytes(PLANES, *_rgb(operands[0]).max_shape[:2])

    def run(self, context: Context, *operands: Array) -> Array:
        frame, given = operands[0], operands[-1]
        [matrix] = self.matrix.for_images(
            given if self.matrix.constant is None else self.matrix.constant, 1
        )
        output = context.output(context.spec.max_shape)
        height, width, _ = output.shape
        chroma, is_v_first = frame[len(frame) * 2 // 3 :], context.operands[0].layout == "NV21"
        for rows, scratch in strips(context.workspace, PLANES, height, width):
            luma, first, second, total, spare = scratch
            luma[...] = frame[rows, :width]
            for offset, plane in enumerate((first, second)):
                _repeat(chroma[:, offset::2], rows.start, plane)
            yuv = (luma, second, first) if is_v_first else (luma, first, second)
            results = planes_of(output[rows])[:: -1 if self.bgr else 1]
            for (*weights, shift), result in zip(matrix, results, strict=True):
                weigh(yuv, weights, total, spare)
                total += np.float32(shift)
                store(total, result)
        return output


def _rgb(frame: Spec) -> Spec:
    assert frame.picture is not None
    return Spec((*frame.picture, 3), np.uint8, "HWC")


def _repeat(samples: Array, top: int, plane: Array) -> None:
    """Fills the rows of a strip, which start at `top`, with the samples that they share."""
    for row in range(2):
        for column in range(2):
            quarter = plane[row::2, column::2]
            quarter[...] = samples[(top + row) // 2 :][: len(quarter), : quarter.shape[1]]


def _standard_matrix(red: float, blue: float, full_range: bool) -> Array:
    black, luma_scale, chroma_scale = (0, 1, 1) if full_range else (16, 255 / 219, 255 / 224)
    luma = np.array([1, 0, 0, -black]) * luma_scale
    to_red = luma + np.array([0, 0, 1, -128]) * chroma_scale * 2 * (1 - red)
    to_blue = luma + np.array([0, 1, 0, -128]) * chroma_scale * 2 * (1 - blue)
    to_green = (luma - red * to_red - blue * to_blue) / (1 - red - blue)
    return np.array([to_red, to_green, to_blue])

"""Reads an image through a matrix that takes points of the output to points of the input.

A point is (x, y, 1). The origin is the top left corner of the first pixel, whose centre is thus
(0.5, 0.5).
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._pixels import warp_affine
from plait.graph.attributes import choice
from plait.graph.errors import InputError
from plait.graph.interface import Array, World
from plait.graph.ops.image.per_image import PerImage, largest_size, through_pillow
from plait.graph.ops.image.settings import Fill
from plait.graph.ops.image.staging import staged, staging_bytes
from plait.graph.ops.image.strips import planes_of, strip_bytes, strip_rows
from plait.graph.spec import Spec

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow divides by the matrix's last entry, which a valid matrix may have at 0.
NEARLY_ZERO = 1e-100
EDGE_PLANES = 8  # of 8 bytes a number


class Sampler(PerImage):
    def __init__(self, interpolation: Any, fill: Any, padding_mode: str) -> None:
        self.interpolation = choice("interpolation", interpolation, ("nearest", "bilinear"))
        self.padding_mode = choice("padding_mode", padding_mode, ("constant", "edge"))
        self.fill = Fill(fill)

    def needs_pillow(self, image: Spec) -> bool:
        return self.padding_mode == "constant"

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        image, result = operands[0], self.bounds(operands[0])
        if self.padding_mode == "constant":
            return staging_bytes(image, result) if image.dtype == np.uint8 else 0
        return strip_bytes(2 * EDGE_PLANES, *largest_size(result))

    def sample(self, source: Array, target: Array, workspace: Array, matrix: Array) -> None:
        if not source.size:
            raise InputError(f"the image is empty: its size is {source.shape[:2]}")
        if self.padding_mode == "edge":
            _sample_to_edge(source, target, workspace, matrix, self.interpolation)
            return
        channels = source.shape[2]
        if source.dtype == np.uint8 and channels in (1, 3) and matrix[2].tolist() == [0, 0, 1]:
            levels = [*map(int, self.fill.colour.tolist())] * 3
            look = self.interpolation == "bilinear", levels[:3]
            if staged(warp_affine, source, target, workspace, matrix[:2].ravel().tolist(), *look):
                return
        colour = np.broadcast_to(self.fill.colour, channels).astype(source.dtype).tolist()
        warp = partial(self._warp, (target.shape[1], target.shape[0]), matrix)
        if channels == 3 and source.dtype == np.uint8:
            through_pillow(source, target, partial(warp, tuple(colour)))
            return
        for channel, level in enumerate(colour):
            one = np.s_[..., channel : channel + 1]
            through_pillow(source[one], target[one], partial(warp, level))

    def _warp(self, size: tuple[int, int], matrix: Array, colour: Any, image: "Image") -> "Image":
        from PIL.Image import Resampling, Transform

        *entries, last = matrix.ravel().tolist()
        entries = [entry / (last if abs(last) > NEARLY_ZERO else NEARLY_ZERO) for entry in entries]
        method = Transform.PERSPECTIVE if any(entries[6:]) else Transform.AFFINE
        resampling = Resampling[self.interpolation.upper()]
        return image.transform(size, method, entries, resampling, fillcolor=colour)


def _sample_to_edge(
    source: Array, target: Array, workspace: Array, matrix: Array, interpolation: str
) -> None:
    """Pillow has no such border. Inside the image this follows its rules, and so rounds down."""
    height, width = target.shape[:2]
    last_row, last_column = source.shape[0] - 1, source.shape[1] - 1
    is_bilinear = interpolation == "bilinear"
    for rows in strip_rows(height, width):
        scratch = np.ndarray((EDGE_PLANES, rows.stop - rows.start, width), np.float64, workspace)
        x, y, upper, lower = scratch[:4]
        left, top, right, bottom = scratch[4:].view(np.int64)
        across, down = np.arange(width) + 0.5, np.arange(rows.start, rows.stop)[:, None] + 0.5
        for plane, (by_x, by_y, shift) in zip((x, y, upper), matrix, strict=True):
            np.add(by_x * across, by_y * down + shift, out=plane)
        axes = (x, left, right, last_column), (y, top, bottom, last_row)
        for position, first, second, last in axes:
            with np.errstate(all="ignore"):
                position /= upper
            position -= 0.5 * is_bilinear
            # Unlike clip, fmax also gets rid of the NaN of a point on the horizon.
            first[...] = np.fmin(np.fmax(position, 0, out=position), last, out=position)
            np.minimum(np.add(first, 1, out=second), last, out=second)
            position -= first
        for plane, result in zip(planes_of(source), planes_of(target[rows]), strict=True):
            if is_bilinear:
                _between(plane[top, left], plane[top, right], x, upper)
                _between(plane[bottom, left], plane[bottom, right], x, lower)
                result[...] = _between(upper, lower, y, lower)
            else:
                result[...] = plane[top, left]


def _between(first: Array, second: Array, share: Array, out: Array) -> Array:
    np.subtract(second, first, out=out, dtype=out.dtype)
    out *= share
    out += first
    return out

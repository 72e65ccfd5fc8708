"""Gaussian blur. Pillow's has no kernel size, so torchvision too convolves for itself."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plait.graph.attributes import choice, pair
from plait.graph.errors import GraphError
from plait.graph.interface import Array, World
from plait.graph.ops.image.opencv import load_opencv, opencv_for
from plait.graph.ops.image.padding import PADDING_MODES, Margins, pad_into, padded_pixels
from plait.graph.ops.image.per_image import PerImage, largest_size
from plait.graph.ops.image.settings import Setting
from plait.graph.ops.image.strips import store, strip_bytes, strips, weigh
from plait.graph.spec import Spec, aligned
from plait.graph.value import Value

MAX_KERNEL = 1023
LEAST_SIGMA = 1e-30
OPENCV_BORDERS = {
    "constant": "BORDER_CONSTANT",
    "edge": "BORDER_REPLICATE",
    "reflect": "BORDER_REFLECT_101",
    "symmetric": "BORDER_REFLECT",
}


def gaussian_blur(
    image: Value,
    kernel_size: int | Sequence[int],
    sigma: Any = None,
    *,
    padding_mode: str = "reflect",
) -> Value:
    """`kernel_size` and `sigma` are one number, or (x, y). Sigma defaults to 0.15 * size + 0.35."""
    sizes = pair("kernel_size", kernel_size)
    if any(size % 2 == 0 or size > MAX_KERNEL for size in sizes):
        raise GraphError(f"kernel_size is {kernel_size!r}; allowed: odd numbers up to {MAX_KERNEL}")
    if sigma is None:
        sigma = [0.15 * size + 0.35 for size in sizes]
    sigmas = [sigma] if isinstance(sigma, Value) or not np.iterable(sigma) else list(sigma)
    if len(sigmas) not in (1, 2):
        raise GraphError(f"sigma is {sigma!r}; allowed: a number, or two")
    settings = tuple(Setting("sigma", each, lowest=LEAST_SIGMA) for each in sigmas)
    mode = choice("padding_mode", padding_mode, PADDING_MODES)
    return GaussianBlur(sizes, settings, mode).on(image)


class GaussianBlur(PerImage):
    """A Gaussian blur. Its workspace holds one padded channel, and then the strips."""

    name = "gaussian_blur"

    def __init__(self, sizes: tuple[int, int], sigmas: tuple[Setting, ...], mode: str) -> None:
        self.sizes, self.settings, self.mode = sizes, sigmas, mode
        self.margins = Margins(*[size // 2 for size in sizes] * 2)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        load_opencv()
        return super().infer(operands, world)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        image = operands[0]
        height, width = largest_size(image)
        padded = aligned(padded_pixels(image, self.margins) * image.dtype.itemsize)
        return padded + strip_bytes(3, height, width + self.margins.size[1])

    def transform(self, source: Array, target: Array, workspace: Array, *settings: Array) -> None:
        height, width, channels = source.shape
        across = _kernel(self.sizes[0], float(settings[0]))
        down = _kernel(self.sizes[1], float(settings[-1]))
        if cv2 := opencv_for(source, target):
            # Its GaussianBlur would round the weights to 8 bits, and start threads.
            border = getattr(cv2, OPENCV_BORDERS[self.mode])
            cv2.sepFilter2D(source, -1, across, down, target, borderType=border)
            return
        more_rows, more_columns = self.margins.size
        padded = np.ndarray((height + more_rows, width + more_columns, 1), source.dtype, workspace)
        rest = workspace[aligned(padded.nbytes) :]
        for channel in range(channels):
            pad_into(source[..., channel, None], padded, self.margins, self.mode, self.fill)
            for rows, (tall, both, spare) in strips(rest, 3, height, width + more_columns):
                weigh((padded[y:, :, 0][rows] for y in range(len(down))), down, tall, spare)
                shifted = (tall[:, x : x + width] for x in range(len(across)))
                weigh(shifted, across, both[:, :width], spare[:, :width])
                store(both[:, :width], target[rows, :, channel])


@lru_cache(maxsize=16)
def _kernel(size: int, sigma: float) -> Array:
    weights = np.exp(-0.5 * np.square((np.arange(size) - size // 2) / sigma))
    return np.asarray(weights / weights.sum(), np.float32)

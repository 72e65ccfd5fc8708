from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

_Array = np.ndarray[Any, Any]

class Filter(Enum):
    nearest = 0
    bilinear = 1
    bicubic = 2
    area = 3
    lanczos = 4

class Adjustment(Enum):
    brightness = 0
    contrast = 1
    saturation = 2
    sharpness = 3
    hue = 4
    posterize = 5
    solarize = 6
    autocontrast = 7
    equalize = 8

class ColourSpace(Enum):
    L = 1
    RGB = 6
    BGR = 8

class Vectors(Enum):
    portable = 0
    avx2 = 1
    avx512 = 2

class JpegLibrary:
    @staticmethod
    def linked_to(path: str, /) -> JpegLibrary | None:
        """The libjpeg of a loaded extension module, if it can decode a part of a file."""

    def decode(
        self,
        file: _Array,
        size: tuple[int, int],
        box: tuple[int, int, int, int],
        space: ColourSpace,
        memory: _Array,
    ) -> tuple[int, int] | None:
        """Decode (top, left, height, width) of an image of `size` into the bytes of `memory`.

        Gives the box's offset and the step of its rows, or None if the whole file must be decoded.
        """

def limit_vectors(widest: Vectors, /) -> None:
    """For the tests: the kernels of the whole process use nothing wider."""

def adjust(source: _Array, target: _Array, steps: Sequence[tuple[Adjustment, float]]) -> None:
    """Take these steps in turn. The images are dense uint8 in HWC, with 1 or 3 channels.

    They may be the same. Sharpness needs two images, and must come first.
    """

def warp_affine(
    source: _Array, target: _Array, matrix: Sequence[float], is_bilinear: bool, fill: Sequence[int]
) -> bool:
    """The images are as for `adjust`. The six numbers map the target to the source.

    `fill` has three levels. False if the sizes or the coordinates are beyond the kernel.
    """

def scratch_elements(
    source_height: int, source_width: int, target_height: int, target_width: int, channels: int, /
) -> int:
    """What `resample` needs for images up to these sizes."""

def resample(
    source: _Array,
    target: _Array,
    size: tuple[int, int],
    corner: tuple[int, int],
    filter: Filter,
    scratch: _Array,
) -> None:
    """Fill `target` with the window at `corner` of `source` resized to `size`.

    Both are HWC with dense rows, and uint8 or float32. `scratch` is bytes.
    """

def look_up(source: _Array, tables: _Array, target: _Array) -> None:
    """Map uint8 [images, channels, pixels] through one table of 256, or one for each channel.

    The tables and the target are dense, and uint16 or uint32.
    """

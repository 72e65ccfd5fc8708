"""Decodes only a box of a JPEG file. Neither Pillow nor simplejpeg has a call for that.

Pillow's wheels bring libjpeg-turbo as a shared library, which has. With a Pillow that is built on
another libjpeg, whole files are decoded.
"""

from functools import cache

import numpy as np

from plait._pixels import ColourSpace, JpegLibrary
from plait.graph.interface import Array


def decode_box(
    data: Array, size: tuple[int, int], box: tuple[int, int, int, int], mode: str, memory: Array
) -> Array | None:
    """A view into `memory`, or None if only decoding the whole file can tell what it holds."""
    library = _library()
    place = library.decode(data, size, box, ColourSpace[mode], memory) if library else None
    if place is None:
        return None
    (offset, step), channels = place, 1 if mode == "L" else 3
    return np.ndarray((box[2], box[3], channels), np.uint8, memory, offset, (step, channels, 1))


@cache
def _library() -> JpegLibrary | None:
    from PIL import _imaging

    return JpegLibrary.linked_to(getattr(_imaging, "__file__", ""))

"""OpenCV, for the operators whose pixels it keeps. Without it NumPy does the same work."""

from functools import cache
from typing import Any

import numpy as np

from plait.graph.interface import Array

DTYPES = (np.dtype(np.uint8), np.dtype(np.float32))
MAX_CHANNELS = 4
MAX_BYTES = (1 << 31) - 1  # It counts in C's int.


def opencv_for(source: Array, target: Array) -> Any:
    """The module, if it is installed and takes these images in HWC as they lie. Otherwise None.

    Call only functions that stay on the calling thread: the limit on OpenCV's threads is global.
    """
    is_dense = source.flags.c_contiguous and target.flags.c_contiguous and source.flags.aligned
    is_small = source.shape[2] <= MAX_CHANNELS and source.nbytes <= MAX_BYTES
    return load_opencv() if is_dense and is_small and source.dtype in DTYPES else None


@cache
def load_opencv() -> Any:
    """Operators first call it from `infer`, so that no run pays for the import."""
    try:
        import cv2
    except ImportError:
        return None
    return cv2

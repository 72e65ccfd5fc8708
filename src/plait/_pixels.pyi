from enum import Enum
from typing import Any

import numpy as np

_Array = np.ndarray[Any, Any]

class Filter(Enum):
    nearest = 0
    bilinear = 1
    bicubic = 2
    area = 3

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
    portable: bool = False,
) -> None:
    """Fill `target` with the window at `corner` of `source` resized to `size`.

    Both are HWC with dense rows, and uint8 or float32. `scratch` is bytes.
    """

def look_up(source: _Array, tables: _Array, target: _Array) -> None:
    """Map uint8 [images, channels, pixels] through one table of 256, or one for each channel.

    The tables and the target are dense, and uint16 or uint32.
    """

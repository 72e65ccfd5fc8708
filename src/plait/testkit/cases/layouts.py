"""The names of the ways in which a tensor may lie in memory. PyTorch is not needed here."""

from collections.abc import Sequence
from typing import Literal, get_args

Layout = Literal["contiguous", "transposed", "channels_last", "broadcast", "offset", "strided"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


def has_effect(layout: str, shape: Sequence[int]) -> bool:
    """Whether a tensor of this shape then differs from a contiguous one."""
    long_axes = sum(extent > 1 for extent in shape)
    if layout == "contiguous" or 0 in shape:
        return False
    if layout == "channels_last":
        return len(shape) in (4, 5) and shape[1] > 1 and max(shape[2:]) > 1
    return long_axes >= {"transposed": 2, "offset": 0}.get(layout, 1)

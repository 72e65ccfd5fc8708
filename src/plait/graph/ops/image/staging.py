"""Gives the kernels for bytes what they take: dense images with their channels last."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from plait.graph.interface import Array
from plait.graph.ops.image.layouts import dim_of, layout_of, max_pixels
from plait.graph.spec import Spec, aligned

Result = TypeVar("Result")


def image_bytes(spec: Spec) -> int:
    """Room for one image of a batch."""
    return aligned(max_pixels(spec) * dim_of(spec, "C").max * spec.dtype.itemsize)


def staging_bytes(source: Spec, target: Spec) -> int:
    return 0 if layout_of(source)[-1] == "C" else image_bytes(source) + image_bytes(target)


def staged(
    kernel: Callable[..., Result], source: Array, target: Array, workspace: Array, *arguments: Any
) -> Result:
    """Calls `kernel(source, target, *arguments)`, on copies if the views in HWC are not dense."""
    if source.flags.c_contiguous and target.flags.c_contiguous:
        return kernel(source, target, *arguments)
    before = np.ndarray(source.shape, source.dtype, workspace)
    after = np.ndarray(target.shape, target.dtype, workspace, aligned(before.nbytes))
    # Plane by plane, because NumPy is slow to copy a few channels at a time.
    for channel in range(source.shape[2]):
        before[..., channel] = source[..., channel]
    result = kernel(before, after, *arguments)
    target[...] = after
    return result

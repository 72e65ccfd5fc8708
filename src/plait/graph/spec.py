"""What is known of a tensor before anything runs: bounds on its shape, its dtype, its layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from plait.graph.attributes import whole
from plait.graph.errors import GraphError

ALIGNMENT = 128
MAX_BYTES = (1 << 63) - 1
MAX_DIMS = 32
UNKNOWN_EXTENT, UNKNOWN_RANK = -1, -2
IMAGE_LAYOUTS = ("HWC", "CHW", "NHWC", "NCHW")
YUV_LAYOUTS = ("NV12", "NV21")


@dataclass(frozen=True)
class Dim:
    """An extent that may differ from run to run. Memory is reserved for its maximum."""

    max: int = UNKNOWN_EXTENT
    min: int = 0

    @property
    def is_static(self) -> bool:
        return self.min == self.max

    def __contains__(self, extent: int) -> bool:
        return self.min <= extent <= self.max

    def __str__(self) -> str:
        return str(self.max) if self.is_static else f"{self.min}..{self.max}"


@dataclass(frozen=True, init=False)
class Spec:
    """The bounds of a tensor's shape, with its dtype and layout.

    Tensors are dense and in C order.

    `max_elements` may be less than the product of the maxima, where they cannot all be reached at
    once. `picture` is the height and width that lie inside a YUV frame's strides. An `optional`
    tensor may be missing from a run.
    """

    shape: tuple[Dim, ...]
    dtype: np.dtype[Any]
    layout: str | None
    max_elements: int
    picture: tuple[int, int] | None
    optional: bool

    def __init__(
        self,
        shape: Sequence[int | Dim | None] | None,
        dtype: Any,
        layout: str | None = None,
        max_elements: int | None = None,
        picture: tuple[int, int] | None = None,
        optional: bool = False,
    ) -> None:
        dims = _dims(shape)
        most = prod(dim.max for dim in dims)
        if layout is not None:
            layout = _layout(layout, len(dims), picture)
        values = (dims, as_dtype(dtype), layout, min(most, max_elements or most), picture, optional)
        vars(self).update(zip(self.__dataclass_fields__, values, strict=True))
        if self.reserved_bytes > MAX_BYTES or any(dim.max > MAX_BYTES for dim in dims):
            raise GraphError(f"the size of {self} overflows: the limit is {MAX_BYTES} bytes")

    @property
    def max_shape(self) -> tuple[int, ...]:
        return tuple(dim.max for dim in self.shape)

    @property
    def max_bytes(self) -> int:
        return self.max_elements * self.dtype.itemsize

    @property
    def reserved_bytes(self) -> int:
        return aligned(self.max_bytes)

    def with_dtype(self, dtype: Any) -> "Spec":
        return replace(self, dtype=dtype)

    def admits(self, shape: tuple[int, ...]) -> bool:
        return (
            len(shape) == len(self.shape)
            and all(map(Dim.__contains__, self.shape, shape))
            and prod(shape) <= self.max_elements
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}] {self.layout or ''}".rstrip()


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def as_dtype(dtype: Any) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401 (it teaches NumPy those names, and is slow to load)
    try:
        found: np.dtype[Any] | None = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    is_number = found is not None and (found.kind in "biufc" or "float" in found.name)
    if found is None or not is_number or not found.isnative:
        raise GraphError(f"the dtype is {dtype!r}; allowed: numbers or bool, such as 'float32'")
    return found


def _dims(shape: Sequence[int | Dim | None] | None) -> tuple[Dim, ...]:
    if shape is not None and not isinstance(shape, Sequence | np.ndarray):
        raise GraphError(f"the shape is {shape!r}; allowed: a tuple, such as (3, Dim(max=100))")
    if shape is None or list(shape) == [UNKNOWN_RANK]:
        raise GraphError("the rank is unknown, so no memory can be planned; list the dims")
    if len(shape) > MAX_DIMS:
        raise GraphError(f"the shape has {len(shape)} dims; the limit is {MAX_DIMS}")
    # Every dim is read before an unbounded one is named: a wrong one is the graver mistake.
    dims = tuple(_dim(axis, extent) for axis, extent in enumerate(shape))
    for axis, dim in enumerate(dims):
        if dim.max == UNKNOWN_EXTENT:
            raise GraphError(f"dim {axis} is unbounded; give it a maximum, as in Dim(max=1024)")
    return dims


def _dim(axis: int, extent: int | Dim | None) -> Dim:
    if isinstance(extent, Dim):
        if extent.max in (None, UNKNOWN_EXTENT):
            return Dim()
        lowest = whole(f"the minimum of dim {axis}", extent.min)
        return Dim(whole(f"the maximum of dim {axis}", extent.max, lowest), lowest)
    if extent in (None, UNKNOWN_EXTENT):
        return Dim()
    if extent == UNKNOWN_RANK:
        raise GraphError(f"dim {axis} is -2, which means an unknown rank and must stand alone")
    return Dim(*[whole(f"dim {axis}", extent)] * 2)


def _layout(layout: object, dims: int, picture: tuple[int, int] | None) -> str:
    name = str(layout).upper()
    if name in YUV_LAYOUTS and picture is None:
        raise GraphError(f"a frame in {name} has strides; declare it with Graph.yuv_input")
    if name not in IMAGE_LAYOUTS + YUV_LAYOUTS:
        raise GraphError(f"the layout is {layout!r}; allowed: {', '.join(IMAGE_LAYOUTS)}")
    if name in IMAGE_LAYOUTS and len(name) != dims:
        raise GraphError(f"the layout {name} has {len(name)} dims, but the shape has {dims}")
    return name

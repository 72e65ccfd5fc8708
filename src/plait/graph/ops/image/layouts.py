"""What the image operators share: finding an image's axes in any layout, and checking them."""

from collections.abc import Collection, Iterable
from math import prod
from typing import Any

import numpy as np

from plait._util.extras import require_extra
from plait.graph.errors import GraphError
from plait.graph.interface import Array
from plait.graph.spec import IMAGE_LAYOUTS, Dim, Spec

PIXEL_DTYPES = ("uint8", "float32")


def image_refusal(
    spec: Spec,
    dtypes: Collection[str] | None = PIXEL_DTYPES,
    channels: Collection[int] | None = None,
) -> str | None:
    """Why this is not an image with one of these dtypes and counts of channels. None allows any."""
    if spec.layout not in IMAGE_LAYOUTS:
        if spec.layout is not None:
            return f"a frame in {spec.layout} must go through yuv_to_rgb first"
        return f"an image needs an explicit layout, one of {', '.join(IMAGE_LAYOUTS)}"
    if dtypes is not None and spec.dtype.name not in dtypes:
        return f"the dtype must be {' or '.join(dtypes)}"
    found = dim_of(spec, "C")
    if channels is not None and not (found.is_static and found.max in channels):
        return f"it has {found} channels; allowed: {' or '.join(map(str, channels))}"
    return None


def layout_of(spec: Spec) -> str:
    assert spec.layout in IMAGE_LAYOUTS
    return spec.layout


def dim_of(spec: Spec, axis: str) -> Dim:
    """The axis is "N", "H", "W" or "C". A single image counts as a batch of one."""
    layout = layout_of(spec)
    return spec.shape[layout.index(axis)] if axis in layout else Dim(1, 1)


def max_pixels(spec: Spec) -> int:
    """A bound on height times width."""
    least = prod(max(dim_of(spec, axis).min, 1) for axis in "NC")
    return min(dim_of(spec, "H").max * dim_of(spec, "W").max, spec.max_elements // least)


def image_spec(
    spec: Spec,
    height: Dim | int | None = None,
    width: Dim | int | None = None,
    channels: Dim | int | None = None,
    *,
    pixels: int | None = None,
    dtype: Any = None,
    layout: str | None = None,
) -> Spec:
    """`spec` with some of it replaced. `pixels` bounds height times width.

    If height and width both stay, so does their bound.
    """
    if pixels is None and height is None and width is None:
        pixels = max_pixels(spec)
    given = {"N": None, "H": height, "W": width, "C": channels}
    dims = {axis: dim_of(spec, axis) if dim is None else dim for axis, dim in given.items()}
    planes = prod(dim.max if isinstance(dim, Dim) else dim for dim in (dims["N"], dims["C"]))
    layout = layout or layout_of(spec)
    return Spec(
        [dims[axis] for axis in layout],
        spec.dtype if dtype is None else dtype,
        layout,
        None if pixels is None else pixels * planes,
    )


def size_in(shape: tuple[int, ...], layout: str) -> tuple[int, int]:
    """Height and width."""
    axis = layout.index("H")
    return shape[axis], shape[axis + 1]


def size_of(array: Array, layout: str) -> tuple[int, int]:
    return size_in(array.shape, layout)


def with_size(shape: tuple[int, ...], layout: str, height: int, width: int) -> tuple[int, ...]:
    axis = layout.index("H")
    return (*shape[:axis], height, width, *shape[axis + 2 :])


def window(array: Array, layout: str, corner: tuple[int, int], size: tuple[int, int]) -> Array:
    """A view of the rows and columns from (top, left) on."""
    spans = [slice(first, first + count) for first, count in zip(corner, size, strict=True)]
    return array[(*[slice(None)] * layout.index("H"), *spans)]


def as_nhwc(array: Array, layout: str) -> Array:
    """A view, which is not dense if the channels came first."""
    batch = array if layout[0] == "N" else array[np.newaxis]
    return batch if layout[-1] == "C" else batch.transpose(0, 2, 3, 1)


def each_image(source: Array, target: Array, layout: str) -> Iterable[tuple[Array, Array]]:
    """Views in HWC of the images of two tensors in one layout, pair by pair."""
    if layout == "HWC":
        return [(source, target)]
    return zip(as_nhwc(source, layout), as_nhwc(target, layout), strict=True)


def require_image_extra(*modules: str) -> None:
    """For `Operator.infer`, so that compiling names what is missing."""
    require_extra("image", *modules, error=GraphError)

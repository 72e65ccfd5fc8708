"""Reasoning about bounds that the operators on plain tensors share."""

from collections.abc import Sequence

from plait.graph.spec import Dim, Spec


def frame_refusal(operands: Sequence[Spec]) -> str | None:
    if any(spec.picture is not None for spec in operands):
        return "a YUV frame may hold padding; convert it with yuv_to_rgb first"
    return None


def common(dims: Sequence[Dim]) -> Dim | None:
    """The extents that all of them admit, if there are any."""
    lowest, highest = max(dim.min for dim in dims), min(dim.max for dim in dims)
    return Dim(highest, lowest) if lowest <= highest else None


def hull(dims: Sequence[Dim]) -> Dim:
    return Dim(max(dim.max for dim in dims), min(dim.min for dim in dims))


def axes_refusal(axes: Sequence[int], dims: int) -> str | None:
    for axis in axes:
        if not -dims <= axis < dims:
            return f"it has {dims} dims, so there is no axis {axis}"
    if len({axis % dims for axis in axes}) < len(axes):
        return f"an axis is named twice in {tuple(axes)}"
    return None

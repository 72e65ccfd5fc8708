"""The one place where arguments become NumPy arrays."""

import reprlib
from typing import Any

import numpy as np

from plait import _core
from plait.errors import ArgumentError
from plait.runtime import dtypes

Array = np.ndarray[Any, np.dtype[Any]]

_DLPACK_CPU, _DLPACK_PINNED = 1, 3
# Exact overlap is NP-hard. Arrays that this much work cannot tell apart count as overlapping.
_OVERLAP_WORK = 1 << 16


def asarray(x: object) -> Array:
    """`x` as a NumPy array over the same memory. Calls on those are the quickest to repeat."""
    return readable("x", x)


def readable(name: str, value: object) -> Array:
    """A view of an array, DLPack tensor or buffer. It never copies."""
    array = value if type(value) is np.ndarray else _view(name, value)
    dtypes.check_movable(name, array.dtype)
    return array


def writable(name: str, value: object, advice: str = "") -> Array:
    array = readable(name, value)
    flags = array.flags
    if not flags.writeable:
        raise ArgumentError(f"{name} is read-only; allowed: a writable array{advice}")
    if not flags.c_contiguous and _overlaps_itself(array):
        raise ArgumentError(
            f"{name} has shape {array.shape} and strides {array.strides}, so its elements overlap; "
            "allowed: an array whose elements each have their own memory"
        )
    return array


def overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_elements(a: Array, b: Array) -> bool:
    """Whether two arrays with equally many elements are the same memory in the same order."""
    a, b = a.squeeze(), b.squeeze()
    return a.ctypes.data == b.ctypes.data and a.shape == b.shape and a.strides == b.strides


def _view(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, np.generic):
        scalar = np.array(value)
        scalar.flags.writeable = False
        return scalar
    try:
        if type(value).__name__ == "PyCapsule":
            return _core.import_dlpack(value, dtypes.from_dlpack)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise ArgumentError(
            f"{name} is {reprlib.repr(value)}, of type {type(value).__name__}; allowed: a NumPy "
            f"array, or a DLPack or buffer object in CPU memory ({error})"
        ) from None


def _from_dlpack(tensor: Any) -> Array:
    device, _ = tensor.__dlpack_device__()
    if device not in (_DLPACK_CPU, _DLPACK_PINNED):
        raise BufferError(f"it is on device {getattr(tensor, 'device', device)}")
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()  # the same memory; as with Gloo, autograd does not see the call
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # the protocol's way to meet a producer from before 1.0
        capsule = tensor.__dlpack__()
    return _core.import_dlpack(capsule, dtypes.from_dlpack)


def _overlaps_itself(array: Array) -> bool:
    # Any two elements first differ along some axis, and may be shifted so that one has index 0.
    for _ in range(array.ndim):
        if overlap(array[:1], array[1:]):
            return True
        array = array[0]
    return False


def span(array: Array) -> tuple[int, int]:
    """The first address of an array's memory, and the one after its last."""
    if not array.flags.c_contiguous:
        return np.lib.array_utils.byte_bounds(array)
    start = _core.address_of(array)
    return start, start + array.nbytes

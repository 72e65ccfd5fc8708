"""The one place where arguments become NumPy arrays."""

import reprlib
from contextlib import suppress
from typing import Any

import numpy as np

from plait import _core
from plait._runtime import dtypes
from plait.errors import ArgumentError

Array = np.ndarray[Any, np.dtype[Any]]

_DLPACK_CPU, _DLPACK_PINNED = 1, 3
# Exact overlap is NP-hard. Arrays that this much work cannot tell apart count as overlapping.
_OVERLAP_WORK = 1 << 16
# Their arrays are immutable, and their DLPack exports do not say so.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow", "pyarrow")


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
        raise ArgumentError(
            f"{name} is read-only{_why_read_only(value)}; allowed: a writable array{advice}"
        )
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
        if np.ma.isMaskedArray(value):
            raise ArgumentError(
                f"{name} is a masked array; allowed: a plain one, such as {name}.filled(0), "
                f"or {name}.data and {name}.mask in separate calls"
            )
        return np.asarray(value)
    if isinstance(value, np.generic):
        scalar = np.array(value)
        scalar.flags.writeable = False
        return scalar
    try:
        if type(value).__name__ == "PyCapsule":
            return _from_capsule(value)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise ArgumentError(
            f"{name} is {_shown(value)}, of type {type(value).__name__}; allowed: a NumPy "
            f"array, or a DLPack or buffer object in CPU memory ({error})"
        ) from None


def _from_dlpack(tensor: Any) -> Array:
    device, _ = tensor.__dlpack_device__()
    if device not in (_DLPACK_CPU, _DLPACK_PINNED):
        raise BufferError(f"it is on device {getattr(tensor, 'device', device)}")
    is_torch = hasattr(tensor, "untyped_storage")
    if is_torch:
        if tensor.is_neg():
            raise BufferError("it is negated lazily; resolve_neg() gives one that holds its values")
        if _lacks_storage(tensor):
            raise BufferError("its storage has been freed or shrunk")
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()  # the same memory; as with Gloo, autograd does not see the call
    try:
        capsule, is_own_memory = _export(tensor), True
    except BufferError:
        capsule, is_own_memory = tensor.__dlpack__(max_version=(1, 0)), False
    array = _from_capsule(capsule)
    if not is_own_memory or (not is_torch and _is_immutable(tensor)):
        array.flags.writeable = False
    return array


def _export(tensor: Any) -> object:
    """A capsule of the tensor's own memory. A TypeError is how an older producer declines."""
    for options in ({"max_version": (1, 0), "copy": False}, {"max_version": (1, 0)}):
        with suppress(TypeError):
            return tensor.__dlpack__(**options)
    return tensor.__dlpack__()


def _from_capsule(capsule: object) -> Array:
    is_copy = _core.is_dlpack_copy(capsule)
    array = _core.import_dlpack(capsule, dtypes.from_dlpack)
    if is_copy:  # a result written there would be lost
        array.flags.writeable = False
    return array


def _lacks_storage(tensor: Any) -> bool:
    """Whether a PyTorch tensor reaches beyond its storage, as those that FSDP has freed do."""
    if not hasattr(tensor, "untyped_storage") or not tensor.numel():
        return False
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in axes)
    return bool(tensor.untyped_storage().nbytes() < (last + 1) * tensor.element_size())


def _is_immutable(tensor: Any) -> bool:
    if type(tensor).__module__.partition(".")[0] in _IMMUTABLE_LIBRARIES:
        return True
    try:
        return memoryview(tensor).readonly
    except (TypeError, ValueError, BufferError):
        return False


def _why_read_only(value: object) -> str:
    is_export = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
    return " (it is immutable, or exports only a copy of itself)" if is_export else ""


def _shown(value: Any) -> str:
    with suppress(RuntimeError):
        if _lacks_storage(value):  # printing it would read that memory
            return f"tensor of shape {tuple(value.shape)}"
    return reprlib.repr(value)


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

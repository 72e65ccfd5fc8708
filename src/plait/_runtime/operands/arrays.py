"""Views of the arguments that the core cannot read by itself; see csrc/python/arrays.cpp."""

import reprlib
from contextlib import suppress
from typing import Any, NoReturn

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


def overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=_OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def view(name: str, value: Any) -> Array:
    """An array over the memory of a subclass, DLPack tensor or buffer. It never copies."""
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
        refuse_array(name, value, error)


def refuse_array(name: str, value: Any, cause: object) -> NoReturn:
    # Printing a PyTorch tensor reads its memory, which may have been freed.
    shown = f"tensor of shape {tuple(value.shape)}" if is_torch(value) else reprlib.repr(value)
    raise ArgumentError(
        f"{name} is {shown}, of type {type(value).__name__}; allowed: a NumPy "
        f"array, or a DLPack or buffer object in CPU memory ({cause})"
    ) from None


def _from_dlpack(tensor: Any) -> Array:
    device, _ = tensor.__dlpack_device__()
    if device not in (_DLPACK_CPU, _DLPACK_PINNED):
        raise BufferError(f"it is on device {getattr(tensor, 'device', device)}")
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()  # the same memory; as with Gloo, autograd does not see the call
    try:
        capsule, is_own_memory = _export(tensor), True
    except BufferError:
        capsule, is_own_memory = tensor.__dlpack__(max_version=(1, 0)), False
    array = _from_capsule(capsule)
    if not is_own_memory or (not is_torch(tensor) and is_immutable(tensor)):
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
    array = _core.import_dlpack(capsule, dtypes.dtype_from_dlpack)
    if is_copy:  # a result written there would be lost
        array.flags.writeable = False
    return array


def is_torch(value: object) -> bool:
    return hasattr(value, "untyped_storage")


def is_immutable(tensor: Any) -> bool:
    if type(tensor).__module__.partition(".")[0] in _IMMUTABLE_LIBRARIES:
        return True
    try:
        return memoryview(tensor).readonly
    except (TypeError, ValueError, BufferError):
        return False


def overlaps_itself(array: Array) -> bool:
    # Any two elements first differ along some axis, and may be shifted so that one has index 0.
    for _ in range(array.ndim):
        if overlap(array[:1], array[1:]):
            return True
        array = array[0]
    return False

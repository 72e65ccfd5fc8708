"""Finds the memory of objects that the core cannot read by itself.

mpi4py takes the buffer protocol, DLPack and the CUDA array interface. Plait takes the last two
where the CPU can reach the memory, as it can if that is pinned or managed.
"""

import ctypes
import math
import os
import sys
import warnings
from collections.abc import Sequence
from operator import index
from typing import Any, NamedTuple

import numpy as np

from plait._runtime.operands import arrays

DLPACK_CPU = 1
DLPACK_READ_ONLY, DLPACK_IS_COPY = 1, 2
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
DLPACK_BFLOAT = 4
FOREIGN_ORDER = ">" if sys.byteorder == "little" else "<"


class Memory(NamedTuple):
    """Contiguous memory that `owner` keeps alive."""

    owner: Any
    address: int
    nbytes: int
    readonly: bool
    typecode: str


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_capsule = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_capsule_pointer = _capsule_function("PyCapsule_GetPointer", ctypes.c_size_t)


def find_memory(value: Any, is_written: bool) -> Memory:
    try:
        memory = _of_buffer(memoryview(value))
    except TypeError:
        if arrays.is_torch(value) and value.is_cpu:
            memory = _of_tensor(value)
        elif hasattr(value, "__dlpack__"):
            memory = _of_dlpack(value)
        elif hasattr(value, "__cuda_array_interface__"):
            memory = _of_cuda_array(value)
        else:
            raise TypeError(
                f"message: it is of type {type(value).__name__}; allowed: a buffer or a DLPack "
                "tensor, alone or in a list with its count and datatype"
            ) from None
    if is_written and memory.readonly:
        raise BufferError("the buffer is not writable")
    return memory


def _of_buffer(view: memoryview) -> Memory:
    if not view.contiguous:
        raise BufferError("the buffer is not contiguous")
    flat = view if view.c_contiguous else np.asarray(view).T
    address = np.frombuffer(flat, np.uint8).ctypes.data
    return Memory(view, address, view.nbytes, view.readonly, view.format)


def _of_tensor(tensor: Any) -> Memory:
    """Plait's own reader also knows of lazy negation, and of storage that has been freed."""
    from plait._core import as_array

    array = as_array(tensor)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise BufferError("the tensor is not contiguous")
    return Memory(array, array.ctypes.data, array.nbytes, False, typecode_of(array.dtype))


def typecode_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "V" or not dtype.isnative:
        return dtype.str if dtype.kind != "V" else str(dtype)
    return dtype.str[1:] if dtype.kind in "SUmM" else dtype.char


def _of_dlpack(value: Any) -> Memory:
    device, _ = map(index, value.__dlpack_device__())
    stream = {} if device == DLPACK_CPU else {"stream": -1}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:
        capsule = value.__dlpack__(**stream)
    readonly = arrays.is_immutable(value)
    if _is_capsule(capsule, b"dltensor_versioned"):
        managed = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        if managed.version[0] != 1:
            raise BufferError(f"DLPack's version is {managed.version[0]}; allowed: 1")
        tensor = managed.tensor
        readonly |= bool(managed.flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY))
    elif _is_capsule(capsule, b"dltensor"):
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    else:
        raise BufferError("__dlpack__ did not return an unused DLPack capsule")
    if tensor.ndim < 0 or (tensor.ndim and not tensor.shape):
        raise BufferError("the DLPack tensor has no valid shape")
    shape = tensor.shape[: tensor.ndim] if tensor.ndim else []
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    nbytes = (_elements(shape, strides, 1) * tensor.bits * tensor.lanes + 7) // 8
    typecode = f"raw{max(1, tensor.bits * tensor.lanes // 8)}"
    if tensor.lanes == 1 and tensor.code in DLPACK_KINDS:
        typecode = f"{DLPACK_KINDS[tensor.code]}{tensor.bits // 8}"
    elif tensor.lanes == 1 and tensor.code == DLPACK_BFLOAT:
        typecode = f"bfloat{tensor.bits}"
    memory = Memory((value, capsule), tensor.data + tensor.byte_offset, nbytes, readonly, typecode)
    return memory if device == DLPACK_CPU and tensor.data else _within_reach(memory)


def _of_cuda_array(value: Any) -> Memory:
    interface = value.__cuda_array_interface__
    if not isinstance(interface, dict):
        raise TypeError("__cuda_array_interface__ is not a dict")
    (address, readonly), typestr, shape = (interface[key] for key in ("data", "typestr", "shape"))
    if interface.get("mask") is not None:
        raise BufferError("the array has a mask")
    order, itemsize = typestr[0], int(typestr[2:])
    if order not in "<>|=":
        raise BufferError(f"the array's typestr is {typestr!r}; allowed: one with a byte order")
    nbytes = _elements(shape, interface.get("strides"), itemsize) * itemsize
    parts = interface.get("descr")
    if parts is not None and list(parts) != [("", typestr)]:
        warnings.warn("the array's 'descr' is ignored", RuntimeWarning, stacklevel=2)
    typecode = f"raw{itemsize}" if typestr[1] == "V" else typestr
    return _within_reach(Memory(value, address or 0, nbytes, readonly, typecode))


def _elements(shape: Sequence[int], strides: Sequence[int] | None, unit: int) -> int:
    """Of an array that must be contiguous, in C's order or Fortran's."""

    def is_dense(axes: list[tuple[int, int]]) -> bool:
        lengths = [length for length, _ in axes]
        return all(stride == unit * math.prod(lengths[:at]) for at, (_, stride) in enumerate(axes))

    if any(length < 0 for length in shape):
        raise BufferError(f"the array's shape is {tuple(shape)}")
    if strides is not None and 0 not in shape:
        axes = [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]
        if not (is_dense(axes) or is_dense(axes[::-1])):
            raise BufferError("the array is not contiguous")
    return math.prod(shape)


def _within_reach(memory: Memory) -> Memory:
    """The kernel answers with an error for an address at which this process would crash."""
    reader, writer = os.pipe()
    try:
        for offset in (0, memory.nbytes - 1) if memory.nbytes else ():
            os.write(writer, (ctypes.c_char * 1).from_address(memory.address + offset))
    except OSError:
        raise BufferError(
            "the buffer is not in memory that the CPU can reach; allowed: a copy on the host. "
            "Buffers on a GPU need a real MPI"
        ) from None
    finally:
        os.close(reader)
        os.close(writer)
    return memory

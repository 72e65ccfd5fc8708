"""The handles and memory of one case. Plugins know it as `nnopbase`."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_uint64, c_void_p
from typing import Any, ClassVar

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.aclnn.arguments import number
from plait.testkit.aclnn.buffers import Buffer
from plait.testkit.aclnn.codes import AclDataType, dtype_code, format_code, torch_dtype
from plait.testkit.aclnn.handles import (
    POINTERS,
    AclTensorlistStruct,
    AclTensorStruct,
    address_of,
    handle_of,
)
from plait.testkit.aclnn.library import Library
from plait.testkit.aclnn.tensors import FLOAT_POISON, PlacedTensor, as_tensor

ARRAY_ITEMS: dict[str, Any] = {
    "IntArray": c_int64,
    "FloatArray": ctypes.c_float,
    "BoolArray": ctypes.c_bool,
}
_NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Resources:
    current: ClassVar["Resources | None"] = None  # the one whose plugin code is running

    def __init__(self, library: Library) -> None:
        self.library = library
        self.tensors: list[PlacedTensor] = []
        self.buffers: list[Buffer] = []
        self.granted_bytes = 0  # to outputs and workspace
        self._wrappers: dict[int, AclTensorStruct | AclTensorlistStruct] = {}  # by handle
        self._owned: dict[int, str] = {}  # handles that no list has taken over, and their kinds
        self._borrowed: list[object] = []  # what a handle may point to, if it does not copy

    def create_acl_tensor(
        self, tensor: torch.Tensor, fmt: object = None, storage_shape: Sequence[int] | None = None
    ) -> AclTensorStruct:
        """A meta tensor gives an output, filled with poison."""
        tensor = tensor if tensor.is_meta else tensor.detach().cpu().resolve_conj().resolve_neg()
        placed = self._place(tensor, 0 if storage_shape is None else math.prod(storage_shape))
        if storage_shape is None:
            storage_shape = placed.shape if tensor.is_contiguous() else (placed.span,)
        return self._wrap(placed, placed.shape, placed.stride, placed.dtype, fmt, storage_shape)

    def create_int4_acl_tensor(
        self, tensor: torch.Tensor, fmt: object = None, storage_shape: Sequence[int] | None = None
    ) -> AclTensorStruct:
        """From one value an element to two a byte, the first in the low half."""
        halves = tensor.to("cpu", torch.int8).flatten().view(torch.uint8) & 0xF
        halves = torch.nn.functional.pad(halves, (0, len(halves) % 2))
        placed = self._place(halves[0::2] | halves[1::2] << 4)
        shape, stride = tuple(tensor.shape), tensor.contiguous().stride()
        return self._wrap(placed, shape, stride, AclDataType.ACL_INT4, fmt, storage_shape or shape)

    def create_acl_scalar(self, value: Any, dtype: object = None) -> Any:
        if isinstance(value, torch.Tensor | np.generic):
            dtype, value = value.dtype if dtype is None else dtype, value.item()
        if type(value) not in _NUMBER_DTYPES:
            raise PlaitError(f"a {type(value).__name__} cannot be an aclScalar")
        dtype = torch_dtype(_NUMBER_DTYPES[type(value)] if dtype is None else dtype)
        try:
            stored = torch.tensor([value, 0], dtype=dtype)
        except (RuntimeError, OverflowError, TypeError, ValueError):
            raise PlaitError(f"{value!r} does not fit an aclScalar of {dtype}") from None
        self._borrowed.append(stored)
        return self._create("Scalar", c_void_p(stored.data_ptr()), c_int32(dtype_code(dtype)))

    def create_x_list(self, items: Sequence[Any], kind: str | None = None) -> Any:
        """Unless `kind` is given, the first item decides which list or array it is."""
        items = [self.create_acl_tensor(x) if isinstance(x, torch.Tensor) else x for x in items]
        kind = kind or _list_kind(items[0] if items else 0)
        if kind in ARRAY_ITEMS:
            item_type = ARRAY_ITEMS[kind]
            values = [number(_python_number(item), item_type) for item in items]
            return self._create(kind, (item_type * len(items))(*values), c_uint64(len(items)))
        for item in map(handle_of, items):
            if not isinstance(item, POINTERS[kind.removesuffix("List")] | c_void_p | None):
                raise PlaitError(f"an acl{kind} cannot hold {item!r}")
        addresses = [address_of(handle_of(item)) for item in items]
        # A list destroys its items, so one that shares them with another is never destroyed.
        taken = [self._owned.pop(address, None) for address in addresses if address]
        handle = self._create(kind, (c_void_p * len(items))(*addresses), c_uint64(len(items)))
        if not all(taken):
            del self._owned[address_of(handle)]
        if kind == "ScalarList":
            return handle
        wrapper = AclTensorlistStruct(handle, [self.wrapper(item) for item in items])
        self._wrappers[address_of(handle)] = wrapper
        return wrapper

    def create_workspace(self, size: int) -> Buffer:
        buffer = Buffer(self.library.memory, size, "the workspace", 2 * len(self.buffers) + 1)
        self.buffers.append(buffer)
        self.granted_bytes += size
        buffer.fill(FLOAT_POISON)
        return buffer

    def wrapper(self, argument: Any) -> Any:
        """The wrapper of a bare handle; anything else stays as it is."""
        is_handle = isinstance(argument, (ctypes._Pointer, c_void_p))
        return self._wrappers.get(address_of(argument), argument) if is_handle else argument

    def acl_tensor_to_torch(self, tensor: Any) -> torch.Tensor:
        tensor = self.wrapper(tensor)
        if not isinstance(tensor, AclTensorStruct):
            raise PlaitError(f"an output is a {type(tensor).__name__}, not an AclTensorStruct")
        if tensor.dtype is AclDataType.ACL_INT4:
            packed = torch.from_numpy(self._read(tensor, 4)).view(torch.int8)
            halves = torch.stack([packed << 4 >> 4, packed >> 4], dim=1).flatten()
            return halves[: math.prod(tensor.shape)].reshape(tuple(tensor.shape))
        if tensor.placed is not None:
            return tensor.placed.view().clone(memory_format=torch.contiguous_format)
        dtype = torch_dtype(tensor.dtype)
        return as_tensor(self._read(tensor, 8 * dtype.itemsize), dtype, tensor.shape)

    int4_acl_tensor_to_torch = acl_tensor_to_torch

    def acl_tensorlist_to_torch(self, tensors: Any) -> list[torch.Tensor]:
        tensors = self.wrapper(tensors)
        items = tensors.tensors if isinstance(tensors, AclTensorlistStruct) else tensors
        return [self.acl_tensor_to_torch(item) for item in items]

    def disown(self, handle: Any) -> None:
        self._owned.pop(address_of(handle), None)

    def close(self) -> None:
        for address, kind in self._owned.items():
            if self.library.has(f"aclDestroy{kind}"):
                self.library.function(f"aclDestroy{kind}")(c_void_p(address))
        self._owned.clear()
        self._wrappers.clear()
        self.tensors.clear()
        while self.buffers:
            self.buffers.pop().free()

    def _read(self, tensor: AclTensorStruct, bits: int) -> Any:
        address, size = address_of(tensor.addr), (math.prod(tensor.shape) * bits + 7) // 8
        for placed in self.tensors:
            placed.is_result |= 0 <= address - placed.buffer.address < placed.buffer.size
        return self.library.memory.read(address, size).copy()

    def _place(self, tensor: torch.Tensor, min_elements: int = 0) -> PlacedTensor:
        memory, phase = self.library.memory, 2 * len(self.buffers) + tensor.is_meta
        placed = PlacedTensor(memory, tensor, "a plugin's tensor", phase, min_elements)
        self.granted_bytes += placed.buffer.size if tensor.is_meta else 0
        self.tensors.append(placed)
        self.buffers.append(placed.buffer)
        return placed

    def _wrap(
        self,
        placed: PlacedTensor,
        shape: Sequence[int],
        stride: Sequence[int],
        dtype: object,
        fmt: object,
        storage_shape: Sequence[int],
    ) -> AclTensorStruct:
        handle = self._create(
            "Tensor",
            _int64s(shape),
            c_uint64(len(shape)),
            c_int32(dtype_code(dtype)),
            _int64s(stride),
            c_int64(0),
            c_int32(format_code(fmt)),
            _int64s(storage_shape),
            c_uint64(len(storage_shape)),
            c_void_p(placed.buffer.address),
        )
        wrapper = AclTensorStruct(handle, placed.buffer.address, list(shape), dtype, placed)
        self._wrappers[address_of(handle)] = wrapper
        return wrapper

    def _create(self, kind: str, *arguments: Any) -> Any:
        self._borrowed.append(arguments)
        if not (handle := self.library.function(f"aclCreate{kind}", POINTERS[kind])(*arguments)):
            raise PlaitError(f"aclCreate{kind} of {self.library.handles_file} returned null")
        self._owned[address_of(handle)] = kind
        return handle


def _int64s(values: Sequence[int]) -> Any:
    return (c_int64 * len(values))(*values)


def _list_kind(item: Any) -> str:
    if item is None or isinstance(item, AclTensorStruct | POINTERS["Tensor"]):
        return "TensorList"
    if isinstance(item, POINTERS["Scalar"]):
        return "ScalarList"
    value = _python_number(item)
    return {bool: "BoolArray", float: "FloatArray"}.get(type(value), "IntArray")


def _python_number(item: Any) -> float:
    value = item.item() if isinstance(item, np.generic) else getattr(item, "value", item)
    if not isinstance(value, int | float):
        raise PlaitError(f"an array holds numbers, but has the item {item!r}")
    return value

"""The convention's opaque types, and the wrappers in which plugins pass tensors round."""

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from plait.errors import PlaitError

if TYPE_CHECKING:
    from plait.testkit.aclnn.tensors import PlacedTensor


class AclTensor(ctypes.Structure):
    pass


class AclScalar(ctypes.Structure):
    pass


class AclIntArray(ctypes.Structure):
    pass


class AclFloatArray(ctypes.Structure):
    pass


class AclBoolArray(ctypes.Structure):
    pass


class AclTensorList(ctypes.Structure):
    pass


class AclScalarList(ctypes.Structure):
    pass


class OpExecutor(ctypes.Structure):
    pass


TensorPtr = ctypes.POINTER(AclTensor)
# By the word that follows acl, aclCreate and aclDestroy.
POINTERS: dict[str, Any] = {
    kind.__name__.removeprefix("Acl"): ctypes.POINTER(kind)
    for kind in (
        AclTensor,
        AclScalar,
        AclIntArray,
        AclFloatArray,
        AclBoolArray,
        AclTensorList,
        AclScalarList,
    )
}


@dataclass(eq=False)
class AclTensorStruct:
    tensor: Any  # the handle
    addr: Any
    shape: Any
    dtype: Any
    placed: "PlacedTensor | None" = None  # None if a plugin made the handle itself

    @property
    def pytensor(self) -> torch.Tensor:
        """On a CPU, the very memory that the operator sees; from a device, a copy."""
        if self.placed is None:
            raise PlaitError("an AclTensorStruct that a plugin made has no pytensor")
        return self.placed.view()


@dataclass(eq=False)
class AclTensorlistStruct:
    tensorlist: Any  # the handle
    tensors: list[AclTensorStruct]


def handle_of(argument: Any) -> Any:
    if isinstance(argument, AclTensorStruct):
        return argument.tensor
    return argument.tensorlist if isinstance(argument, AclTensorlistStruct) else argument


def address_of(pointer: Any) -> int:
    if pointer is None or isinstance(pointer, int):
        return pointer or 0
    return ctypes.c_void_p.from_buffer(pointer).value or 0

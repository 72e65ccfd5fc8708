"""What plugins import from ATK's module of this name."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import pointer
from typing import Any

from plait.errors import PlaitError
from plait.testkit.aclnn.arguments import plain
from plait.testkit.aclnn.codes import (
    AclDataType,
    AclnnStatus,
    AclrtMemcpyKind,
    AclrtMemMallocPolicy,
)
from plait.testkit.aclnn.handles import (
    POINTERS,
    AclBoolArray,
    AclFloatArray,
    AclIntArray,
    AclScalar,
    AclScalarList,
    AclTensor,
    AclTensorList,
    AclTensorlistStruct,
    AclTensorStruct,
    OpExecutor,
    TensorPtr,
    handle_of,
)
from plait.testkit.aclnn.resources import Resources
from plait.testkit.executors.formats import AclFormat

__all__ = [
    "AclBoolArray", "AclDataType", "AclFloatArray", "AclFormat", "AclIntArray", "AclScalar",
    "AclScalarList", "AclTensor", "AclTensorList", "AclTensorStruct", "AclTensorlistStruct",
    "AclnnStatus", "AclrtMemMallocPolicy", "AclrtMemcpyKind", "AclrtStream", "Int64", "OpExecutor",
    "TensorPtr", "Uint64", "VoidPtr", "aclnn", "ascendcl", "ctypes", "nnopbase", "pointer",
]  # fmt: skip

Int64, Uint64 = ctypes.c_int64, ctypes.c_uint64
VoidPtr = AclrtStream = ctypes.c_void_p


class Functions:
    """The converters and C functions of the case that is running."""

    def bind_function(
        self, name: str, argtypes: Sequence[Any] | None = None, restype: Any = ctypes.c_int32
    ) -> Callable[..., Any]:
        """The symbol is looked up when called, so a plugin may bind it on import."""

        def call(*arguments: Any) -> Any:
            resources, values = _resources(), [handle_of(argument) for argument in arguments]
            function = resources.library.function(
                name, None if restype is None else _c_type(restype)
            )
            if argtypes is None:
                values = [plain(value) for value in values]
            else:
                function.argtypes = [_c_type(kind) for kind in argtypes]
            if name.startswith("aclDestroy"):
                resources.disown(values[0])
            elif name in ("aclCreateTensorList", "aclCreateScalarList"):
                for item in values[0][: getattr(values[1], "value", values[1])]:
                    resources.disown(item)
            return function(*values)

        return call

    def __getattr__(self, name: str) -> Any:
        if name in vars(Resources) and not name.startswith("_"):
            return getattr(_resources(), name)
        if not name.startswith("acl"):
            raise AttributeError(f"acl_wrapper's libraries have no {name!r}")
        if name == "aclGetRecentErrMsg":
            return self.bind_function(name, restype=ctypes.c_char_p)
        created = POINTERS.get(name.removeprefix("aclCreate"), ctypes.c_int32)
        return self.bind_function(name, restype=created)


def _resources() -> Resources:
    if Resources.current is None:
        raise PlaitError("acl_wrapper's functions work only during a case on an aclnn node")
    return Resources.current


def _c_type(kind: Any) -> Any:
    return ctypes.c_int32 if isinstance(kind, type) and issubclass(kind, int) else kind


nnopbase = ascendcl = aclnn = Functions()

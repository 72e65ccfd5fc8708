"""The convention's numbers, and how PyTorch's dtypes map to them."""

from enum import IntEnum

import torch

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import find_dtype
from plait.testkit.executors.formats import AclFormat


class AclDataType(IntEnum):
    ACL_DT_UNDEFINED = -1
    ACL_FLOAT = 0
    ACL_FLOAT16 = 1
    ACL_INT8 = 2
    ACL_INT32 = 3
    ACL_UINT8 = 4
    ACL_INT16 = 6
    ACL_UINT16 = 7
    ACL_UINT32 = 8
    ACL_INT64 = 9
    ACL_UINT64 = 10
    ACL_DOUBLE = 11
    ACL_BOOL = 12
    ACL_STRING = 13
    ACL_COMPLEX64 = 16
    ACL_COMPLEX128 = 17
    ACL_BF16 = 27
    ACL_INT4 = 29
    ACL_UINT1 = 30
    ACL_COMPLEX32 = 33
    ACL_HIFLOAT8 = 34
    ACL_FLOAT8_E5M2 = 35
    ACL_FLOAT8_E4M3FN = 36
    ACL_FLOAT8_E8M0 = 37
    ACL_FLOAT6_E3M2 = 38
    ACL_FLOAT6_E2M3 = 39
    ACL_FLOAT4_E2M1 = 40
    ACL_FLOAT4_E1M2 = 41


class AclnnStatus(IntEnum):
    ACLNN_SUCCESS = 0
    ACLNN_ERR_PARAM_NULLPTR = 161001
    ACLNN_ERR_PARAM_INVALID = 161002
    ACLNN_ERR_RUNTIME_ERROR = 361001
    ACLNN_ERR_INNER = 561000


class AclrtMemcpyKind(IntEnum):
    ACL_MEMCPY_HOST_TO_HOST = 0
    ACL_MEMCPY_HOST_TO_DEVICE = 1
    ACL_MEMCPY_DEVICE_TO_HOST = 2
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3


class AclrtMemMallocPolicy(IntEnum):
    ACL_MEM_MALLOC_HUGE_FIRST = 0
    ACL_MEM_MALLOC_HUGE_ONLY = 1
    ACL_MEM_MALLOC_NORMAL_ONLY = 2


_TORCH_NAMES = {
    AclDataType.ACL_FLOAT: "float32",
    AclDataType.ACL_DOUBLE: "float64",
    AclDataType.ACL_BF16: "bfloat16",
    AclDataType.ACL_FLOAT8_E8M0: "float8_e8m0fnu",
}
TORCH_DTYPES: dict[int, torch.dtype] = {
    code: dtype
    for code in AclDataType
    if isinstance(
        dtype := vars(torch).get(_TORCH_NAMES.get(code, code.name[4:].lower())), torch.dtype
    )
    and code not in (AclDataType.ACL_INT4, AclDataType.ACL_UINT1)  # PyTorch's fill a byte each.
}
_CODES = {dtype: code for code, dtype in TORCH_DTYPES.items()}
_BY_NAME = {str(dtype).removeprefix("torch."): dtype for dtype in _CODES}


def torch_dtype(dtype: object) -> torch.dtype:
    """Plugins give a dtype as PyTorch's, as a code, or as text in either's spelling."""
    if isinstance(dtype, int):
        found = TORCH_DTYPES.get(dtype)
    else:
        known = find_dtype(str(dtype))
        found = _BY_NAME.get(known.torch_name if known else str(dtype).removeprefix("torch."))
    if found is None:
        raise PlaitError(f"the dtype {dtype!r} is not one that both PyTorch and aclnn have")
    return found


def dtype_code(dtype: object) -> int:
    return dtype if isinstance(dtype, int) else _CODES[torch_dtype(dtype)]


def format_code(given: object) -> int:
    if given is None:
        return AclFormat.ACL_FORMAT_ND
    if isinstance(code := getattr(given, "value", given), int):
        return code
    name = "ACL_FORMAT_" + str(given).upper().removeprefix("ACL_FORMAT_")
    if name not in AclFormat.__members__:
        raise PlaitError(f"the format {given!r} is no member of AclFormat")
    return AclFormat[name]

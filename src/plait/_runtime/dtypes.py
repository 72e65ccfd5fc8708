"""What can be done with each dtype."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from plait._runtime.signature import abbreviate
from plait.errors import ArgumentError

DType = np.dtype[Any]

OPS = ("sum", "prod", "max", "min", "avg", "and", "or", "xor")
LABEL_BYTES = 24  # what a message's envelope has room for

_INTEGER = {op: op for op in OPS if op != "avg"}
_COMPLEX = {"sum": "sum", "prod": "prod", "avg": "sum"}
# For each dtype, the kernel that serves each op. NumPy's sum of two bools is their "or", too.
_KERNELS = {
    "bool": _INTEGER | {"sum": "or", "prod": "and", "max": "or", "min": "and"},
    **{f"{sign}int{bits}": _INTEGER for bits in (8, 16, 32, 64) for sign in ("", "u")},
    **dict.fromkeys(
        ("float16", "bfloat16", "float32", "float64"), _COMPLEX | {"max": "max", "min": "min"}
    ),
    **dict.fromkeys(("complex64", "complex128"), _COMPLEX),
}

# The names that only ml_dtypes has. It takes long to import.
_ML_DTYPES = re.compile(r"bfloat|float\d+_e|int[124]\b|bcomplex|complex32")

_DLPACK_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BYTES = {6: "bool"} | {
    code: f"float8_{form}"
    for code, form in enumerate(
        ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"), 7
    )
}


@lru_cache(maxsize=256)
def label(dtype: DType) -> str:
    """The name by which ranks compare dtypes."""
    return abbreviate(str(dtype), LABEL_BYTES)


def check_movable(name: str, dtype: DType) -> None:
    if dtype.hasobject:
        raise ArgumentError(
            f"{name} has dtype {dtype}; allowed: any dtype of a fixed size. "
            "For Python objects, use broadcast_object, gather_object or all_gather_object"
        )
    if not dtype.isnative:
        raise ArgumentError(
            f"{name} has dtype {dtype}, in another byte order; allowed: this machine's, "
            f"as from {name}.astype({name}.dtype.newbyteorder('='))"
        )


def kernel_for(dtype: DType, op: object) -> tuple[str, str]:
    """The element type and op of the native kernel that reduces this dtype."""
    if not isinstance(op, str) or op not in OPS:
        raise ArgumentError(f"op is {op!r}; allowed: {', '.join(OPS)}")
    name = label(dtype)
    if name not in _KERNELS:
        raise ArgumentError(
            f"x has dtype {dtype}, which can be moved but not reduced by op {op!r}; "
            f"allowed: {', '.join(_KERNELS)}"
        )
    if op not in _KERNELS[name]:
        raise ArgumentError(f"op is {op!r}; allowed for dtype {name}: {', '.join(_KERNELS[name])}")
    return "uint8" if name == "bool" else name, _KERNELS[name][op]


def refuse_op(dtype: DType | str, op: object) -> None:
    """Raise the reason why the core has no kernel."""
    kernel_for(np.dtype(dtype), op)


class Facts(NamedTuple):
    """What the core keeps of a dtype."""

    label: str
    rounds_off: bool  # the order of a reduction can show in its bits
    scalar_name: str  # from which another rank can make the dtype of a NumPy scalar
    kernels: dict[str, tuple[str, str]]  # by op


def describe_dtype(name: str, dtype: DType) -> Facts:
    check_movable(name, dtype)
    short = label(dtype)
    kernels = {op: kernel_for(dtype, op) for op in _KERNELS.get(short, ())}
    return Facts(
        short, dtype.kind not in "biu", dtype.str if dtype.kind in "mM" else short, kernels
    )


def as_dtype(dtype: Any) -> DType:
    """Like `np.dtype`, and it also knows the names of ml_dtypes, such as "bfloat16"."""
    if isinstance(dtype, str) and _ML_DTYPES.search(dtype):
        import ml_dtypes  # noqa: F401 (importing registers the names)
    try:
        result: DType = np.dtype(dtype)
    except (TypeError, ValueError):
        raise ArgumentError(f"dtype is {dtype!r}; allowed: a NumPy dtype or its name") from None
    return result


@lru_cache(maxsize=64)
def dtype_from_dlpack(code: int, bits: int) -> DType:
    if bits == 8 and code in _DLPACK_BYTES:
        return as_dtype(_DLPACK_BYTES[code])
    if code not in _DLPACK_FAMILIES or bits % 8:
        raise BufferError(f"NumPy has no dtype for DLPack's type {code} of {bits} bits")
    return as_dtype(f"{_DLPACK_FAMILIES[code]}{bits}")

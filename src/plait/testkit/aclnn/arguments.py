"""Turns a call's arguments into C values, and checks them against its prototype."""

import ctypes
import math
from ctypes import c_bool, c_char_p, c_double, c_float, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.aclnn.codes import dtype_code
from plait.testkit.aclnn.handles import POINTERS, handle_of
from plait.testkit.aclnn.prototype import Parameter, Prototype

NUMBERS: dict[str, Any] = {
    "bool": c_bool,
    "float": c_float,
    "double": c_double,
    **{
        f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "_Bool": c_bool,
    **dict.fromkeys(("int", "aclDataType", "aclFormat"), c_int32),
    **dict.fromkeys(("long", "long int", "long long", "long long int"), c_int64),
    **dict.fromkeys(("size_t", "unsigned long", "unsigned long long"), ctypes.c_uint64),
    **dict.fromkeys(("unsigned", "unsigned int"), ctypes.c_uint32),
    "short": ctypes.c_int16,
    "unsigned short": ctypes.c_uint16,
    "signed char": ctypes.c_int8,
    "unsigned char": ctypes.c_uint8,
}
_FLOATS: Any = (c_float, c_double)
_POINTERS = {f"acl{kind}*": pointer for kind, pointer in POINTERS.items()} | {"char*": c_char_p}
_NAMES = {kind: name for name, kind in reversed((NUMBERS | _POINTERS).items())}
_C_VALUES: Any = (ctypes._SimpleCData, ctypes._Pointer, ctypes.Array, type(ctypes.byref(c_int32())))


def plain(value: Any) -> Any:
    """The C value of one that nothing else gives a type."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        names = {"float16": "float", "float32": "float", "float64": "double", "bool": "bool"}
        return NUMBERS[names.get(value.dtype.name, f"{value.dtype.name}_t")](value.item())
    if isinstance(value, torch.dtype):
        return c_int32(dtype_code(value))
    if isinstance(value, str | bytes):
        return c_char_p(value.encode() if isinstance(value, str) else value)
    for python_type, kind in ((bool, c_bool), (int, c_int64), (float, c_double)):
        if isinstance(value, python_type):
            return number(value, kind)
    return c_void_p() if value is None else value


def number(value: float, kind: Any) -> Any:
    """A float type may round, but no type may wrap round or drop a fraction."""
    if kind in _FLOATS:
        return kind(value)
    if not math.isfinite(value) or kind(int(value)).value != value:
        raise PlaitError(f"{value!r} does not fit the C type {_NAMES[kind]}")
    return kind(int(value))


def marshal(arguments: list[Any], prototype: Prototype | None, function: str) -> list[Any]:
    values = [plain(handle_of(argument)) for argument in arguments]
    if prototype is not None and len(values) != len(prototype):
        raise PlaitError(_miscount(values, prototype, function))
    for place, value in enumerate(values):
        try:
            if not isinstance(value, _C_VALUES):
                raise PlaitError(f"a {type(value).__name__} is no C value; convert it first")
            if prototype is not None:
                values[place] = _fitted(value, prototype[place], type(arguments[place]) is float)
        except PlaitError as error:
            raise PlaitError(f"{function}, {label(place, prototype)}: {error}") from None
    return values


def label(place: int, prototype: Prototype | None, name: str = "") -> str:
    name = (prototype[place].name if prototype else "") or name
    return f"argument {place + 1} ({name})" if name else f"argument {place + 1}"


def _fitted(value: Any, parameter: Parameter, may_round: bool = False) -> Any:
    given_type: Any = type(value)
    is_number = given_type in NUMBERS.values()
    if (kind := NUMBERS.get(parameter.type)) is not None:
        if is_number and (kind in _FLOATS or not isinstance(value.value, float)):
            fitted = number(value.value, kind)
            if may_round or fitted.value == value.value or math.isnan(value.value):
                return fitted
    elif not parameter.type.endswith("*"):
        return value  # a name of the header's own, which could stand for anything
    elif not is_number:
        is_untyped = given_type not in _POINTERS.values()
        expected = _POINTERS.get(parameter.type, given_type)
        if is_untyped or expected is given_type or not value:
            return value
    given = f"the {_described(value)} {value.value!r}" if is_number else _described(value)
    raise PlaitError(f"the prototype has {parameter.type}, but the case gives {given}")


def _miscount(values: list[Any], prototype: Prototype, function: str) -> str:
    text = (
        f"{function} takes {len(prototype)} arguments before the workspace size "
        f"({', '.join(map(str, prototype))}), but the inputs and outputs make {len(values)} "
        f"({', '.join(map(_described, values))})"
    )
    for place, parameter in enumerate(prototype):
        try:
            _fitted(values[place], parameter)
        except (PlaitError, IndexError):
            return f"{text}; they first differ at {label(place, prototype)}"
    return text


def _described(value: Any) -> str:
    if type(value) is c_void_p:
        return "void*" if value else "a null pointer"
    return _NAMES.get(type(value), type(value).__name__)

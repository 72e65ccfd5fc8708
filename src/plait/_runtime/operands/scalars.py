"""Python numbers and NumPy scalars as operands.

Ranks may pass numbers of different types, and a sum of integers may outgrow any dtype. So a number
travels as a record that names its type, and whoever gets the result works it out from all records.
A reduction carries them in a table with a row for each rank, where the other ranks have zeros.
"""

import math
import operator
import reprlib
import struct
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from plait import _core
from plait._runtime import dtypes
from plait._runtime.dtypes import NUMBER
from plait._runtime.operands import arrays
from plait._runtime.operands.arrays import Array
from plait.errors import ArgumentError

# Beside the numbers, np.generic has strings and structures, which pass as 0-d arrays.
_MAYBE_NUMBERS = (int, float, complex, np.generic)

_VALUE_BYTES = 48
_INTEGER_BITS = 8 * _VALUE_BYTES - 1
_RECORD = struct.Struct(f"16s{_VALUE_BYTES}s")
_FLOAT, _COMPLEX = struct.Struct("d"), struct.Struct("dd")

# Python's own types have capitals, to tell them from NumPy's.
_READERS: dict[bytes, Callable[[bytes], Any]] = {
    name.ljust(16, b"\0"): read
    for name, read in {
        b"Bool": lambda data: bool(data[0]),
        b"Int": lambda data: int.from_bytes(data, "little", signed=True),
        b"Float": lambda data: _FLOAT.unpack_from(data)[0],
        b"Complex": lambda data: complex(*_COMPLEX.unpack_from(data)),
    }.items()
}
_EXACT: dict[str, Callable[[list[int]], Any]] = {
    "sum": sum,
    "prod": math.prod,
    "max": max,
    "min": min,
    "avg": lambda values: sum(values) / len(values),
    "and": lambda values: reduce(operator.and_, values),
    "or": lambda values: reduce(operator.or_, values),
    "xor": lambda values: reduce(operator.xor, values),
}


def is_number(x: object) -> bool:
    return isinstance(x, _MAYBE_NUMBERS) and not isinstance(x, np.flexible)


def record(number: Any) -> Array:
    """An array of one record."""
    return np.frombuffer(bytearray(_encode(number)), NUMBER)


def check_op(number: Any, op: object) -> None:
    dtypes.kernel_for(NUMBER if isinstance(number, int) else np.asarray(number).dtype, op)


def table(number: Any, rank: int, ranks: int) -> Array:
    """This rank's operand of a reduction."""
    rows = bytearray(ranks * _RECORD.size)
    rows[rank * _RECORD.size : (rank + 1) * _RECORD.size] = _encode(number)
    return np.frombuffer(rows, NUMBER)


def read(records: Array) -> list[Any]:
    return [
        _READERS[name](data) if name in _READERS else _numpy_scalar(name, data)
        for name, data in _RECORD.iter_unpack(records.tobytes())
    ]


def only(records: Array) -> Any:
    return read(records)[0]


def reduced(records: Array, op: str) -> Any:
    """A NumPy scalar if all ranks passed one of one dtype, and else a Python number."""
    values = read(records)
    column = as_column(values)
    if column is None:
        return _EXACT[op](_of_one_sort(values))
    # The kernels give the bits that arrays would, whatever this thread's floating-point mode.
    divisor = len(column) if op == "avg" else 1
    _core.reduce(dtypes.kernel_for(column.dtype, op), list(column), column[0], divisor)
    return like(values, column[0])


def as_column(values: list[Any]) -> Array | None:
    """A row for each number, in the dtype in which they reduce. None for exact integers."""
    values = _of_one_sort(values)
    if isinstance(values[0], np.generic):
        return np.array(values)[:, None]
    if all(isinstance(value, int) for value in values):
        return None
    return np.array(values, complex if complex in map(type, values) else float)[:, None]


def like(values: list[Any], row: Array) -> Any:
    """The number in a row, as the type that a reduction of these values has."""
    return row[0] if isinstance(_of_one_sort(values)[0], np.generic) else row.item()


def gathered(records: Array) -> Array:
    """Integers that no int64 holds give an array of Python's integers."""
    values = _of_one_sort(read(records))
    if all(isinstance(value, int) for value in values):
        fits = min(values) >= -(1 << 63) and max(values) < 1 << 63
        return np.array(values, None if fits else object)
    return np.array([float(value) if type(value) is int else value for value in values])


def delivery(out: object, shapes: Iterable[tuple[int, ...]]) -> Callable[[Any], Any]:
    """What puts a result into `out` and returns that. Without one it returns the result."""
    if out is None:
        return lambda result: result
    target = arrays.writable("out", out)
    if target.shape not in shapes:
        raise ArgumentError(
            f"out has shape {target.shape}; allowed: {' or '.join(map(str, shapes))}"
        )

    def deliver(result: Any) -> object:
        values = np.reshape(result, target.shape)
        if target.dtype.kind in "iu" and values.dtype.kind in "iuO":
            limits = np.iinfo(target.dtype)
            fits = limits.min <= int(values.min()) and int(values.max()) <= limits.max
        else:
            fits = values.dtype == object or np.can_cast(values.dtype, target.dtype, "same_kind")
        if not fits:
            raise ArgumentError(
                f"out has dtype {target.dtype}; allowed: one that holds {reprlib.repr(result)}"
            )
        target[...] = values
        return out

    return deliver


def _of_one_sort(values: list[Any]) -> list[Any]:
    """NumPy scalars of one dtype as they are; any other mix as Python's numbers."""
    if len(set(map(type, values))) == 1:
        return values
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _encode(number: Any) -> bytes:
    if isinstance(number, np.generic):
        name = number.dtype.str if number.dtype.kind in "mM" else dtypes.label(number.dtype)
        return _RECORD.pack(name.encode(), np.array(number).tobytes())
    if isinstance(number, float):
        return _RECORD.pack(b"Float", _FLOAT.pack(number))
    if isinstance(number, complex):
        return _RECORD.pack(b"Complex", _COMPLEX.pack(number.real, number.imag))
    try:
        data = number.to_bytes(_VALUE_BYTES, "little", signed=True)
    except OverflowError:
        raise ArgumentError(
            f"x is an integer of {number.bit_length()} bits; allowed: up to {_INTEGER_BITS}. "
            "For longer ones, use broadcast_object, gather_object or all_gather_object"
        ) from None
    return _RECORD.pack(b"Bool" if isinstance(number, bool) else b"Int", data)


def _numpy_scalar(name: bytes, data: bytes) -> Any:
    return np.frombuffer(data, dtypes.as_dtype(name.rstrip(b"\0").decode()), 1)[0]

"""The rare cases of numbers as operands. csrc/python/numbers.cpp has the rest."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from plait._runtime.operands.arrays import Array
from plait.errors import ArgumentError


def integer_to_bytes(number: int, size: int) -> bytes:
    try:
        return number.to_bytes(size, "little", signed=True)
    except OverflowError:
        raise ArgumentError(
            f"x is an integer of {number.bit_length()} bits; allowed: up to {8 * size - 1}. "
            "For longer ones, use broadcast_object, gather_object or all_gather_object"
        ) from None


def integer_from_bytes(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def delivery(out: object, target: Array, shape: tuple[int, ...]) -> Callable[[Any], object]:
    """A function that puts a result into `target`, the view of `out`, and returns `out`."""
    if target.shape != shape:
        raise ArgumentError(f"out has shape {target.shape}; allowed: {shape}")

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

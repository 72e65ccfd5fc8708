"""Python numbers as operands of all_reduce."""

import numpy as np

from plait.errors import ArgumentError
from plait.runtime.arrays import Array

NUMBERS = (int, float, complex, np.generic)


def as_array(number: object, op: object) -> Array:
    if isinstance(number, np.generic) or not isinstance(number, int):
        return np.array(number)
    if op == "avg":
        return np.array(number, np.float64)
    if isinstance(number, bool) and op not in ("sum", "prod"):  # as in Python, True + True is 2
        return np.array(number)
    try:
        return np.array(number, np.int64)
    except OverflowError:
        raise ArgumentError(f"x is {number}; allowed: an integer that fits in 64 bits") from None


def from_array(array: Array, like: object) -> object:
    return array[()] if isinstance(like, np.generic) else array.item()

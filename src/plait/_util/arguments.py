"""Checks of the plain arguments. A message gives the parameter, its value and what is allowed."""

import operator
import reprlib
from collections.abc import Iterable
from typing import Any

from plait.errors import ArgumentError

MAX_INTEGER = (1 << 63) - 1


def integer(name: str, value: Any, low: int, high: int, also: str = "") -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not low <= number <= high:
        shown = reprlib.repr(value) if number is None or isinstance(value, bool) else number
        raise ArgumentError(f"{name} is {shown}; allowed: an integer from {low} to {high}{also}")
    return number


def row_counts(name: str, counts: Any, ranks: int) -> tuple[int, ...]:
    try:
        rows = tuple(map(operator.index, counts))
    except TypeError:
        rows = None
    if rows is None or len(rows) != ranks or min(rows) < 0:
        raise ArgumentError(
            f"{name} is {reprlib.repr(counts) if rows is None else list(rows)}; "
            f"allowed: {ranks} integers that are not negative, the rows of each rank"
        )
    return rows


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        dims = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        dims = None
    if dims is None or min(dims, default=0) < 0:
        raise ArgumentError(
            f"shape is {reprlib.repr(shape)}; allowed: one or more integers that are not negative"
        )
    return dims

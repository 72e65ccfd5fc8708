"""Operators that work element by element, with NumPy's broadcasting and its rules for dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.graph.interface import Array, Context, Operator, World
from plait.graph.spec import Spec, as_dtype
from plait.graph.tensor_specs import frame_refusal
from plait.graph.value import Value, apply, elementwise


class Cast(Operator):
    name = "cast"

    def __init__(self, dtype: Any) -> None:
        self.dtype = as_dtype(dtype)

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        source = operands[0].dtype
        if source.kind == "c" and self.dtype.kind != "c":
            return f"{self.dtype} would lose the imaginary parts"
        if not np.can_cast(source, self.dtype, "unsafe"):
            return f"there is no cast to {self.dtype}; go through float32"
        return frame_refusal(operands)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return operands[0].with_dtype(self.dtype)

    def run(self, context: Context, *operands: Array) -> Array:
        out = context.output(operands[0].shape)
        with np.errstate(all="ignore"):
            np.copyto(out, operands[0], casting="unsafe")
        return out


def cast(x: Value, dtype: Any) -> Value:
    """As NumPy's `astype`: floats are truncated, and integers wrap."""
    return apply(Cast(dtype), x)


def add(a: Any, b: Any, *, dtype: Any = None) -> Value:
    """Either side may be a number or an array. `dtype` is the one to compute in."""
    return elementwise(np.add, dtype, a, b)


def subtract(a: Any, b: Any, *, dtype: Any = None) -> Value:
    return elementwise(np.subtract, dtype, a, b)


def multiply(a: Any, b: Any, *, dtype: Any = None) -> Value:
    return elementwise(np.multiply, dtype, a, b)


def divide(a: Any, b: Any, *, dtype: Any = None) -> Value:
    """True division. Dividing by zero gives an infinity or NaN."""
    return elementwise(np.divide, dtype, a, b)


def minimum(a: Any, b: Any, *, dtype: Any = None) -> Value:
    return elementwise(np.minimum, dtype, a, b)


def maximum(a: Any, b: Any, *, dtype: Any = None) -> Value:
    return elementwise(np.maximum, dtype, a, b)


def negative(x: Value, *, dtype: Any = None) -> Value:
    return elementwise(np.negative, dtype, x)


def sqrt(x: Value, *, dtype: Any = None) -> Value:
    return elementwise(np.sqrt, dtype, x)


def square(x: Value, *, dtype: Any = None) -> Value:
    """Integers wrap, so give pixels a wider `dtype`."""
    return elementwise(np.square, dtype, x)

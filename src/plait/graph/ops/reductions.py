"""Totals, and the counts that turn them into means."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

from plait.graph.attributes import integers
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.ops.shape import stack
from plait.graph.spec import Spec, as_dtype
from plait.graph.tensor_specs import axes_refusal, frame_refusal
from plait.graph.value import Value, apply

Axis = int | Sequence[int] | None
MAX_ROW_BYTES = 1 << 20


class OverAxes(Operator):
    def __init__(self, axis: Axis) -> None:
        self.axis = None if axis is None else integers("axis", axis)

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        return axes_refusal(self.axis or (), len(operands[0].shape)) or frame_refusal(operands)

    def axes(self, dims: int) -> tuple[int, ...]:
        return tuple(range(dims) if self.axis is None else sorted(a % dims for a in self.axis))


class Sum(OverAxes):
    name = "sum"

    def __init__(self, axis: Axis, keepdims: bool, dtype: Any) -> None:
        super().__init__(axis)
        self.keepdims, self.dtype = bool(keepdims), None if dtype is None else as_dtype(dtype)

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        if operands[0].dtype.kind == "c" and self._dtype(operands[0]).kind != "c":
            return f"{self.dtype} would lose the imaginary parts"
        return super().refusal(operands, world)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [x] = operands
        # An empty operand says nothing of the other dims, and still has sums.
        terms = prod(x.shape[axis].min for axis in self.axes(len(x.shape)))
        most = x.max_elements // terms if terms else None
        return Spec(self._shape(x.shape), self._dtype(x), x.layout if self.keepdims else None, most)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        """Room for one row of sums, where adding up rows first gives the same result.

        NumPy's inner loop runs over the last dim, which for an image is only its channels.
        """
        [x] = operands
        axes, dtype = self.axes(len(x.shape)), self._dtype(x)
        leading = 1 < len(axes) < len(x.shape) and axes[-1] == len(axes) - 1
        size = prod(x.max_shape[axes[-1] :]) * dtype.itemsize if leading else 0
        return size if dtype.kind in "iu" and size <= MAX_ROW_BYTES else 0

    def run(self, context: Context, *operands: Array) -> Array:
        [x] = operands
        axes, out = self.axes(x.ndim), context.output(self._shape(x.shape))
        with np.errstate(all="ignore"):
            if context.workspace.size:
                shape = (1,) * axes[-1] + x.shape[axes[-1] :]
                row: Array = np.ndarray(shape, out.dtype, context.workspace)
                x = np.add.reduce(x, axes[:-1], out.dtype, out=row, keepdims=True)
            np.add.reduce(x, axes, out.dtype, out=out, keepdims=self.keepdims)
        return out

    def _dtype(self, x: Spec) -> np.dtype[Any]:
        return np.sum(np.empty(0, x.dtype)).dtype if self.dtype is None else self.dtype

    def _shape(self, shape: Sequence[Any]) -> list[Any]:
        axes = self.axes(len(shape))
        if self.keepdims:
            return [1 if axis in axes else extent for axis, extent in enumerate(shape)]
        return [extent for axis, extent in enumerate(shape) if axis not in axes]


class Count(OverAxes):
    name = "count"

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return Spec((), np.int64)

    def run(self, context: Context, *operands: Array) -> Array:
        [x] = operands
        out = context.output(())
        out[()] = prod(x.shape[axis] for axis in self.axes(x.ndim))
        return out


def sum(x: Value, axis: Axis = None, *, keepdims: bool = False, dtype: Any = None) -> Value:
    """As NumPy's: small integers add up in 64 bits, and nothing adds up to 0."""
    return apply(Sum(axis, keepdims, dtype), x)


def count(x: Value, axis: Axis = None) -> Value:
    """How many elements each `sum` over these axes has in this run, as an int64 scalar."""
    return apply(Count(axis), x)


def add_all(items: Iterable[Value], *, dtype: Any = None) -> Value:
    """The sum of tensors of one shape. Missing ones are left out, and none give zeros."""
    return sum(stack(items), 0, dtype=dtype)

"""Element by element, with NumPy's broadcasting and its rules for dtypes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from plait.graph.builder import Value, apply
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.spec import Dim, Spec, as_dtype
from plait.graph.tensor_specs import common, frame_refusal, hull

ONE = Dim(1, 1)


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


class Elementwise(Operator):
    """`constants` holds the arguments that are not operands, by their position."""

    def __init__(self, ufunc: np.ufunc, constants: dict[int, Any], dtype: Any) -> None:
        self.name, self.ufunc, self.constants = ufunc.__name__, ufunc, constants
        self.dtype = None if dtype is None else as_dtype(dtype)

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        try:
            self._result_dtype(operands)
        except (TypeError, OverflowError) as error:
            return f"{str(error).rstrip('.')}; cast it first"
        layouts = sorted({spec.layout for spec in operands if spec.layout})
        if len({layout.removeprefix("N") for layout in layouts}) > 1:
            return frame_refusal(operands) or f"the layouts {' and '.join(layouts)} differ"
        for axis, dims in enumerate(zip(*self._padded_shapes(operands), strict=True)):
            if _broadcast(dims) is None:
                return f"{' and '.join(map(str, dims))} do not broadcast, in dim {axis}"
        return frame_refusal(operands)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        shapes = self._padded_shapes(operands)
        columns = list(zip(*shapes, strict=True))
        shape = [dim for dim in map(_broadcast, columns) if dim is not None]
        # The result is no larger than any one operand, stretched wherever it might be.
        most = min(
            spec.max_elements
            * prod(
                dim.max
                for dim, own, column in zip(shape, padded, columns, strict=True)
                if 1 in own and column.count(ONE) < len(column) - (own != ONE)
            )
            for spec, padded in zip(operands, shapes, strict=False)
        )
        layouts = (spec.layout for spec in operands if len(spec.shape) == len(shape))
        return Spec(shape, self._result_dtype(operands), next(filter(None, layouts), None), most)

    def run(self, context: Context, *operands: Array) -> Array:
        arguments = self._arguments(operands)
        try:
            shape = np.broadcast(*arguments).shape
        except ValueError:
            shapes = " and ".join(str(np.shape(each)) for each in arguments)
            raise InputError(f"the shapes {shapes} do not broadcast") from None
        out = context.output(shape)
        with np.errstate(all="ignore"):
            self.ufunc(*arguments, out=out, dtype=self.dtype)
        return out

    def _arguments(self, operands: Sequence[Array]) -> list[Any]:
        """A lone operand fills every place that no constant has."""
        return [
            self.constants.get(place, operands[place % len(operands)])
            for place in range(self.ufunc.nin)
        ]

    def _result_dtype(self, operands: Sequence[Spec]) -> np.dtype[Any]:
        samples = [
            np.empty(0, each.dtype) if isinstance(each, np.ndarray) else each
            for each in self._arguments([np.empty(0, spec.dtype) for spec in operands])
        ]
        with np.errstate(all="ignore"):
            return as_dtype(self.ufunc(*samples, dtype=self.dtype).dtype)

    def _padded_shapes(self, operands: Sequence[Spec]) -> list[tuple[Dim, ...]]:
        """The operands' and then the constants', all with equally many dims."""
        shapes = [spec.shape for spec in operands]
        shapes += [tuple(Dim(n, n) for n in np.shape(each)) for each in self.constants.values()]
        dims = max(map(len, shapes))
        return [(ONE,) * (dims - len(shape)) + shape for shape in shapes]


def _broadcast(dims: Sequence[Dim]) -> Dim | None:
    rigid = [dim for dim in dims if 1 not in dim]
    return common(rigid) if rigid else hull(dims)


def _constant(name: str, value: Any) -> Any:
    if type(value) in (bool, int, float, complex):
        return value  # It takes the other argument's dtype, which an array would not.
    try:
        array = np.array(value)
        as_dtype(array.dtype)
    except (TypeError, ValueError):
        raise GraphError(
            f"{name} is given {value!r:.60}; allowed: a value of the graph, a number or an array"
        ) from None
    return array


def elementwise(ufunc: np.ufunc, dtype: Any, *arguments: Any) -> Value:
    constants = {
        place: _constant(ufunc.__name__, each)
        for place, each in enumerate(arguments)
        if not isinstance(each, Value)
    }
    # In x * x both sides have one shape, which their bounds alone would not tell.
    operands = dict.fromkeys(each for each in arguments if isinstance(each, Value))
    return apply(Elementwise(ufunc, constants, dtype), *operands)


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

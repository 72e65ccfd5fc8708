"""The operator behind arithmetic. It lies below `ops`, because a value's `+` and `*` need it."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from plait.graph.errors import InputError
from plait.graph.interface import Array, Context, Operator, World
from plait.graph.spec import Dim, Spec, as_dtype
from plait.graph.tensor_specs import common, frame_refusal, hull

ONE = Dim(1, 1)


class Elementwise(Operator):
    """A NumPy ufunc as an operator. `constants` holds its other arguments, by position."""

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

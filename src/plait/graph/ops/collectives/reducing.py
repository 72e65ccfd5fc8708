"""Collectives that combine the ranks' elements."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait._runtime.dtypes import OPS, kernel_for
from plait.errors import ArgumentError
from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, World
from plait.graph.ops.collectives.base import (
    Collective,
    Counts,
    agreed,
    as_counts,
    if_uneven,
    own_rank,
    share_of,
    split_refusal,
    split_rows,
)
from plait.graph.spec import Spec
from plait.graph.value import Value, apply


class Reduction(Collective):
    """The base of the collectives that combine elements."""

    op: str

    def __init__(
        self, name: str, op: str, root: int | None = None, counts: Counts | None = None
    ) -> None:
        if not isinstance(op, str) or op not in OPS:
            raise GraphError(f"op is {op!r}; allowed: {', '.join(OPS)}")
        super().__init__(name, root, counts)
        self.op = op

    def own_refusal(self, x: Spec, world: World) -> str | None:
        try:
            kernel_for(x.dtype, self.op)
        except ArgumentError as error:
            return str(error)
        return None

    def op_and_divisor(self, context: Context) -> tuple[str, float]:
        """An average is over the ranks that have an operand."""
        ranks = len(context.shapes)
        present = ranks - context.shapes.count(None)
        if self.op != "avg" or present == ranks:
            return self.op, 1
        # A sum in 16 bits could overflow where the average does not.
        return ("avg", present / ranks) if context.spec.dtype.itemsize == 2 else ("sum", present)


class Reduce(Reduction):
    """A reduction to the root or, without one, to all ranks."""

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return replace(operands[0], optional=operands[0].optional or self.root is not None)

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        [x], comm = operands, context.comm
        if (shape := agreed("the shape", context.shapes)) is None:
            return None
        out = context.output(shape)
        if x is None or comm is None or not context.in_arena(x):
            out[...] = _identity(self.op, out.dtype) if x is None else x
            x = out
        op, divisor = self.op_and_divisor(context)
        if comm is not None and self.root is None:
            comm.all_reduce(x, op, out=out)
        elif comm is not None and self.root is not None:
            comm.reduce(x, self.root, op, out=out if self.has_result(context) else None)
        return _divided(out, divisor) if self.has_result(context) else None


class ReduceScatter(Reduction):
    def own_refusal(self, x: Spec, world: World) -> str | None:
        return super().own_refusal(x, world) or split_refusal(x, self.counts, world.ranks)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return share_of(operands[0], self.counts, world.ranks)

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        """For what stands in for a missing operand."""
        return operands[0].max_bytes if operands[0].optional and world.ranks > 1 else 0

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        [x] = operands
        if (shape := agreed("the shape", context.shapes)) is None:
            return None
        counts = split_rows(shape[0], self.counts, len(context.shapes))
        out = context.output((counts[own_rank(context)], *shape[1:]))
        if x is None:
            x = np.ndarray(shape, out.dtype, context.workspace)
            x[...] = _identity(self.op, out.dtype)
        op, divisor = self.op_and_divisor(context)
        if context.comm is None:
            out[...] = x
        else:
            context.comm.reduce_scatter(x, op, out=out, counts=if_uneven(counts))
        return _divided(out, divisor)


def _identity(op: str, dtype: np.dtype[Any]) -> Any:
    if op == "and":
        return ~np.zeros((), dtype)
    if op not in ("max", "min"):
        return int(op == "prod")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max
    return op == "min" if dtype.kind == "b" else -np.inf if op == "max" else np.inf


def _divided(out: Array, divisor: float) -> Array:
    if divisor != 1:
        with np.errstate(all="ignore"):
            np.divide(out, np.float64(divisor), out=out, casting="unsafe")
    return out


def all_reduce(x: Value, op: str = "sum") -> Value:
    """The reduction over the ranks where `x` is not missing. It is missing if all are."""
    return apply(Reduce("all_reduce", op), x)


def reduce(x: Value, root: int, op: str = "sum") -> Value:
    """Like `all_reduce` on the root, and missing elsewhere."""
    return apply(Reduce("reduce", op, whole("root", root)), x)


def reduce_scatter(x: Value, op: str = "sum", *, counts: Sequence[int] | None = None) -> Value:
    """This rank's rows of the reduction: equally many, or as in `counts`."""
    return apply(ReduceScatter("reduce_scatter", op, None, as_counts("counts", counts)), x)

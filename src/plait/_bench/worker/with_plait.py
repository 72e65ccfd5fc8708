"""Plait's calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import plait

from .case import Array, BenchCase
from .library import Call
from .loops_plait import PlaitLoops


class Plait:
    def __init__(self, algorithm: str | None, plan_file: str | None, tensors: bool) -> None:
        self._operand: Callable[[Array], Any] = lambda array: array
        if tensors:
            from .with_torch import as_tensor

            self._operand = as_tensor
        self._comm = plait.init()
        self._algorithm = plait.load_plan(plan_file) if plan_file else algorithm
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.barrier: Call = self._comm.barrier

    def empty(self, length: int, dtype: np.dtype[Any], shared: bool) -> Array:
        return self._comm.empty(length, dtype) if shared else np.empty(length, dtype)

    def prepare(self, case: BenchCase, x: Array, out: Array) -> tuple[Call, Array]:
        result, x, out = out, self._operand(x), self._operand(out)
        method = getattr(self._comm, case.operation)
        if self._algorithm is not None:
            method = partial(method, algorithm=self._algorithm)
        op, root = case.op, case.root
        x_at_root = x if self.rank == root else None
        out_at_root = out if self.rank == root else None
        right, left = (self.rank + 1) % self.size, (self.rank - 1) % self.size
        calls: dict[str, Call] = {
            "all_reduce": lambda: method(x, op, out=out),
            "reduce": lambda: method(x, root, op, out=out_at_root),
            "broadcast": lambda: method(x, root),
            "all_gather": lambda: method(x, out=out),
            "reduce_scatter": lambda: method(x, op, out=out),
            "all_to_all": lambda: method(x, out=out),
            "gather": lambda: method(x, root, out=out_at_root),
            "scatter": lambda: method(x_at_root, root, out=out),
            "barrier": lambda: method(),
            "batch_send_recv": lambda: method([plait.Send(x, right), plait.Recv(out, left)]),
        }
        if case.in_place:
            calls["all_reduce"] = lambda: method(x, op)
            calls["reduce"] = lambda: method(x, root, op)
        return calls[case.operation], result

    def loops(self) -> object:
        return PlaitLoops(self._comm)

    def largest(self, value: float) -> float:
        return float(self._comm.all_reduce(value, "max"))

    def close(self) -> None:
        self._comm.close()

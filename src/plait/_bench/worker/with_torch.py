"""The calls of torch.distributed, on Gloo or on Plait."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from .case import Array, BenchCase
from .library import Call
from .loops_torch import ALL_GATHER, REDUCE_SCATTER, TorchLoops


def as_tensor(array: Array) -> torch.Tensor:
    if not array.size:  # A barrier's, which frombuffer refuses.
        return torch.empty(0)
    return torch.frombuffer(array.view(np.uint8), dtype=getattr(torch, array.dtype.name))


class Torch:
    def __init__(self, backend: str, **options: Any) -> None:
        torch.set_num_threads(1)  # As torchrun does: a rank has one core.
        self._shared_empty: Callable[..., Array] = np.empty
        if backend == "plait":
            import plait.torch
        dist.init_process_group(backend, **options)
        if backend == "plait":
            self._shared_empty = plait.torch.communicator().empty
        self.rank = dist.get_rank()
        self.size = dist.get_world_size()
        self.barrier: Call = dist.barrier

    def empty(self, length: int, dtype: np.dtype[Any], shared: bool) -> Array:
        return self._shared_empty(length, dtype) if shared else np.empty(length, dtype)

    def prepare(self, case: BenchCase, x: Array, out: Array) -> tuple[Call, Array]:
        if case.operation == "barrier":
            return lambda: dist.barrier(), out
        source, target = as_tensor(x), as_tensor(out)
        op = getattr(dist.ReduceOp, "PRODUCT" if case.op == "prod" else (case.op or "sum").upper())
        root = case.root
        blocks = source if case.operation == "scatter" else target
        at_root = list(torch.split(blocks, case.elements)) if self.rank == root else None
        right, left = (self.rank + 1) % self.size, (self.rank - 1) % self.size

        def exchange() -> None:
            items = [dist.P2POp(dist.isend, source, right), dist.P2POp(dist.irecv, target, left)]
            for work in dist.batch_isend_irecv(items):
                work.wait()

        calls: dict[str, Call] = {
            # PyTorch reduces only in place, so out of place is a copy first.
            "all_reduce": lambda: dist.all_reduce(target.copy_(source), op),
            "reduce": lambda: dist.reduce(target.copy_(source), root, op),
            "broadcast": lambda: dist.broadcast(source, root),
            "all_gather": lambda: ALL_GATHER(target, source),
            "reduce_scatter": lambda: REDUCE_SCATTER(target, source, op),
            "all_to_all": lambda: dist.all_to_all_single(target, source),
            "gather": lambda: dist.gather(source, at_root, root),
            "scatter": lambda: dist.scatter(target, at_root, root),
            "batch_send_recv": exchange,
        }
        if case.in_place:
            calls["all_reduce"] = lambda: dist.all_reduce(source, op)
            calls["reduce"] = lambda: dist.reduce(source, root, op)
        return calls[case.operation], out

    def loops(self) -> object:
        return TorchLoops()

    def largest(self, value: float) -> float:
        tensor = torch.tensor(value, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.item()

    def close(self) -> None:
        dist.destroy_process_group()

"""The two functional collectives whose C++ kernels cannot reach a group in Python before 2.14.

They get CPU kernels here, which pass any other backend's group on to PyTorch's own.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from plait.torch.naming import NamedGroup

_c10d: Any = torch._C._distributed_c10d


def _all_gather_out(group: Any, source: Tensor, _: int, *, out: Tensor) -> Tensor:
    _c10d._register_work(out, group.all_gather_single(out, source))
    return out


def _batch(
    group: Any, kinds: list[str], peers: list[int], tags: list[int], tensors: list[Tensor]
) -> list[Tensor]:
    results = []
    for kind, peer, tag, tensor in zip(kinds, peers, tags, tensors, strict=True):
        post = {"isend": group.send, "irecv": group.recv}[kind]
        # A send has no result, so an empty tensor stands for it in `wait_tensor`.
        results.append(tensor if kind == "irecv" else tensor.new_empty(0))
        _c10d._register_work(results[-1], post([tensor], peer, tag))
    return results


def _kernel(op: Any, serve: Callable[..., Any]) -> Callable[..., Any]:
    def kernel(*arguments: Any, **options: Any) -> Any:
        *operands, group = arguments
        if not isinstance(group, dist.ProcessGroup):
            group = _c10d._resolve_process_group(group) if isinstance(group, str) else None
        if isinstance(group, NamedGroup):
            return serve(group, *operands, **options)
        return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **options)

    return kernel


@cache
def register_kernels() -> object:
    """The kernels stay for as long as the cache holds the library."""
    library: Any = torch.library.Library("_c10d_functional", "IMPL")  # type: ignore[no-untyped-call]
    for name, serve in (("all_gather_into_tensor_out", _all_gather_out), ("batch_p2p_ops", _batch)):
        if op := getattr(torch.ops._c10d_functional, name, None):  # older releases lack them
            library.impl(name, _kernel(op.default, serve), "CPU")
    return library

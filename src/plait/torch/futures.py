"""The futures of calls."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor
from torch.futures import Future

COLLECTIVES = {
    *("all_reduce", "all_gather", "all_gather_single", "all_gather_into_tensor", "broadcast"),
    *("reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor", "all_to_all"),
    *("all_to_all_single", "allreduce", "allgather", "reduce", "get_future"),
}

# A future that Python makes holds a Python object. Only TorchScript makes one of typed tensors.
TYPED_FUTURE = """
def after(done: Future[Any], tensors: List[Tensor]) -> List[Tensor]:
    torch.jit.wait(done)
    return tensors

def typed(done: Future[Any], tensors: List[Tensor]) -> Future[List[Tensor]]:
    return torch.jit.fork(after, done, tensors)
"""


class _Resolving(threading.local):
    depth = 0  # how many futures' callbacks this thread is inside


_resolving = _Resolving()


def must_be_finished(caller: FrameType | None) -> bool:
    """Whether a collective has to end before its future is returned.

    A callback may wait for it on the very thread that would resolve it. And a caller such as
    PowerSGD starts collectives in its callbacks. These would race with its own next ones, unless
    they run at once on its thread, as they do with NCCL.
    """
    return bool(_resolving.depth or (caller and _has_collective_callbacks(caller.f_code)))


@lru_cache(maxsize=256)
def _has_collective_callbacks(code: CodeType) -> bool:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return "then" in code.co_names and any(COLLECTIVES & {*each.co_names} for each in inner)


def needs_type(caller: FrameType | None, tensors: list[Tensor]) -> bool:
    """Whether it may be for DDP's built-in FP16_COMPRESS hook, which takes no Python object."""
    is_python = caller is not None and "get_future" in caller.f_code.co_names
    return not is_python and len(tensors) == 1 and tensors[0].dtype is torch.float16


def finished(tensors: list[Tensor], is_typed: bool) -> Future[Any]:
    if is_typed:
        return torch._C.fork(lambda: tensors)  # type: ignore[return-value]
    future: Future[Any] = Future()
    future.set_result(tensors)
    return future


def pending(
    when_done: Callable[[Callable[[], object]], None],
    outcome: Callable[[], list[Tensor]],
    tensors: list[Tensor],
    is_typed: bool,
) -> Future[Any]:
    """`outcome` returns the tensors, or raises."""
    done: Future[None] = Future()
    # Only an exception in `then` puts a future into the error state that C++ can see.
    future = done.then(lambda _: outcome())
    when_done(lambda: _resolve(done))
    return _script().typed(future, tensors) if is_typed else future


@cache
def _script() -> Any:
    return torch._C.CompilationUnit(TYPED_FUTURE)


def _resolve(future: Future[None]) -> None:
    _resolving.depth += 1
    try:
        future.set_result(None)
    finally:
        _resolving.depth -= 1

"""What the core needs to know of PyTorch to run plain calls; see csrc/python/torch_calls.cpp."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from torch.autograd import profiler
from torch.fx import _symbolic_trace

from plait.torch.options import NO_TIMEOUT
from plait.torch.reductions import OPS
from plait.torch.tensors import PLAIN_TYPES
from plait.torch.work import PlainWork

_c10d: Any = torch._C._distributed_c10d

# The methods that the core has, with the number of their arguments.
ARGUMENTS = {
    "allreduce": 2,
    "broadcast": 2,
    "all_gather_single": 3,
    "reduce_scatter_single": 3,
    "all_to_all_single": 5,
}
OPTION_TYPES = {
    getattr(_c10d, f"{name}Options")
    for name in ("Allreduce", "Broadcast", "Allgather", "ReduceScatter", "AllToAll")
}
OPS_BY_NUMBER = tuple(OPS.get(number, "") for number in range(max(OPS) + 1))


class PlainFacts(NamedTuple):
    """The types, constants and functions of PyTorch that the core uses."""

    tensor_types: tuple[type, type] = PLAIN_TYPES
    option_types: set[type] = OPTION_TYPES
    no_timeout: timedelta = NO_TIMEOUT
    ops: tuple[str, ...] = OPS_BY_NUMBER
    raise_versions: Callable[..., None] = torch._C._increment_version
    registers_work: Callable[[], bool] = _c10d._allow_inflight_collective_as_graph_input
    make_work: type = PlainWork
    # Any of these is true while a tool of PyTorch's records calls.
    observers: tuple[Callable[[], object], ...] = (
        torch._C._len_torch_dispatch_stack,
        torch._C._is_tracing,
    )
    observer_flags: tuple[tuple[dict[str, Any], str], ...] = (
        (vars(profiler), "_is_profiler_enabled"),
        (vars(_symbolic_trace), "CURRENT_PATCHER"),
    )


# Behind the dispatcher, the tools have already seen the call.
DISPATCHED = PlainFacts(observers=(), observer_flags=(), registers_work=bool)

"""`torch.ops.plait`: blocking collectives as operators, which compiled graphs call directly.

Each writes to its first argument, so that no compiler drops it. `group` is the name of a process
group, or empty for the world.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import plait
from plait.torch.errors import translated
from plait.torch.lookup import communicator
from plait.torch.tracing import never_compile

_c10d: Any = torch._C._distributed_c10d
_library: Any = torch.library.Library("plait", "DEF")  # type: ignore[no-untyped-call]


def _operator(parameters: str) -> Callable[[Callable[..., object]], None]:
    def define(body: Callable[..., object]) -> None:
        def kernel(*arguments: Any, group: str = "") -> None:
            found = _c10d._resolve_process_group(group) if group else None
            try:
                body(communicator(found), *arguments)
            except plait.PlaitError as error:
                raise translated(error) from None
            torch._C._increment_version(arguments[:1])

        _library.define(f'{body.__name__}({parameters}, *, str group="") -> ()')
        _library.impl(body.__name__, never_compile(kernel), "CPU")
        _library.impl(body.__name__, lambda *_, **__: None, "Meta")

    return define


@_operator('Tensor(a!) x, str op="sum"')
def all_reduce_(comm: plait.Communicator, x: Tensor, op: str = "sum") -> None:
    comm.all_reduce(x, op)


@_operator("Tensor(a!) x, int root")
def broadcast_(comm: plait.Communicator, x: Tensor, root: int) -> None:
    comm.broadcast(x, root)


@_operator("Tensor(a!) out, Tensor x")
def all_gather_(comm: plait.Communicator, out: Tensor, x: Tensor) -> None:
    comm.all_gather(x, out=out)


@_operator('Tensor(a!) out, Tensor x, str op="sum"')
def reduce_scatter_(comm: plait.Communicator, out: Tensor, x: Tensor, op: str = "sum") -> None:
    comm.reduce_scatter(x, op, out=out)


@_operator("Tensor(a!) out, Tensor x, SymInt[]? send_counts=None, SymInt[]? recv_counts=None")
def all_to_all_(
    comm: plait.Communicator,
    out: Tensor,
    x: Tensor,
    send_counts: list[int] | None = None,
    recv_counts: list[int] | None = None,
) -> None:
    comm.all_to_all(x, out=out, send_counts=send_counts, recv_counts=recv_counts)

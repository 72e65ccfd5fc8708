"""`PLAIT_REPLACE=gloo`: Plait serves the CPU groups that ask for Gloo, or for no backend.

PyTorch makes every group in one function. It is wrapped, so that it makes the group with Plait,
and the name that was asked for is put back afterwards.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
import torch.distributed as dist

MAKER = "_new_process_group_helper"

c10d: Any = dist.distributed_c10d
asked: str | None = None  # by the group that is being made in Gloo's place


def install() -> None:
    original = getattr(c10d, MAKER, None)
    if original is None or "backend" not in inspect.signature(original).parameters:
        raise _cannot_replace()
    wrapper = _replacing(original)
    for module in (c10d, dist):
        if hasattr(module, MAKER):
            setattr(module, MAKER, wrapper)


def _replacing(make: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make)
    def make_with_plait(*arguments: Any, **named: Any) -> Any:
        global asked
        call = inspect.signature(make).bind(*arguments, **named)
        backend = call.arguments["backend"]
        config = c10d.BackendConfig(backend)
        devices = config.get_device_backend_map()
        if devices.get("cpu") != "gloo":
            return make(*arguments, **named)
        others = [f"{device}:{name}" for device, name in devices.items() if name != "gloo"]
        call.arguments["backend"] = ",".join(["cpu:plait", *others]) if others else "plait"
        known, asked = set(c10d._world.pg_map), backend
        try:
            group, store = make(*call.args, **call.kwargs)
        finally:
            asked = None
        if isinstance(group, dist.ProcessGroup) and group not in known:
            _require_plait(group)
            c10d._world.pg_map[group] = (backend, store)
            c10d._world.pg_backend_config[group] = str(config)
            if (dist.get_rank() if known else group.rank()) == 0:
                _announce()
        return group, store

    return make_with_plait


def _require_plait(group: Any) -> None:
    import plait.torch

    try:
        plait.torch.communicator(group)
    except plait.ArgumentError:
        raise _cannot_replace() from None


@cache
def _announce() -> None:
    print("plait: serving the groups that ask for Gloo (PLAIT_REPLACE=gloo)", file=sys.stderr)


def _cannot_replace() -> RuntimeError:
    return RuntimeError(
        f"PLAIT_REPLACE=gloo cannot take hold on PyTorch {torch.__version__}; "
        "unset it to use Gloo, or name the backend 'plait'"
    )

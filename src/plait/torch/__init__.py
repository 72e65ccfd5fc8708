"""The "plait" backend of torch.distributed. Importing this registers it."""

# ruff: noqa: E402
from plait._util.extras import require_extra

require_extra("torch", "torch", needed_by="plait.torch", error=ModuleNotFoundError)

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist

import _plait_autoload
import plait
from plait.torch.group import ProcessGroupPlait

__all__ = ["ProcessGroupPlait", "communicator", "empty"]

_plait_autoload.register()


def communicator(group: dist.ProcessGroup | None = None) -> plait.Communicator:
    """The communicator behind a process group, by default the world's."""
    found = dist.group.WORLD if group is None else group
    if not isinstance(found, ProcessGroupPlait):
        raise plait.ArgumentError(
            f"group is {found!r}; allowed: a group of the plait backend that this rank is in, "
            'as after init_process_group("plait")'
        )
    return found.communicator


def empty(
    shape: int | Sequence[int],
    dtype: torch.dtype | None = None,
    *,
    group: dist.ProcessGroup | None = None,
) -> torch.Tensor:
    """A tensor in the shared heap. If all ranks pass such, they are reduced where they lie."""
    like = torch.empty(shape, dtype=dtype, device="meta")
    memory = communicator(group).empty(max(math.prod(like.shape), 1) * like.itemsize, "uint8")
    return torch.frombuffer(memory, dtype=like.dtype)[: like.numel()].view(like.shape).detach()

"""The "plait" backend of torch.distributed. Importing this registers it."""

# ruff: noqa: E402
from plait._util.extras import require_extra

require_extra("torch", "torch", needed_by="plait.torch", error=ModuleNotFoundError)

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist

import _plait_autoload
from plait.torch import release  # noqa: F401  (first, since it refuses an old PyTorch)

# isort: split
from plait.torch import ops  # noqa: F401
from plait.torch.group import ProcessGroupPlait
from plait.torch.lookup import communicator

__all__ = ["ProcessGroupPlait", "communicator", "empty"]

_plait_autoload.register()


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

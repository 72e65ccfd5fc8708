"""Tensors as NumPy arrays over the same memory."""

from typing import Any

import numpy as np
import torch

import plait

Array = np.ndarray[Any, np.dtype[Any]]

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def is_viewable(tensor: torch.Tensor) -> bool:
    """Whether a tensor's values are simply what its memory holds."""
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
    )


def memory_of(tensor: torch.Tensor) -> Array:
    """Through DLPack: `Tensor.numpy` would forbid resizing the storage, which FSDP does."""
    return plait.asarray(torch._C._to_dlpack(tensor))


def view(tensor: torch.Tensor) -> Array:
    if type(tensor) not in _PLAIN:
        tensor = _unwrapped(tensor)
    if is_viewable(tensor):
        return memory_of(tensor)
    if not tensor.is_cpu:
        raise plait.ArgumentError(
            f"the tensor is on device {tensor.device}; allowed for the plait backend: cpu"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise plait.ArgumentError(
            "the tensor is a lazily conjugated or negated view; allowed: one that holds its "
            "values, as from tensor.resolve_conj().resolve_neg()"
        )
    raise plait.ArgumentError(
        f"the tensor has layout {tensor.layout} and dtype {tensor.dtype}; "
        "allowed: a plain dense tensor, or a sparse COO one in all_reduce"
    )


def flat(tensor: torch.Tensor) -> Array:
    """A tensor that is only read, as one axis. It is a copy only if its strides demand one."""
    return view(tensor.resolve_conj().resolve_neg()).reshape(-1)


def _unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    if isinstance(tensor, AsyncCollectiveTensor):
        return _unwrapped(tensor.wait())
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise plait.ArgumentError(
            f"the tensor is a {type(tensor).__name__}, which has no memory of its own; "
            "allowed: a plain tensor, such as a DTensor's to_local()"
        )
    return tensor.as_subclass(torch.Tensor)

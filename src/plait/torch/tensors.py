"""Tensors as NumPy arrays over the same memory."""

from typing import Any

import numpy as np
import torch

import plait

Array = np.ndarray[Any, np.dtype[Any]]

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_OVERLAPS_ITSELF = 1  # at::MemOverlap::Yes


def _keys(*names: str) -> int:
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    for name in names:
        keys = keys.add(getattr(torch._C.DispatchKey, name))
    return int(keys.raw_repr())


# Any other dispatch key, such as that of a ZeroTensor, stands between the memory and the values.
_DENSE_KEYS = _keys("ADInplaceOrView", "AutogradCPU", "AutocastCPU")
_LAZY_KEYS = _DENSE_KEYS | _keys("Conjugate", "Negative")


def is_viewable(tensor: torch.Tensor, allowed_keys: int = _DENSE_KEYS) -> bool:
    """Whether a tensor's values are simply what its memory holds."""
    return (
        type(tensor) in PLAIN_TYPES
        and not torch._C._dispatch_keys(tensor).raw_repr() & ~allowed_keys
        and _bytes_needed(tensor) <= tensor.untyped_storage().nbytes()
    )


def memory_of(tensor: torch.Tensor) -> Array:
    """Through DLPack: `Tensor.numpy` would forbid resizing the storage, which FSDP does."""
    return plait.asarray(torch._C._to_dlpack(tensor))


def readable(tensor: torch.Tensor) -> Array:
    """A tensor that is only read. It is a copy only if it is lazily conjugated or negated."""
    return memory_of(_checked(tensor, _LAZY_KEYS).resolve_conj().resolve_neg())


def writable(tensor: torch.Tensor) -> Array:
    tensor = _checked(tensor, _DENSE_KEYS)
    if not tensor.is_contiguous() and torch._debug_has_internal_overlap(tensor) == _OVERLAPS_ITSELF:
        raise plait.ArgumentError(
            f"the tensor has shape {tuple(tensor.shape)} and strides {tensor.stride()}, so its "
            "elements overlap; allowed for a result: elements that each have their own memory"
        )
    return memory_of(tensor)


def flat(tensor: torch.Tensor) -> Array:
    """A tensor that is only read, as one contiguous axis. It is copied only if it has to be."""
    return readable(tensor).ravel()


def _checked(tensor: torch.Tensor, allowed_keys: int) -> torch.Tensor:
    if type(tensor) not in PLAIN_TYPES:
        tensor = _unwrapped(tensor)
    if not is_viewable(tensor, allowed_keys):
        raise plait.ArgumentError(_refusal(tensor))
    return tensor


def _bytes_needed(tensor: torch.Tensor) -> int:
    """How large its storage must be."""
    if not (size := tensor.nbytes):
        return 0
    if not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        size = (1 + sum((extent - 1) * stride for extent, stride in steps)) * tensor.itemsize
    offset = int(tensor.storage_offset())
    return size + offset * tensor.itemsize if offset else size


def _refusal(tensor: torch.Tensor) -> str:
    if not tensor.is_cpu:
        return f"the tensor is on device {tensor.device}; allowed for the plait backend: cpu"
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        return (
            f"the tensor has layout {tensor.layout} and dtype {tensor.dtype}; "
            "allowed: a plain dense tensor, or a sparse COO one in all_reduce"
        )
    if tensor._is_zerotensor():
        return "the tensor is a ZeroTensor, which has no memory; allowed: its clone()"
    if (keys := torch._C._dispatch_keys(tensor)).raw_repr() & ~_LAZY_KEYS:
        return (
            f"the tensor has no memory of its own, as under torch.func ({keys}); "
            "allowed: a plain tensor"
        )
    if (held := tensor.untyped_storage().nbytes()) < (needed := _bytes_needed(tensor)):
        return (
            f"the tensor's storage was freed or shrunk, and has {held} bytes; "
            f"allowed: the {needed} that its elements need"
        )
    return (
        "the tensor is a lazily conjugated or negated view; allowed for a result: one that holds "
        "its values, as from tensor.resolve_conj().resolve_neg()"
    )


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

"""Walks and converts the nested arguments and results of operators."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from plait.testkit.cases.inputs import InputDataset
from plait.testkit.errors import CaseError

Outputs = dict[str, torch.Tensor]  # on the CPU, named as in `OutputInfo`

# NumPy has these only through ml_dtypes, and PyTorch converts them only as integers.
BORROWED = {
    "bfloat16": torch.int16,
    "float8_e4m3fn": torch.uint8,
    "float8_e5m2": torch.uint8,
}


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, InputDataset):
        value = [
            value.tensor_args,
            value.args,
            value.kwargs,
            value.method_args,
            value.method_kwargs,
        ]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: mapped(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    return change(value)


def taken_apart(
    value: Any, kinds: tuple[type, ...] = (torch.Tensor,)
) -> tuple[list[Any], Callable[[Iterable[Any]], Any]]:
    """The tensors in nested arguments, and a function that puts others in their places."""
    found: list[Any] = []
    mapped(lambda leaf: found.append(leaf) if isinstance(leaf, kinds) else None, value)

    def put_together(others: Iterable[Any]) -> Any:
        left = iter(others)
        return mapped(lambda leaf: next(left) if isinstance(leaf, kinds) else leaf, value)

    return found, put_together


def change_inputs(change: Callable[[Any], Any], inputs: InputDataset) -> None:
    vars(inputs).update(mapped(change, vars(inputs)))


def converted(tensor: torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """Unlike `to`, it keeps the gaps of a strided tensor, and gives a leaf for gradients."""
    if (tensor.device, tensor.dtype) == (device, dtype):
        return tensor
    if 0 in tensor.stride():
        copy = tensor.detach().to(device, dtype)
    else:
        copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device=device)
        copy.copy_(tensor.detach())
    return copy.requires_grad_(tensor.requires_grad)


def stored_elements(tensor: torch.Tensor) -> torch.Tensor:
    """A flat view of all that lies from the first element to the last, gaps included."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    span = 1 + sum((extent - 1) * step for extent, step in steps) if tensor.numel() else 0
    return tensor.as_strided((span,), (1,))


def as_numpy(value: Any) -> Any:
    """A tensor as an array on the same memory, and a dtype as NumPy's."""
    if isinstance(value, torch.dtype):
        return as_numpy(torch.empty(0, dtype=value)).dtype
    if not isinstance(value, torch.Tensor):
        return value
    if (name := str(value.dtype).removeprefix("torch.")) in BORROWED:
        import ml_dtypes

        return value.detach().view(BORROWED[name]).numpy(force=True).view(getattr(ml_dtypes, name))
    return value.numpy(force=True)


def with_its_strides(value: Any) -> torch.Tensor:
    """Like `as_output`, but it keeps the order and the gaps of the elements."""
    dense = as_output(value)
    if isinstance(value, np.ndarray) and all(
        n >= 0 and not n % value.itemsize for n in value.strides
    ):
        strides = [step // value.itemsize for step in value.strides]
    elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
        strides = list(value.stride())
    else:
        return dense
    copy = torch.empty_strided(dense.shape, strides, dtype=dense.dtype)
    # Along a broadcast axis, all elements are one.
    first = tuple(slice(None if step else 1) for step in strides)
    copy[first].copy_(dense[first])
    return copy


def as_output(value: Any) -> torch.Tensor:
    """A dense copy on the CPU."""
    if isinstance(value, torch.Tensor):
        tensor = value.detach()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        return tensor.to("cpu", copy=True)
    if isinstance(value, np.ndarray | np.generic | int | float | complex | torch.Size):
        array = np.array(value, order="C")
        if (name := array.dtype.name) in BORROWED:
            return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
        if array.dtype.kind in "biufc":
            return torch.from_numpy(array.astype(name, copy=False))
    raise CaseError(
        f"the executor returned a {type(value).__name__} that cannot be compared; allowed: "
        "tensors, arrays of numbers, numbers, None, and lists, tuples and dicts of those"
    )

"""Notices which of a case's inputs a call has overwritten."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from plait.testkit import values
from plait.testkit.cases.inputs import InputDataset

Arrays = dict[str, Any]  # tensors and NumPy arrays, by their place among the inputs


class InputWatch:
    def __init__(self, given: Arrays, prepared: Arrays) -> None:
        """An executor may have replaced inputs in between. What it added is its own to write."""
        kept = set(map(id, prepared.values()))
        self._arrays = {
            label: array if id(array) in kept else prepared.get(label, array)
            for label, array in given.items()
        }
        self._digests = {label: _digest(array) for label, array in self._arrays.items()}

    def changed(self) -> list[str]:
        return [label for label, x in self._arrays.items() if _digest(x) != self._digests[label]]


def arrays_of(inputs: InputDataset) -> Arrays:
    """Without PyTorch's `out`, which is there to be written."""
    arguments = {
        "tensor_input": inputs.tensor_args,
        **{f"args[{at}]": value for at, value in enumerate(inputs.args)},
        **{f"method_args[{at}]": value for at, value in enumerate(inputs.method_args)},
        **inputs.method_kwargs,
        **inputs.kwargs,
    }
    arguments.pop("out", None)
    return dict(pair for label, value in arguments.items() for pair in _labelled(label, value))


def _labelled(label: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor | np.ndarray):
        yield label, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _labelled(f"{label}[{key!r}]", item)


def _digest(array: Any) -> object:
    """Of the form and the bytes, also those between the elements of a strided tensor."""
    if isinstance(array, np.ndarray):
        return array.shape, zlib.crc32(array.tobytes())
    tensor = array.detach()
    if tensor.is_quantized or tensor.layout != torch.strided:
        tensor = values.as_output(tensor)
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        return None  # It was freed.
    stored = values.stored_elements(tensor).resolve_conj().resolve_neg().cpu()
    return tensor.shape, tensor.stride(), zlib.crc32(stored.view(torch.uint8).numpy().data)

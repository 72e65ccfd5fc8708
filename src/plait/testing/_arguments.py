"""Reads the `inputs` of a check, which are examples or shapes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from plait.errors import ArgumentError
from plait.testkit.cases.dtypes import find_dtype, unknown_dtype
from plait.testkit.design.named_dims import Pattern, parse_pattern
from plait.testkit.errors import CaseError
from plait.testkit.values import taken_apart, with_its_strides


class Shape(NamedTuple):
    text: str
    pattern: Pattern
    dtype: str | None  # its own, as in "n: int64"; otherwise it shares the case's


class Arguments:
    """The arguments of a call. Its tensors are the inputs of the cases; the others are fixed."""

    def __init__(self, inputs: Any, kwargs: Mapping[str, Any]) -> None:
        args = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        found, self._with_tensors = taken_apart((args, dict(kwargs)), (torch.Tensor, np.ndarray))
        self.examples = [_example(at, each) for at, each in enumerate(found)]
        self.has_arrays = bool(found) and all(isinstance(each, np.ndarray) for each in found)
        self.shapes: list[Shape] = []
        if not taken_apart(args, (torch.Tensor, np.ndarray))[0]:
            texts, self._with_drawn = taken_apart(args, (str,))
            self.shapes = [_shape(text) for text in texts]
        if not (self.examples or self.shapes):
            raise ArgumentError(
                f"inputs is {inputs!r:.80}; allowed: the arguments of a call, with a tensor or an "
                'array among them, or shapes such as ("m k", "k n")'
            )

    def with_tensors(self, tensors: Iterable[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The examples come first, and then a tensor for each shape."""
        left = iter(tensors)
        args, kwargs = self._with_tensors(left)
        return self._with_drawn(left) if self.shapes else args, kwargs


def dtype_name(given: Any) -> str:
    """From a dtype of PyTorch or NumPy, or from a name."""
    text = getattr(given, "__name__", None) or str(given)
    if (dtype := find_dtype("float64" if given is float else text)) is None:
        raise ArgumentError(
            f"the dtype {unknown_dtype(text)}".removesuffix(", or one from a plugin")
        )
    return dtype.torch_name


def _example(position: int, given: Any) -> torch.Tensor:
    place = f"tensor {position} of the inputs"
    if isinstance(given, np.ndarray):
        try:
            return with_its_strides(given)
        except (CaseError, TypeError):
            raise ArgumentError(f"{place} has the dtype {given.dtype}; allowed: numbers") from None
    tensor: torch.Tensor = given
    if tensor.device.type != "cpu":
        raise ArgumentError(f"{place} is on {tensor.device}; check runs on the CPU")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise ArgumentError(f"{place} is sparse, nested or quantized; allowed: dense tensors")
    return tensor


def _shape(text: str) -> Shape:
    dims, colon, dtype = text.partition(":")
    try:
        return Shape(dims, parse_pattern(dims), dtype_name(dtype.strip()) if colon else None)
    except ValueError as error:
        raise ArgumentError(
            f"the shape {text!r}: {str(error).replace('has', 'it has', 1)}"
        ) from None

"""An output as NumPy sees it, read a chunk at a time so that no copy of the whole is made."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from plait.testkit.cases.dtypes import INTEGERS, SHORT_NAMES
from plait.testkit.standards.thresholds import FORMATS

Array = NDArray[Any]

CHUNK = 1 << 14  # elements; the temporaries of one chunk stay in the cache
BITS = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}
NATIVE = {"fp16", "fp32", "fp64", "complex32", "complex64", "complex128", "bool", *INTEGERS}


class Values:
    """The values of one output. The parts of a complex number count as two values."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.shape = list(tensor.shape)
        self.torch_dtype = str(tensor.dtype).removeprefix("torch.")
        self.dtype = SHORT_NAMES.get(self.torch_dtype, self.torch_dtype)
        self.parts = 2 if tensor.is_complex() else 1
        if self.parts == 2:
            tensor = torch.view_as_real(tensor.resolve_conj())
        if self.dtype not in NATIVE:
            tensor = tensor.detach().view(BITS[tensor.element_size()])
        self.stored: Array = tensor.numpy(force=True)

    @property
    def family(self) -> str:
        """Outputs of one family can be compared by value."""
        if self.dtype in FORMATS:
            return "complex" if self.parts == 2 else "float"
        return "integer" if self.dtype in INTEGERS else self.dtype

    @property
    def overflow(self) -> float:
        """The least magnitude that rounds to infinity."""
        largest = torch.finfo(self.tensor.dtype).max
        return float(largest + 2.0 ** (math.frexp(largest)[1] - FORMATS[self.dtype][0] - 2))

    def zeros(self) -> "Values":
        """Of the same shape and dtype. They take no memory."""
        zero = torch.zeros(self.tensor.element_size(), dtype=torch.uint8).view(self.tensor.dtype)
        return Values(zero[0].expand(self.shape))

    def is_all_nan(self) -> bool:
        has_floats = self.dtype in FORMATS and self.stored.size > 0
        return has_floats and all(np.isnan(chunk).all() for chunk in self.chunks())

    def is_identical(self, other: "Values") -> bool:
        pairs = zip(_pieces(self.stored), _pieces(other.stored), strict=True)
        return self.torch_dtype == other.torch_dtype and all(
            ours.tobytes() == theirs.tobytes() for ours, theirs in pairs
        )

    def bits(self) -> Iterator[Array]:
        return (piece.view(f"u{piece.itemsize}") for piece in _pieces(self.stored))

    def chunks(self) -> Iterator[Array]:
        """In row-major order: floats as float64, and all else as it is stored."""
        for piece in _pieces(self.stored):
            if self.dtype == "bf16":
                yield (piece.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
            elif self.dtype.startswith("fp8"):
                yield _byte_values(self.tensor.dtype)[piece]
            else:
                yield piece.astype(np.float64, copy=False) if self.dtype in FORMATS else piece

    def index(self, position: int) -> list[int]:
        return [int(each) for each in np.unravel_index(position // self.parts, self.shape)]

    def text(self, index: list[int], with_bits: bool = False) -> str:
        stored = np.atleast_1d(self.stored[tuple(index)])
        bits = " ".join(hex(part) for part in stored.view(f"u{stored.itemsize}"))
        if self.dtype not in NATIVE and self.dtype not in FORMATS:
            return bits
        value: Any = self.tensor[tuple(index)].item()
        if self.dtype in FORMATS and FORMATS[self.dtype][0] <= FORMATS["fp32"][0]:
            value = (np.complex64 if self.parts == 2 else np.float32)(value)  # for its short text
        return f"{value!s} ({bits})" if with_bits else str(value)


def _pieces(array: Array) -> Iterator[Array]:
    """Pieces that depend on the shape alone, so that two outputs line up whatever their strides."""
    if array.size <= CHUNK:
        if array.size:
            yield array.reshape(-1)
    elif rows := CHUNK // (array.size // len(array)):
        for start in range(0, len(array), rows):
            yield array[start : start + rows].reshape(-1)
    else:
        for row in array:
            yield from _pieces(row)


@cache
def _byte_values(dtype: torch.dtype) -> Array:
    return torch.arange(256, dtype=torch.uint8).view(dtype).double().numpy()

"""A tensor in guarded memory, and what an operator did to it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from plait.testkit.aclnn.buffers import Buffer
from plait.testkit.aclnn.memory import Bytes, Memory
from plait.testkit.values import stored_elements

Mask = NDArray[np.bool_]
# The first makes every float a NaN. Integers have another, as -1 is too common a result.
FLOAT_POISON, INTEGER_POISON, SECOND_POISON = 0xFF, 0xA5, 0x5A


class PlacedTensor:
    def __init__(
        self, memory: Memory, like: torch.Tensor, label: str, phase: int, min_elements: int = 0
    ) -> None:
        """Takes the layout of `like`, and its values unless that is a meta tensor."""
        self.dtype, self.shape, self.stride = like.dtype, tuple(like.shape), like.stride()
        stored = stored_elements(like)
        self.span = len(stored)
        self._unit = like.element_size()
        size = max(self.span, min_elements) * self._unit
        self.buffer = Buffer(memory, size, label, phase, self._unit)
        self.source_address = like.data_ptr()
        self.is_input = self.is_result = False
        self._poison: int | None = None
        self._spare_poison = SECOND_POISON
        self._initial: Bytes | None = None
        if like.is_meta:
            is_float = like.is_floating_point() or like.is_complex()
            self._poison = FLOAT_POISON if is_float else INTEGER_POISON
            self.buffer.fill(self._poison)
        else:
            if min_elements > self.span:
                self.buffer.fill(0)
            self.buffer.write(stored.view(torch.uint8).numpy())

    def view(self) -> torch.Tensor:
        """What is read after the call counts as a result, which the operator may write."""
        self.is_result = True
        return as_tensor(self.buffer.read(), self.dtype, self.shape, self.stride)

    def remember(self) -> None:
        """Before the first call. A plugin may have filled an output meanwhile."""
        self.is_result, contents = False, self.buffer.read()
        if self._poison is None or (contents != self._poison).any():
            self._poison, self._initial = None, contents.copy()

    def restore(self) -> None:
        if self._initial is not None:
            self.buffer.write(self._initial)
        elif self._poison is not None:
            self.buffer.fill(self._poison)

    def swap_poison(self) -> None:
        if self._poison is not None:
            self._poison, self._spare_poison = self._spare_poison, self._poison

    def poisoned(self) -> Mask | None:
        """The elements of a result that still hold poison, if any do."""
        if self._poison is None or not self.is_result:
            return None
        return kept if (kept := self._elements(~self._differs(self._poison))).any() else None

    def stray_writes(self) -> list[str]:
        """Wrong writes inside its storage: to an input, or between the elements of a result."""
        before = self._initial if self._poison is None else self._poison
        is_writable = self.is_result or not self.is_input
        if before is None or (is_writable and math.prod(self.shape) == self.span):
            return []
        changed, label = self._differs(before), self.buffer.label
        if not changed.any():
            return []
        elements = self._elements(changed)
        if not is_writable and elements.any():
            return [f"changed input: {label} is no output, but was written at {where(elements)}"]
        elements[...] = False
        # Past the span lies the padding of a format, which is the operator's to fill.
        if (gaps := changed[: self.span] if is_writable else changed).any():
            return [
                f"stray write: {label} has strides {list(self.stride)}, but was written between "
                f"its elements, first at place {gaps.argmax()} of its storage"
            ]
        return []

    def _differs(self, before: Bytes | int) -> Mask:
        """For each place in the storage."""
        changed = self.buffer.read() != before
        words = changed.view(f"u{min(self._unit, 8)}") != 0
        return np.asarray(words if self._unit <= 8 else words[::2] | words[1::2])

    def _elements(self, places: Mask) -> Mask:
        return as_strided(places, self.shape, self.stride)


def as_tensor(
    data: Bytes, dtype: torch.dtype, shape: Sequence[int], stride: Sequence[int] | None = None
) -> torch.Tensor:
    if not data.size:
        return torch.empty(tuple(shape), dtype=dtype)
    flat = torch.frombuffer(data, dtype=dtype)
    return flat.view(tuple(shape)) if stride is None else flat.as_strided(shape, stride)


def where(elements: Mask) -> str:
    first = [int(i) for i in np.unravel_index(elements.argmax(), elements.shape)]
    return f"{np.count_nonzero(elements)} of {elements.size} elements, first at {first}"

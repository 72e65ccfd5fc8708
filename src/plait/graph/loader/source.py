"""Turns the items of the user's sequence into the two inputs of a sample's graph."""

import os
from typing import Any, Protocol

import numpy as np

from plait.errors import ArgumentError
from plait.graph.arguments import as_operand, read_bounded
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array
from plait.graph.spec import Dim, Spec


class Data(Protocol):
    """A sequence of (file or bytes, label)."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class Source:
    """A data set. Its first label gives the dtype and shape of all."""

    def __init__(self, data: Data, max_file_bytes: int) -> None:
        is_sequence = hasattr(data, "__len__") and hasattr(data, "__getitem__")
        if not is_sequence or isinstance(data, str | bytes):
            raise GraphError(
                f"data is {data!r:.60}; allowed: an ImageFolder, or a sequence of (file, label)"
            )
        self._data, self.length = data, len(data)
        if not self.length:
            raise GraphError("data is empty; allowed: a sequence of one or more (file, label)")
        self._max_file_bytes = max_file_bytes
        self.file_spec = Spec((Dim(max_file_bytes),), np.uint8)
        try:
            self.label_spec = self._label_spec()
        except ArgumentError as error:
            raise GraphError(f"{describe(0, None)}: {error}") from None

    def item(self, index: int) -> tuple[Any, Any]:
        item = self._data[index]
        if not isinstance(item, tuple | list | np.ndarray) or len(item) != 2:
            raise ArgumentError(f"it is {item!r:.60}; allowed: a pair of a file and a label")
        return item[0], item[1]

    def file(self, file: Any) -> Array | None:
        if isinstance(file, str | os.PathLike):
            return np.frombuffer(read_bounded(file, self._max_file_bytes), np.uint8)
        if not isinstance(file, bytes | bytearray | memoryview) and not hasattr(file, "__dlpack__"):
            raise ArgumentError(f"its file is {file!r:.60}; allowed: a path, or a file's bytes")
        return as_operand(file, self.file_spec)

    def label(self, label: Any) -> Array:
        given, spec = _numbers(label), self.label_spec
        if given.shape != spec.max_shape:
            raise InputError(f"its label has the shape {given.shape}, but the first is {spec}")
        if given.dtype == spec.dtype:
            return given
        with np.errstate(all="ignore"):
            converted = given.astype(spec.dtype)
        if spec.dtype.kind in "biu" and not np.array_equal(converted, given):
            raise ArgumentError(f"its label {label!r:.60} does not fit the first's {spec.dtype}")
        return converted

    def _label_spec(self) -> Spec:
        _, label = self.item(0)
        first = _numbers(label)
        # In [1, 2.5] the first number is whole by chance. Other sequences may be slow to read.
        if type(label) is int and isinstance(self._data, list | tuple):
            pairs = (item for item in self._data if isinstance(item, tuple | list) and item)
            if any(isinstance(pair[-1], float) for pair in pairs):
                return Spec((), np.float64)
        return Spec(first.shape, first.dtype)


def _numbers(label: Any) -> Array:
    """A copy, which no operator can change for the next epoch."""
    try:
        numbers = np.asarray(label).copy()
        if numbers.dtype.kind in "biufc" or "float" in numbers.dtype.name:
            return numbers
    except (TypeError, ValueError):
        pass
    raise ArgumentError(f"its label is {label!r:.60}; allowed: a number, or an array of numbers")


def path_of(file: Any) -> str | None:
    return os.fsdecode(file) if isinstance(file, str | os.PathLike) else None


def describe(index: int, path: str | None) -> str:
    return f"sample {index}" if path is None else f"{path} (sample {index})"

"""Collectives on Python objects. They unpickle what the job's other ranks send."""

import io
import pickle
import sys
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from plait._runtime.operands.arrays import Array
from plait.errors import ArgumentError

# The classes and functions that every rank got from `plait.spawn`, in the same order.
_definitions: list[Any] = []


def adopt(definitions: Iterable[Any]) -> None:
    """Let objects refer to these classes and functions, which no rank can import."""
    for definition in definitions:
        _definitions.append(definition)
        # Under their names they serve PyTorch's object collectives too, and any other pickle.
        if definition.__module__ == "__main__" and definition.__qualname__.isidentifier():
            vars(sys.modules["__main__"]).setdefault(definition.__qualname__, definition)


def _definition(index: int) -> Any:
    return _definitions[index]


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        if callable(obj):
            for index, definition in enumerate(_definitions):
                if obj is definition:
                    return _definition, (index,)
        return NotImplemented


def dump(obj: object) -> Array:
    try:
        return np.frombuffer(_pickled(obj), np.uint8)
    except MemoryError:
        raise
    except Exception as error:
        raise ArgumentError(
            f"obj is of type {type(obj).__name__}; allowed: what pickle can write ({error})"
        ) from error


def _pickled(obj: object) -> bytes:
    try:
        return pickle.dumps(obj, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        if not _definitions:
            raise
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(obj)
    return file.getvalue()


def load_each(joined: Array, sizes: list[int]) -> list[Any]:
    bounds = pairwise(accumulate(sizes, initial=0))
    return [pickle.loads(joined[start:end].data) for start, end in bounds]

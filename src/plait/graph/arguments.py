"""Checks the data of one run against the inputs that were declared."""

import os
import stat
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

import plait
from plait._util.text import counted
from plait.errors import ArgumentError
from plait.graph.errors import InputError
from plait.graph.interface import Array
from plait.graph.shape_inference import Node
from plait.graph.spec import Spec
from plait.graph.value import InputDeclaration


class Parameters:
    """A program's declared inputs, against which each call is checked."""

    def __init__(self, inputs: list[Node], groups: list[list[str]]) -> None:
        """The lists of each of the `groups` must be equally long."""
        self._groups = groups
        self._declared = [node.maker for node in inputs if isinstance(node.maker, InputDeclaration)]
        self._names = {declared.name for declared in self._declared}
        self._counts = Counter(each.name for each in self._declared if each.position is not None)

    def spread(self, given: Mapping[str, Any]) -> list[Any]:
        """What was given for each input, in order."""
        if given.keys() != self._names:
            odd = min(given.keys() ^ self._names)
            problem = "is missing" if odd in self._names else "is not one of the graph's"
            raise ArgumentError(f"input {odd} {problem}; it has {', '.join(sorted(self._names))}")
        for name, count in self._counts.items():
            if not isinstance(given[name], list | tuple) or len(given[name]) > count:
                raise ArgumentError(f"input {name} must be a list of up to {count} items")
        for first, *others in self._groups:
            for name in others:
                if len(given[name]) != len(given[first]):
                    raise ArgumentError(
                        f"input {name} has {counted(len(given[name]), 'item')}, but {first} has "
                        f"{len(given[first])}; allowed: lists of equal length, an item per sample"
                    )
        return [_item(given[each.name], each.position) for each in self._declared]


def _item(argument: Any, position: int | None) -> Any:
    if position is None:
        return argument
    return argument[position] if position < len(argument) else None


def as_operand(data: Any, spec: Spec) -> Array | None:
    """A dense, read-only array. It is a copy only if the data is not dense."""
    if data is None:
        if spec.optional:
            return None
        raise ArgumentError(f"it is None; allowed: {spec}")
    array = _as_array(data, spec)
    if array.dtype != spec.dtype:
        raise ArgumentError(f"its dtype is {array.dtype}; allowed: {spec.dtype}")
    if spec.picture is not None and array.shape == (spec.max_elements,):
        array = array.reshape(spec.max_shape)
    if not spec.admits(array.shape):
        raise InputError(f"its shape is {array.shape}, which is outside the declared {spec}")
    if array.flags.writeable or not (array.flags.c_contiguous and array.flags.aligned):
        array = np.require(array, requirements=["C", "A", "E"]).view()
        array.flags.writeable = False
    return array


def read_bounded(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    """A file's bytes, in four system calls: after each, a thread must win back the GIL."""
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise InputError("it is not a plain file")
        if status.st_size > most_bytes:
            raise InputError(
                f"it has {status.st_size} bytes, but the graph's input takes at most {most_bytes}"
            )
        descriptor, data = os.open(path, os.O_RDONLY), b""
        try:
            while (left := status.st_size - len(data)) and (part := os.read(descriptor, left)):
                data += part
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    return data


def _as_array(data: Any, spec: Spec) -> Array:
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    if isinstance(data, np.ndarray | np.generic):
        return np.asarray(data)
    if not isinstance(data, int | float | complex | list | tuple):
        return plait.asarray(data)
    try:
        converted, natural = np.array(data, spec.dtype), np.array(data)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"it is no array of {spec.dtype}: {error}") from None
    if spec.dtype.kind in "biu" and not np.array_equal(converted, natural):
        raise ArgumentError(f"its numbers do not fit {spec.dtype}")
    return converted

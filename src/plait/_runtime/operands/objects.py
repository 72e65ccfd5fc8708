"""Large or unusual Python objects. csrc/python/objects.cpp sends the others by itself.

An object's *parts* are its pickle and then its large buffers, which pickle has not copied.
"""

import io
import pickle
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from plait._runtime.operands.arrays import Array
from plait.errors import ArgumentError

ALIGNMENT = 64  # of the parts within a message

# The classes and functions that every rank got from `plait.spawn`, in the same order.
_definitions: list[Any] = []


class Collectives(Protocol):
    """The part of a Communicator that moves the parts of objects."""

    rank: int
    size: int
    broadcast: Callable[..., Any]
    gather: Callable[..., Any]
    all_gather: Callable[..., Any]
    broadcast_object: Callable[..., Any]
    all_gather_object: Callable[..., Any]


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


def dump_after_error(obj: object, error: BaseException) -> bytes:
    """The pickle of an object for which `pickle.dumps` has raised this error."""
    try:
        if not (_definitions and isinstance(error, pickle.PicklingError | AttributeError)):
            raise error
        _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(obj)
        return file.getvalue()
    except MemoryError:
        raise
    except Exception as cause:
        raise ArgumentError(
            f"obj is of type {type(obj).__name__}; allowed: what pickle can write ({cause})"
        ) from cause


def parts_of(stream: bytes, buffers: Iterable[pickle.PickleBuffer]) -> list[Array]:
    parts = [memoryview(stream), *(each.raw() for each in buffers)]
    return [np.frombuffer(part, np.uint8) for part in parts]


def _load(parts: Sequence[Array]) -> Any:
    return pickle.loads(parts[0].data, buffers=parts[1:])


def broadcast_large(
    comm: Collectives, parts: list[Array] | None, size: int, root: int
) -> Callable[[], Any]:
    """Returns a function that unpickles. A negative size means that there are several parts."""
    sizes = [size] if size >= 0 else comm.broadcast_object(list(map(len, parts or ())), root)
    received = [comm.broadcast(part, root) for part in parts or [_room(n) for n in sizes]]
    return (lambda: None) if parts else partial(_load, received)


def gather_large(
    comm: Collectives, parts: list[Array], stream_sizes: list[int], root: int
) -> Callable[[], list[Any] | None]:
    """Like `broadcast_large`. A negative root gathers to all ranks."""
    sizes = [[size] for size in stream_sizes]
    if min(stream_sizes) < 0:
        sizes = comm.all_gather_object(list(map(len, parts)))
    counts = [each[0] for each in sizes]
    if root < 0:
        streams = comm.all_gather(parts[0], counts=counts)
    else:
        streams = comm.gather(parts[0], root, counts=counts, algorithm="star")
    buffers = [
        [
            _gather_buffer(comm, parts[at] if sender == comm.rank else None, size, sender, root)
            for at, size in enumerate(each[1:], 1)
        ]
        for sender, each in enumerate(sizes)
    ]
    if streams is None:
        return lambda: None
    found = zip(pairwise(accumulate(counts, initial=0)), buffers, strict=True)
    return lambda: [_load([streams[start:end], *own]) for (start, end), own in found]


def _gather_buffer(comm: Collectives, own: Array | None, size: int, sender: int, root: int) -> Any:
    """Each buffer gets memory of its own, as it becomes that of an array."""
    if root < 0:
        return comm.broadcast(_room(size) if own is None else own.copy(), sender)
    counts = [size * (rank == sender) for rank in range(comm.size)]
    return comm.gather(_room(0) if own is None else own, root, counts=counts, algorithm="star")


def _room(size: int) -> Array:
    return np.empty(size, np.uint8)


def message_pieces(parts: list[Array]) -> list[Array]:
    """A zero, with which no pickle starts; the number of parts; their sizes; and the parts."""
    pieces, end = [], 0
    for part in [np.array([0, len(parts), *map(len, parts)], np.int64).view(np.uint8), *parts]:
        padding = -end % ALIGNMENT
        pieces += [np.zeros(padding, np.uint8), part]
        end += padding + len(part)
    return [piece for piece in pieces if len(piece)]


def load_message(message: Array) -> Any:
    count = int(message[8:16].view(np.int64)[0])
    parts, end = [], 16 + 8 * count
    for size in message[16:end].view(np.int64).tolist():
        start = end + -end % ALIGNMENT
        parts.append(message[start : (end := start + size)])
    return _load(parts)

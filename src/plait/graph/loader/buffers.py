"""The memory of batches. It is used again only when no array, view or tensor refers to it."""

import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np

from plait.graph.interface import Array
from plait.graph.program import allocate
from plait.graph.spec import Spec


class Buffers:
    """Keeps the memory of a few past batches, as fresh pages cost as much as normalising them."""

    def __init__(self, specs: Sequence[Spec], batch_size: int, spare: int) -> None:
        self._batch_size = batch_size
        # By output, so that keeping the labels does not keep the images.
        self._free: list[tuple[Spec, deque[Array]]] = [
            (spec, deque(maxlen=spare)) for spec in specs
        ]

    def take(self, rows: int) -> list[Array]:
        """An array for each output, which holds old bytes."""
        return [self._take(spec, free, rows) for spec, free in self._free]

    def clear(self) -> None:
        for _, free in self._free:
            free.clear()

    def _take(self, spec: Spec, free: deque[Array], rows: int) -> Array:
        shape = (rows, *spec.max_shape)
        if rows > self._batch_size or not spec.max_bytes:
            return np.empty(shape, spec.dtype)
        memory = free.pop() if free else allocate(self._batch_size * spec.max_bytes, None)
        # NumPy gives a view the base of its base, but not through a memoryview. So every view of
        # the batch refers to `root`, which dies with the last of them.
        root = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(root, free.append, memory).atexit = False
        return root[: rows * spec.max_bytes].view(spec.dtype).reshape(shape)

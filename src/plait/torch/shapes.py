"""Compares the ranks' shapes where the communicator cannot: those of tensors that are packed."""

from collections.abc import Sequence
from math import prod

import numpy as np

import plait
from plait.torch.operation import Operation

FLAT = 0


def compare_shapes(operation: Operation, shapes: Sequence[Sequence[int]]) -> None:
    """By the communicator's rule: axes of length 1 do not count, and flat matches any shape."""
    comm = operation.comm
    own = np.array([(prod(shape), _digest(shape)) for shape in shapes], np.int64)
    table = np.empty((comm.size, len(shapes), 2), np.int64)
    operation.add_collective(comm.all_gather, own.reshape(-1), out=table.reshape(-1))

    def check() -> None:
        if (table == table[0]).all():
            return
        for index, (sizes, digests) in enumerate(table.transpose(1, 2, 0)):
            first = int(np.argmax(digests != FLAT))
            differs = (sizes != sizes[first]) | ((digests != FLAT) & (digests != digests[first]))
            if differs.any():
                raise plait.MismatchError(
                    f"the reduction does not match: ranks {first} and {np.argmax(differs)} differ "
                    f"in the shape of tensor {index}; on rank {comm.rank} it is "
                    f"{tuple(shapes[index])}",
                    ranks=(first, int(np.argmax(differs))),
                )

    operation.checks.append(check)


def _digest(shape: Sequence[int]) -> int:
    """Python's hash of a tuple of integers is the same in every process."""
    axes = tuple(extent for extent in shape if extent != 1)
    return FLAT if len(axes) < 2 else hash(axes) | 1

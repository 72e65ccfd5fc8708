"""The rows of `calls` and `torch-calls`: what varies from call to call, and what must come out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .case import Array

LENGTH = 64  # Of an array or a block, unless that is new in each call.
STEPS = 1024  # After so many calls the arguments repeat. It is also the longest new length.
MAX_COUNT = 2 * LENGTH
GRID = 64  # Rows, and columns between the two ghost columns.
TORCH_LENGTH, TORCH_BLOCK = 256, 128  # 1 KiB, and a rank's share of that among two.

Step = Any  # What one call's arguments are built from.


class Operands:
    """One rank's arrays. The values depend on rank, position and seed, and add up exactly."""

    def __init__(self, rank: int, ranks: int, seed: int) -> None:
        self.rank, self.ranks, self.seed = rank, ranks, seed
        self.left, self.right = (rank - 1) % ranks, (rank + 1) % ranks
        self.x = self.input_of(rank, max(STEPS, 2 * MAX_COUNT * ranks))
        self.out = np.full_like(self.x, -1)
        self.grid = self.grid_of(rank)

    def input_of(self, rank: int, length: int) -> Array:
        positions = np.arange(length) + 131 * rank + 17 * self.seed
        return (positions * positions % 10007).astype(np.float32)

    def grid_of(self, rank: int) -> Array:
        return self.input_of(rank, GRID * (GRID + 2)).reshape(GRID, -1)


class Row(NamedTuple):
    """A loop of calls. Each library has a method of the name `loop`."""

    loop: str
    steps: Callable[[int, int], list[Step]]  # Of a rank, and the number of ranks.
    expected: Callable[[Operands, Step], Any]
    in_mean: bool = True


def same_length(rank: int, ranks: int) -> list[Step]:
    return [LENGTH] * STEPS


def new_lengths(rank: int, ranks: int) -> list[Step]:
    return [1 + step * 389 % STEPS for step in range(STEPS)]  # Each once, in no order.


def numbers(rank: int, ranks: int) -> list[Step]:
    return list(range(STEPS))


def count(step: Any, sender: Any, receiver: Any) -> Any:
    """From 1 to MAX_COUNT. It is a hash, since the libraries' NumPys may differ in their random."""
    mixed = (step * 7919 + sender * 104_729 + receiver * 1_299_709 + 1) % 1_000_003
    return 1 + mixed * mixed % 1_000_003 % MAX_COUNT


def new_counts(rank: int, ranks: int) -> list[Step]:
    return [count(step, np.arange(ranks), 0) for step in range(STEPS)]


def same_counts(rank: int, ranks: int) -> list[Step]:
    return [LENGTH + np.arange(ranks) % 2] * STEPS


def new_count_pairs(rank: int, ranks: int) -> list[Step]:
    """What a rank sends and receives, and where its block starts in each sender's input."""
    peers, before = np.arange(ranks), np.arange(rank)
    return [
        (
            count(step, rank, peers),
            count(step, peers, rank),
            count(step, peers[:, None], before).sum(axis=1),
        )
        for step in range(STEPS)
    ]


def same_count_pairs(rank: int, ranks: int) -> list[Step]:
    counts = LENGTH + np.arange(ranks) % 2  # By sender.
    return [(np.full(ranks, counts[rank]), counts, rank * counts)] * STEPS


def torch_length(rank: int, ranks: int) -> list[Step]:
    return [TORCH_LENGTH] * STEPS


def torch_block(rank: int, ranks: int) -> list[Step]:
    return [TORCH_BLOCK] * STEPS


def new_splits(rank: int, ranks: int) -> list[Step]:
    """New count pairs with blocks of about TORCH_BLOCK, as lists, and then their two sums."""
    doubled = ((2 * np.array(step)).tolist() for step in new_count_pairs(rank, ranks))
    return [(*step, sum(step[0]), sum(step[1])) for step in doubled]


def summed(operands: Operands, length: int) -> Any:
    return sum(operands.input_of(rank, length) for rank in range(operands.ranks))


def gathered(operands: Operands, counts: Array) -> Array:
    return np.concatenate([operands.input_of(*each) for each in enumerate(counts)])


def gathered_blocks(operands: Operands, length: int) -> Array:
    return gathered(operands, np.full(operands.ranks, length))


def summed_block(operands: Operands, length: int) -> Any:
    return summed(operands, (operands.rank + 1) * length)[-length:]


def from_root(operands: Operands, length: int) -> Array:
    return operands.input_of(0, length)


def transposed(operands: Operands, step: Step) -> Array:
    counts, starts = step[1:3]
    blocks = enumerate(zip(starts, counts, strict=True))
    return np.concatenate([operands.input_of(rank, at + n)[at:] for rank, (at, n) in blocks])


def from_left(operands: Operands, length: int) -> Array:
    return operands.input_of(operands.left, length)


def with_halo(operands: Operands, step: Step) -> Array:
    grid = operands.grid_of(operands.rank)
    grid[:, 0] = operands.grid_of(operands.left)[:, -2]
    grid[:, -1] = operands.grid_of(operands.right)[:, 1]
    return grid


def root_object(operands: Operands, step: int) -> Any:
    return {"step": step, "rank": 0, "loss": 0.25}


def all_objects(operands: Operands, step: int) -> Any:
    return [{"step": step, "rank": rank, "loss": 0.25} for rank in range(operands.ranks)]


def place(operands: Operands, step: Step) -> Any:
    return operands.rank, operands.ranks


ARRAY_ROW, TENSOR_ROW = "all_reduce", "all_reduce_tensor"
ROWS = {
    ARRAY_ROW: Row("all_reduce", same_length, summed),
    TENSOR_ROW: Row("all_reduce_tensor", same_length, summed, in_mean=False),
    "all_reduce_new_length": Row("all_reduce_slice", new_lengths, summed),
    "all_gather_same_counts": Row("all_gather_counts", same_counts, gathered),
    "all_gather_new_counts": Row("all_gather_counts", new_counts, gathered),
    "all_to_all_same_counts": Row("all_to_all_counts", same_count_pairs, transposed),
    "all_to_all_new_counts": Row("all_to_all_counts", new_count_pairs, transposed),
    "async_exchange": Row("async_exchange", same_length, from_left),
    "async_all_reduce": Row("async_all_reduce", same_length, summed),
    "strided_halo": Row("strided_halo", same_length, with_halo),
    "broadcast_object": Row("broadcast_object", numbers, root_object),
    "all_gather_object": Row("all_gather_object", numbers, all_objects),
    "split_close": Row("split_close", numbers, place, in_mean=False),
}
TORCH_ROWS = {
    "dist.all_reduce": Row("all_reduce", torch_length, summed),
    "dist.broadcast": Row("broadcast", torch_length, from_root),
    "dist.all_gather_single": Row("all_gather", torch_block, gathered_blocks),
    "dist.reduce_scatter_single": Row("reduce_scatter", torch_block, summed_block),
    "dist.all_to_all_single_new_splits": Row("all_to_all_splits", new_splits, transposed),
    "dist.all_reduce_async": Row("async_all_reduce", torch_length, summed),
}
ALL_ROWS = ROWS | TORCH_ROWS


def count_wrong(result: Any, expected: Any) -> int:
    """Elements of an array. Anything else is one value."""
    if not isinstance(expected, np.ndarray):
        return int(result != expected)
    result = np.asarray(result)
    if result.shape != expected.shape:
        return expected.size
    return int(np.count_nonzero(result != expected))

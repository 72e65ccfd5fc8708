"""Cuts an epoch into steps. Every rank works out the same, without talking.

An epoch is an order of the samples, and a *position* is a place in that order. A *step* is a range
of positions, which makes one batch on each rank. Of n ranks, rank r runs positions r, r + n, ...
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from plait.graph.interface import Array


@dataclass(frozen=True)
class Schedule:
    """All that decides which samples make which batch, if none is bad."""

    samples: int
    batch_size: int
    ranks: int
    shuffle: bool
    seed: int
    drop_last: bool

    @property
    def full_step(self) -> int:
        return self.batch_size * self.ranks

    @property
    def end(self) -> int:
        return self.samples - self.samples % self.full_step if self.drop_last else self.samples

    @property
    def batches(self) -> int:
        return min(-(-self.end // self.full_step), self.end // self.ranks)

    def order(self, epoch: int) -> Array | range:
        """The sample at each position."""
        if not self.shuffle:
            return range(self.samples)
        # NumPy promises that these never change their numbers, which a checkpoint relies on.
        bits = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=(epoch,)))
        return np.random.RandomState(bits).permutation(self.samples)

    def step_size(self, left: int) -> int:
        """How many of the samples that are left to take, so that the rest reach every rank.

        With 2 ranks and batches of 4, 9 samples make steps of 4 and 5, and not of 8 and 1. With
        batches of 1 nothing is left to borrow, so 3 samples make one step of 3.
        """
        if left <= self.full_step or left < 2 * self.ranks:
            return left
        return left // 2 if left < self.full_step + self.ranks else self.full_step

    def steps(self, position: int) -> Iterator[range]:
        """Those from this position on. They end where they would in a whole epoch."""
        stop, end = 0, self.end
        while stop < end:
            start, stop = stop, stop + self.step_size(end - stop)
            if stop > position:
                yield range(max(start, position), stop)

    def share(self, step: range, rank: int) -> range:
        return step[(rank - step.start) % self.ranks :: self.ranks]

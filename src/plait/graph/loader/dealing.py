"""Makes batches of the good samples, so that every rank gets as many, and none is empty.

All ranks learn which positions of a step are good, and so decide alike. Usually a rank's batch is
its share of the step, as the threads wrote it. Otherwise:

- A rank whose whole share is bad gets a row from the rank that has most.
- A step with fewer good samples than there are ranks joins the next.
- The last good samples, if they are that few, join the step before. So a step is dealt only when
  enough good samples are known to follow it, or when the epoch's end is in sight.

The batches so far always hold just the good samples before one position, so that is all that a
checkpoint needs.
"""

import warnings
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from plait.graph.interface import Array
from plait.graph.loader.peers import Peers
from plait.graph.loader.prefetching import Prefetcher, SkippedSample, Workshop
from plait.graph.loader.source import path_of

TOO_FEW = "fewer samples are left in the epoch than there are ranks"


class Row(NamedTuple):
    """Where a sample's outputs lie."""

    arrays: Sequence[Array]
    number: int

    def alone(self) -> "Row":
        return Row([array[self.number : self.number + 1] for array in self.arrays], 0)


class Dealer:
    """One rank's batches of one pass."""

    def __init__(
        self, workshop: Workshop, peers: Peers, shares: Prefetcher, epoch: int, position: int
    ) -> None:
        self._workshop, self._peers, self._shares, self._epoch = workshop, peers, shares, epoch
        self._schedule = workshop.schedule
        self.position = position  # All before it are dealt or bad.
        self.skipped: list[SkippedSample] = []
        self._reviewed = position
        self._good: list[int] = []  # the positions from there to `_reviewed`, of all ranks
        self._stops: deque[int] = deque()  # of their steps
        self._rows: dict[int, Row] = {}  # this rank's, by position
        # Unless samples are skipped, the schedule sees to it that enough follow.
        self._reserve = peers.size if workshop.skips and peers.size > 1 else 0

    def deal(self) -> list[Array] | None:
        """The next batch, or None at the end of the epoch."""
        if not (count := self._next_count()):
            self._give_up_rest()
            return None
        positions, self._good = self._good[:count], self._good[count:]
        hands = balanced(positions, self._peers.size, self._schedule.batch_size)
        self._trade(hands)
        self.position = positions[-1] + 1
        return self._joined([self._rows.pop(position) for position in hands[self._peers.rank]])

    def _next_count(self) -> int:
        schedule, ranks = self._schedule, self._peers.size
        while True:
            while self._stops and bisect_left(self._good, self._stops[0]) < ranks:
                self._stops.popleft()
            in_step = bisect_left(self._good, self._stops[0]) if self._stops else 0
            count = min(schedule.step_size(in_step), schedule.full_step)
            following = len(self._good) - count
            if self._reviewed >= schedule.end:
                return schedule.step_size(len(self._good)) if count and following < ranks else count
            if count and following >= self._reserve:
                return count
            self._review()

    def _review(self) -> None:
        share = next(self._shares)
        skipped = self._peers.review(self._epoch, share)
        self.skipped += skipped.values()
        self._good += [position for position in share.step if position not in skipped]
        self._stops.append(share.step.stop)
        self._reviewed = share.step.stop
        for number, position in enumerate(share.positions):
            if position not in skipped:
                self._rows[position] = Row(share.arrays, number)

    def _trade(self, hands: list[list[int]]) -> None:
        """Send the rows that another rank is to have."""
        own, ranks = self._peers.rank, self._peers.size
        moved = [at for rank, hand in enumerate(hands) for at in hand if at % ranks != rank]
        if moved:
            given = {at: self._rows.pop(at).alone() for at in moved if at % ranks == own}
            for theirs in self._peers.all_gather(given):
                self._rows.update((at, theirs[at]) for at in hands[own] if at in theirs)

    def _joined(self, rows: list[Row]) -> list[Array]:
        arrays, first = rows[0]
        if all(row.arrays is arrays and row.number == at for at, row in enumerate(rows, first)):
            return [array[first : first + len(rows)] for array in arrays]
        batch = self._workshop.buffers.take(len(rows))
        for number, row in enumerate(rows):
            for target, source in zip(batch, row.arrays, strict=True):
                target[number] = source[row.number]
        return batch

    def _give_up_rest(self) -> None:
        """There is a rest only if this pass had no batch for it to join."""
        for position in self._good:
            index = int(self._shares.order[position])
            file, _ = self._workshop.source.item(index)
            self.skipped.append(SkippedSample(index, path_of(file), TOO_FEW))
        if self._good:
            warnings.warn(f"epoch {self._epoch} gives no batch: {TOO_FEW}", stacklevel=5)


def balanced(positions: list[int], ranks: int, batch_size: int) -> list[list[int]]:
    """Each rank's positions: those that it ran, unless that leaves one with none or too many."""
    hands: list[list[int]] = [[] for _ in range(ranks)]
    for position in positions:
        hands[position % ranks].append(position)
    most = max(batch_size, -(-len(positions) // ranks))
    while True:
        poorest, richest = min(hands, key=len), max(hands, key=len)
        if poorest and len(richest) <= most:
            return hands
        poorest.append(richest.pop())

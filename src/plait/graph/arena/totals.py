"""Tells the rows of totals that a spreadsheet adds from buffers that merely have such a name."""

import re
from collections.abc import Collection, Iterable, Sequence
from math import inf

from plait.graph.arena.buffers import Buffer

NAME = re.compile(r"\b((sub)?totals?|sum)\b", re.IGNORECASE)


class RunningTotal:
    """The sums over some rows, to compare with a row of totals."""

    def __init__(self, buffers: Iterable[Buffer] = ()) -> None:
        self.count = self.size = self.lowers = self.uppers = 0
        self.first, self.last = inf, -inf
        for buffer in buffers:
            self.add(buffer)

    def add(self, buffer: Buffer) -> None:
        self.count += 1
        self.size += buffer.size
        self.lowers += buffer.lower
        self.uppers += buffer.upper
        self.first, self.last = min(self.first, buffer.lower), max(self.last, buffer.upper)

    def is_summed_up_by(self, row: Buffer) -> bool:
        """Whether the row's size is this sum, and its times are these sums or span them all."""
        uppers = (
            self.uppers,
            self.uppers - self.count + 1,
        )  # The column `end` is one less in each.
        adds = row.lower == self.lowers and row.upper in uppers
        spans = self.count > 1 and row.lower <= self.first and row.upper >= self.last
        return self.count > 0 and row.size == self.size and (adds or spans)


def is_named_total(cells: Sequence[str]) -> bool:
    return NAME.search(" ".join(cells)) is not None


def totals_among(buffers: Sequence[Buffer], named: Collection[int]) -> set[int]:
    """The `named` rows that sum up the rest, the rows above, or those since the last total."""
    totals: set[int] = set()
    if not named:
        return totals
    rest = RunningTotal(buffer for at, buffer in enumerate(buffers) if at not in named)
    above, section = RunningTotal(), RunningTotal()
    for at, buffer in enumerate(buffers):
        if at in named and any(each.is_summed_up_by(buffer) for each in (rest, above, section)):
            totals.add(at)
            section = RunningTotal()
        else:
            above.add(buffer)
            section.add(buffer)
    return totals

"""What each rank holds of each unit, while a plan is being written.

A *cell* is one rank's hold on one unit, numbered `rank * units + unit`. It has *terms*: locations,
in the order of the ranks that they came from, whose reduction is all that the rank has of the unit.
"""

import numpy as np

from plait.plan.bulk import Operands
from plait.plan.grouping import expanded
from plait.plan.model import Column


class Terms:
    """The terms of all cells. Those of one cell are consecutive rows of a table that only grows."""

    def __init__(self, ranks: int, units: int) -> None:
        self._ranks = ranks
        self.counts = np.zeros(ranks * units, np.int64)
        self._firsts = np.zeros_like(self.counts)
        self._senders, self._locations = np.empty((2, 4 * ranks * units), np.int64)
        self._rows = 0

    def of(self, cells: Column) -> Operands:
        """As the sources of a task for each cell."""
        tasks, rows = self._rows_of(cells)
        return Operands(tasks, self._locations[rows])

    def first_of(self, cells: Column) -> Column:
        return self._locations[self._firsts[cells]]

    def drop(self, cells: Column) -> None:
        self.counts[cells] = 0

    def replace(self, cells: Column, senders: Column, locations: Column) -> None:
        """Leave each cell with just this term."""
        self._firsts[cells] = self._append(senders, locations) + np.arange(len(cells))
        self.counts[cells] = 1

    def add(self, cells: Column, senders: Column, locations: Column) -> None:
        """A cell may be listed several times."""
        arriving = np.bincount(cells, minlength=len(self.counts))
        touched = arriving.nonzero()[0]
        owners, rows = self._rows_of(touched)
        cells = np.concatenate((touched[owners], cells))
        senders = np.concatenate((self._senders[rows], senders))
        locations = np.concatenate((self._locations[rows], locations))
        order = (cells * self._ranks + senders).argsort(kind="stable")
        self.counts += arriving
        counts = self.counts[touched]
        first = self._append(senders[order], locations[order])
        self._firsts[touched] = first + counts.cumsum() - counts

    def _rows_of(self, cells: Column) -> tuple[Column, Column]:
        owners, places = expanded(self.counts[cells])
        return owners, self._firsts[cells][owners] + places

    def _append(self, senders: Column, locations: Column) -> int:
        first = self._rows
        self._rows += len(senders)
        if self._rows > len(self._senders):
            room = np.empty(self._rows, np.int64)
            self._senders = np.concatenate((self._senders, room))
            self._locations = np.concatenate((self._locations, room))
        self._senders[first : self._rows], self._locations[first : self._rows] = senders, locations
        return first

"""How the errors of an output are spread, in a fixed size, for the plots of the report."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

DECADES = range(-10, 5)
# The histogram's bars: no error, below the first decade, each decade up, and NaN or inf.
BAR_LABELS = ("0", f"<1e{DECADES[0]}", *(f"1e{decade}" for decade in DECADES), "NaN")
EDGES = np.array([5e-324, *(float(f"1e{decade}") for decade in DECADES), np.inf])
STRETCHES = 64
NOT_FINITE = sys.float_info.max  # in a profile, as JSON has no infinity


class Spread:
    def __init__(self, size: int) -> None:
        self._size = size
        self._histogram = np.zeros(len(BAR_LABELS), np.int64)
        self._profile = np.zeros(min(size, STRETCHES))

    def add(self, start: int, error: NDArray[Any]) -> None:
        """An error is infinite where a NaN or an infinity has no counterpart."""
        self._histogram += np.bincount(
            EDGES.searchsorted(error, "right"), minlength=len(BAR_LABELS)
        )
        stretches = np.arange(start, start + len(error)) * len(self._profile) // self._size
        np.maximum.at(self._profile, stretches, error)

    def histogram(self) -> list[int]:
        return [int(count) for count in self._histogram]

    def profile(self) -> list[float]:
        return [min(float(f"{error:.3g}"), NOT_FINITE) for error in self._profile]

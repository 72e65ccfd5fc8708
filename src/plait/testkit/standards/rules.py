"""The formulas. Each takes an output chunk by chunk, and then gives figures with their limits.

A chunk has the absolute errors and the expected values, both 0 where a value is not finite.
"""

import math
from typing import NamedTuple

import numpy as np

from plait.testkit.standards.thresholds import FORMATS, Rule
from plait.testkit.standards.values import Array

TINY = math.ulp(0)  # in place of a limit of 0, as a divisor
RELATIVE_FLOOR = 1e-7


class Chunk(NamedTuple):
    start: int
    error: Array
    expected: Array
    signed_error: Array
    reference_error: Array | None = None  # against the benchmark, where there is one


class Figure(NamedTuple):
    name: str
    phrase: str
    value: float
    limit: float
    position: int  # of the element that is most to blame
    may_reach_limit: bool = True

    @classmethod
    def misplaced(cls, count: int, first: "Peak") -> "Figure":
        phrase = "the number of places where NaN or inf does not match"
        return cls("misplaced", phrase, count, 0, first.position)

    @property
    def passed(self) -> bool:
        is_at_limit = self.value == self.limit and (self.may_reach_limit or not self.value)
        return self.value < self.limit or is_at_limit


class Peak:
    """The largest value so far, and where it first was."""

    def __init__(self) -> None:
        self.value, self.position = 0.0, 0

    def add(self, start: int, values: Array) -> None:
        if values[position := int(values.argmax())] > self.value:
            self.value, self.position = float(values[position]), start + position


class Accumulator:
    def __init__(self, limits: dict[str, float], dtype: str) -> None:
        self.limits, self.dtype = limits, dtype
        self.peak, self.total = Peak(), 0.0

    def add(self, chunk: Chunk) -> None:
        raise NotImplementedError

    def figures(self, count: int) -> list[Figure]:
        """`count` is the number of finite values, and at least 1.

        Except under the double benchmark, the first figure can only grow with further chunks.
        """
        raise NotImplementedError


class Differing(Accumulator):
    """The rule that no value may differ by more than `max_diff`, which is 0 unless it is given."""

    def add(self, chunk: Chunk) -> None:
        self.peak.add(chunk.start, chunk.error)
        self.total += np.count_nonzero(chunk.error > self.limits.get("max_diff", 0))

    def figures(self, count: int) -> list[Figure]:
        most, peak = self.limits.get("max_diff", 0), self.peak
        phrase = "the number of values that differ" + (f" by more than {most:g}" if most else "")
        return [Figure("differing", phrase, self.total, 0, peak.position)]


class Relative(Accumulator):
    def add(self, chunk: Chunk) -> None:
        relative = chunk.error / (np.abs(chunk.expected) + RELATIVE_FLOOR)
        self.peak.add(chunk.start, relative)
        self.total += float(relative.sum())

    def figures(self, count: int) -> list[Figure]:
        limit, at = self.limits["thd"], self.peak.position
        most, mean = limit * self.limits["mare_ratio"], self.total / count
        return [
            Figure("max_rel_error", "the largest relative error", self.peak.value, most, at, False),
            Figure("mean_rel_error", "the mean relative error", mean, limit, at, False),
        ]


class Scaled(Accumulator):
    """The rule whose errors are absolute below 1, and relative above."""

    def add(self, chunk: Chunk) -> None:
        scaled = chunk.signed_error / np.maximum(np.abs(chunk.expected), 1)
        self.peak.add(chunk.start, np.abs(scaled))
        self.total += float(scaled.sum())

    def figures(self, count: int) -> list[Figure]:
        limits, largest, at = self.limits, self.peak.value, self.peak.position
        return [
            Figure("max_scaled_error", "the largest scaled error", largest, limits["error"], at),
            Figure("error_balance", "the error balance", abs(self.total / count), limits["eb"], at),
        ]


class Mixed(Accumulator):
    """The rule that nearly all values are within a tolerance, and every one within a wider cap."""

    def __init__(self, limits: dict[str, float], dtype: str) -> None:
        super().__init__(limits, dtype)
        self.capped = Peak()

    def add(self, chunk: Chunk) -> None:
        limits, size = self.limits, np.abs(chunk.expected)
        tolerance = np.fmax(limits["atol"] + limits["rtol"] * size, max(limits["atol"], TINY))
        self.total += np.count_nonzero(chunk.error > tolerance)
        self.peak.add(chunk.start, chunk.error / tolerance)
        fraction_bits, least_exponent = FORMATS[self.dtype]
        exponent = np.frexp(np.maximum(size, 2.0**least_exponent))[1]
        ulps = np.ldexp(limits["max_ulp_multiple"] * 2.0 ** -(fraction_bits + 1), exponent)
        cap = np.maximum(ulps, max(limits["max_abs_error_limit"], TINY))
        self.capped.add(chunk.start, chunk.error / cap)

    def figures(self, count: int) -> list[Figure]:
        limits, capped = self.limits, self.capped
        # Rounded, so that 10 values of 100 are allowed where 0.9 must match.
        allowed = math.floor(round((1 - limits["required_matched_ratio"]) * count, 6))
        cap = f"{limits['max_abs_error_limit']:g} or {limits['max_ulp_multiple']:g} ULP"
        beyond = f"the number of values beyond atol {limits['atol']:g} + rtol {limits['rtol']:g}"
        over_cap = f"the largest error, as a multiple of its cap ({cap}),"
        return [
            Figure("error_to_cap", over_cap, capped.value, 1, capped.position),
            Figure("beyond_tolerance", beyond, self.total, allowed, self.peak.position),
        ]


class _Errors:
    """The errors of one node against the benchmark."""

    def __init__(self) -> None:
        self.relative, self.absolute, self.small = Peak(), Peak(), Peak()
        self.relative_sum = self.square_sum = self.small_count = 0.0

    def add(self, start: int, error: Array, size: Array, is_large: Array, atol: float) -> None:
        large, small = np.where(is_large, error, 0), np.where(is_large, 0, error)
        relative = large / np.maximum(size, RELATIVE_FLOOR)
        self.relative.add(start, relative)
        self.absolute.add(start, large)
        self.small.add(start, small)
        self.relative_sum += float(relative.sum())
        self.square_sum += float(np.square(large).sum())
        self.small_count += np.count_nonzero(small > atol)


class Double(Accumulator):
    """The rule that the errors may be only so many times those that the reference makes."""

    def __init__(self, limits: dict[str, float], dtype: str) -> None:
        super().__init__(limits, dtype)
        self.ours, self.theirs = _Errors(), _Errors()

    def add(self, chunk: Chunk) -> None:
        assert chunk.reference_error is not None
        size, atol = np.abs(chunk.expected), self.limits["small_value_atol"]
        is_large = size > self.limits["small_value"]
        self.total += np.count_nonzero(is_large)
        self.ours.add(chunk.start, chunk.error, size, is_large, atol)
        self.theirs.add(chunk.start, chunk.reference_error, size, is_large, atol)

    def figures(self, count: int) -> list[Figure]:
        floor, large = max(self.limits["small_value"], TINY), max(self.total, 1)
        ours, theirs = (
            (e.relative.value, e.relative_sum / large, math.sqrt(e.square_sum / large))
            for e in (self.ours, self.theirs)
        )
        largest, mean, rms = (a / max(b, floor) for a, b in zip(ours, theirs, strict=True))
        small = self.ours.small_count / max(self.theirs.small_count, 1)
        ratios = [
            ("max_re_ratio", "the largest relative error", largest, self.ours.relative),
            ("avg_re_ratio", "the mean relative error", mean, self.ours.relative),
            ("root_mean_squared_ratio", "the RMS error", rms, self.ours.absolute),
            ("number_count_ratio", "the number of wrong small values", small, self.ours.small),
        ]
        return [
            Figure(name, f"{what} over the reference's", value, self.limits[name], peak.position)
            for name, what, value, peak in ratios
        ]


ACCUMULATORS: dict[Rule, type[Accumulator]] = {
    "bytes": Differing,
    "equal": Differing,
    "integer": Differing,
    "relative": Relative,
    "scaled": Scaled,
    "mixed": Mixed,
    "double": Double,
}

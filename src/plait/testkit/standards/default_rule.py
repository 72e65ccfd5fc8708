"""Plait's own rule: errors relative to the output's scale, with room for the reference's own.

An element may be near either the reference or the benchmark. The benchmark also shows how much the
reference itself errs, and so how hard the case is for any kernel of that precision.
"""

import math
from collections.abc import Iterator

import numpy as np

from plait.testkit.standards.rules import Figure, Peak
from plait.testkit.standards.thresholds import DEFAULT, FORMATS
from plait.testkit.standards.values import Array, Values

LEAST_EXPONENT, BINADES = -1074, 2100
OUTLIER_BINADES = 5  # above the lowest eighth of the values
NEGLIGIBLE_BINADES = 3  # below the scale
UNIT_ROUNDINGS, MOST_UNIT_SHARE = 32, 0.5
USUAL_SHARE = 0.99  # of the reference's errors; the others excuse only their own elements
MOST_ALLOWANCE = 0.25
MOST_EXACT_ERROR, LEAST_EXACT_COUNT = 2**-7, 16
PURE_NOISE_FACTOR = 256
UNKNOWN_NOISE_FACTOR = math.sqrt(2)  # The reference is taken to err as much as the kernel.
LARGEST_ERROR = 1e150  # Its square is finite.


class Magnitudes:
    """The finite magnitudes above 0, summed up by binade, so that no square overflows."""

    def __init__(self) -> None:
        self._counts, self._squares = np.zeros(BINADES, np.int64), np.zeros(BINADES)

    def add(self, values: Array) -> None:
        fractions, exponents = np.frexp(values[np.isfinite(values) & (values != 0)])
        binades = exponents - LEAST_EXPONENT
        self._counts += np.bincount(binades, minlength=BINADES)
        self._squares += np.bincount(binades, np.square(fractions), BINADES)

    @property
    def count(self) -> int:
        return int(self._counts.sum())

    def count_from(self, exponent: int) -> int:
        return int(self._counts[max(exponent - LEAST_EXPONENT, 0) :].sum())

    def exponent_at(self, rank: float) -> int:
        """So many of the magnitudes are below 2 to this power."""
        return int(self._counts.cumsum().searchsorted(rank)) + LEAST_EXPONENT

    def rms_below(self, exponent: int) -> float:
        [used] = self._counts[: exponent - LEAST_EXPONENT + 1].nonzero()
        if not used.size:
            return 0
        total = np.ldexp(self._squares[used], 2 * (used - used[-1])).sum()
        top = int(used[-1]) + LEAST_EXPONENT
        return math.ldexp(math.sqrt(total / self._counts[used].sum()), top)


def scale_of(values: Values, unit_share: float) -> tuple[float, int]:
    """The size of the terms that may have cancelled in a small element, and the number of
    values that are not negligible beside it, over which the RMS error is taken.

    Outliers, such as the -1e9 of a mask, are left out, or they would hide every other error.
    """
    sizes = Magnitudes()
    for chunk in values.chunks():
        sizes.add(chunk)
    low = sizes.exponent_at(max(sizes.count / 8, min(sizes.count / 2 + 0.5, 8)))
    # Activations reach their tiny values by cancelling against 1, as in log(1 + exp(x)).
    scale = max(sizes.rms_below(low + OUTLIER_BINADES), sizes.rms_below(2) * unit_share)
    return scale, sizes.count_from(math.frexp(scale)[1] - NEGLIGIBLE_BINADES)


class DefaultRule:
    """The default rule for one output. It is made from the references alone."""

    def __init__(
        self, limits: dict[str, float], dtype: str, reference: Values, benchmark: Values | None
    ) -> None:
        self._reference, self._benchmark = reference, benchmark
        fraction_bits, least_exponent = FORMATS[dtype]
        self._rounding, tiny = 2.0 ** -(fraction_bits + 1), 2.0**least_exponent
        self._max_limit, self._rms_limit = limits["max_error"], limits["rms_error"]
        self._ratio = self._usual_noise = 0.0
        # Cancelling against 1 costs a few roundings, where a long sum may cost many.
        self._unit_share = UNIT_ROUNDINGS * self._rounding / DEFAULT[dtype]["max_error"]
        self._unit_share = min(self._unit_share, MOST_UNIT_SHARE)
        scale, count = scale_of(reference, self._unit_share)
        self._scale, self._count = max(scale, tiny), count or max(reference.stored.size, 1)
        is_finer = benchmark is not None and benchmark.stored.itemsize > reference.stored.itemsize
        if not (is_finer or dtype.startswith("fp8")):  # No kernel computes in 8 bits.
            self._max_limit *= UNKNOWN_NOISE_FACTOR
            self._rms_limit *= UNKNOWN_NOISE_FACTOR
        if benchmark is not None:
            self._allow_for_reference(benchmark, limits["reference_ratio"], is_finer)

    def figures(self, actual: Values, stops_early: bool = False) -> list[Figure]:
        """With `stops_early` they only tell whether it fails."""
        peak, misplaced = Peak(), Peak()
        start, misplaced_count, squares = 0, 0, 0.0
        for ours, (theirs, truth) in zip(actual.chunks(), self._references(), strict=True):
            error = self._errors(actual, ours, theirs)
            if truth is not None:
                error = np.fmin(error, self._errors(actual, ours, truth))
                unusual = np.maximum(self._noise(theirs, truth) - self._usual_noise, 0)
                error = np.maximum(error - self._ratio * unusual, 0)
            if (is_misplaced := np.isnan(error)).any():
                misplaced.add(start, is_misplaced)
                misplaced_count += int(np.count_nonzero(is_misplaced))
                error[is_misplaced] = 0
            peak.add(start, error)
            squares += float(np.square(error).sum())
            start += len(ours)
            if stops_early and (misplaced_count or peak.value > self._max_limit):
                break
        count, at = self._count, peak.position
        rms, rms_limit = math.sqrt(squares / count), self._rms_limit * (1 + 2 / math.sqrt(count))
        figures = [
            Figure("max_error", "the largest relative error", peak.value, self._max_limit, at),
            Figure("rms_error", "the RMS relative error", rms, rms_limit, at),
        ]
        return [Figure.misplaced(misplaced_count, misplaced)] * bool(misplaced_count) + figures

    def _references(self) -> Iterator[tuple[Array, Array | None]]:
        if self._benchmark is None:
            return ((chunk, None) for chunk in self._reference.chunks())
        return zip(self._reference.chunks(), self._benchmark.chunks(), strict=True)

    def _relative(self, ours: Array, expected: Array) -> Array:
        size = np.maximum(np.abs(expected), self._scale)
        relative: Array = np.minimum(np.abs(ours - expected) / size, LARGEST_ERROR)
        return relative

    def _errors(self, actual: Values, ours: Array, expected: Array) -> Array:
        """NaN where a NaN or an infinity has no counterpart."""
        error = self._relative(ours, expected)
        if not (is_finite := np.isfinite(ours) & np.isfinite(expected)).all():
            matches = (ours == expected) | (np.isnan(ours) & np.isnan(expected))
            matches |= np.isinf(ours) & (np.sign(ours) * expected >= actual.overflow)
            error = np.where(is_finite, error, np.where(matches, 0, np.nan))
        return error

    def _noise(self, theirs: Array, truth: Array) -> Array:
        """The reference's errors, beyond the rounding of its result."""
        noise = np.fmax(self._relative(theirs, truth) - self._rounding, 0)
        return np.where(np.isfinite(theirs), noise, 0)

    def _allow_for_reference(self, benchmark: Values, ratio: float, is_finer: bool) -> None:
        errors, count, is_exact = Magnitudes(), 0, is_finer
        for theirs, truth in zip(self._reference.chunks(), benchmark.chunks(), strict=True):
            errors.add(self._noise(theirs, truth))
            count += int(np.count_nonzero(np.isfinite(truth) & ((theirs != 0) | (truth != 0))))
            is_exact = is_exact and np.array_equal(theirs, truth, equal_nan=True)
        if is_exact and count >= LEAST_EXACT_COUNT:  # as in floor, or in a gather
            self._max_limit *= min(1, MOST_EXACT_ERROR / (16 * self._rounding))
        usual = rms = 0.0
        if (rank := errors.count - math.floor((1 - USUAL_SHARE) * count)) > 0:
            exponent = errors.exponent_at(rank)
            usual = math.ldexp(0.75, exponent)
            rms = errors.rms_below(exponent) * math.sqrt(rank / self._count)
        # A benchmark that far off has computed something else, as random operators do. The
        # exception is a result that is 0 in theory, of which the reference holds only noise.
        if ratio * rms > MOST_ALLOWANCE:
            true_scale, _ = scale_of(benchmark, self._unit_share)
            if true_scale * PURE_NOISE_FACTOR > self._scale:
                return
        self._ratio, self._usual_noise = ratio, usual
        self._max_limit += 2 * ratio * usual
        self._rms_limit += ratio * rms

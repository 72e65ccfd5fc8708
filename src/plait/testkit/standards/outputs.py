"""Compares one output with its reference."""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from plait.testkit.results import Element, OutputCheck
from plait.testkit.standards.default_rule import DefaultRule
from plait.testkit.standards.rules import ACCUMULATORS, Chunk, Figure, Peak
from plait.testkit.standards.spread import Spread
from plait.testkit.standards.thresholds import FORMATS, Rule
from plait.testkit.standards.values import Array, Values

ERROR_TO_LIMIT = "error_to_limit"


class Pair:
    """An output and what it should be. With a benchmark, that is the truth for both others."""

    def __init__(
        self, rule: Rule, actual: Values, reference: Values, benchmark: Values | None = None
    ) -> None:
        self.rule, self.actual, self.reference, self.benchmark = rule, actual, reference, benchmark
        self.expected = reference if benchmark is None else benchmark

    def chunks(self) -> Iterator[tuple[Chunk, Array | None, int]]:
        """Each with where NaN and inf are misplaced, if there are any, and its count of others."""
        start, read = 0, Values.bits if self.rule == "bytes" else Values.chunks
        others = repeat(None) if self.benchmark is None else self.reference.chunks()
        for ours, truth, theirs in zip(
            read(self.actual), read(self.expected), others, strict=False
        ):
            if ours.dtype.kind == "f":
                yield self._float_chunk(start, ours, truth, theirs)
            else:
                error = _integer_distance(ours, truth)
                if theirs is not None:
                    error = np.minimum(error, _integer_distance(ours, theirs))
                yield Chunk(start, error, truth, error), None, len(error)
            start += len(ours)

    def explain(self, check: OutputCheck, position: int | None = None) -> None:
        """Adds the plots, and the element at `position` or else that with the largest error."""
        spread, peak = Spread(self.actual.stored.size), Peak()
        is_by_value = self.rule == "bytes" and self.actual.dtype in FORMATS
        shown = Pair("equal", self.actual, self.reference) if is_by_value else self
        with np.errstate(all="ignore"):
            for chunk, misplaced, _ in shown.chunks():
                error = (
                    chunk.error if misplaced is None else np.where(misplaced, np.inf, chunk.error)
                )
                spread.add(chunk.start, error)
                peak.add(chunk.start, error)
        check.error_histogram, check.error_profile = spread.histogram(), spread.profile()
        if position is None or (is_by_value and peak.value):
            position = peak.position
        index = self.actual.index(position)
        check.worst = Element(
            index=index,
            actual=self.actual.text(index, is_by_value),
            expected=self.expected.text(index, is_by_value),
        )

    def _float_chunk(
        self, start: int, ours: Array, truth: Array, theirs: Array | None
    ) -> tuple[Chunk, Array | None, int]:
        misplaced, count = None, len(ours)
        signed = ours - truth
        if not math.isfinite(signed.sum() + (0 if theirs is None else theirs.sum())):
            is_finite = np.isfinite(ours) & np.isfinite(truth)
            matches = is_finite | _same_class(ours, truth)
            if self.rule != "equal":  # A finer reference may hold what overflows in the output.
                matches |= np.isinf(ours) & (np.sign(ours) * truth >= self.actual.overflow)
            if theirs is not None:
                matches |= _same_class(ours, theirs)
                is_finite &= np.isfinite(theirs)
                theirs = np.where(is_finite, theirs, 0)
            misplaced, count = ~matches, int(np.count_nonzero(is_finite))
            signed, truth = np.where(is_finite, signed, 0), np.where(is_finite, truth, 0)
        their_error = None if theirs is None else np.abs(theirs - truth)
        return Chunk(start, np.abs(signed), truth, signed, their_error), misplaced, count


def mismatch(actual: Values, reference: Values, needs_same_dtype: bool = False) -> str:
    """Why two outputs cannot be compared value by value, if so."""
    if actual.shape != reference.shape:
        return f"the shape is {actual.shape}, but the reference's is {reference.shape}"
    is_other_dtype = actual.torch_dtype != reference.torch_dtype
    if is_other_dtype and (needs_same_dtype or actual.family != reference.family):
        return f"the dtype is {actual.torch_dtype}, but the reference's is {reference.torch_dtype}"
    return ""


class OutputChecker:
    """One rule with its thresholds and references. `row` is the dtype whose thresholds they are."""

    def __init__(
        self,
        rule: Rule,
        limits: dict[str, float],
        row: str,
        reference: Values,
        benchmark: Values | None,
    ) -> None:
        self._rule, self._limits, self._row = rule, limits, row
        self._reference, self._benchmark = reference, benchmark
        with np.errstate(all="ignore"):
            is_default = rule == "default"
            self._default = DefaultRule(limits, row, reference, benchmark) if is_default else None

    def check(self, name: str, actual: Values) -> OutputCheck:
        pair = Pair(self._rule, actual, self._reference, self._benchmark)
        with np.errstate(all="ignore"):
            if self._default is None:
                figures, largest = self._tallied(pair)
            else:
                figures = self._default.figures(actual)
                largest = max((chunk.error.max() for chunk, *_ in pair.chunks()), default=0)
        return _verdict(name, pair, figures, largest)

    def passes(self, actual: Values) -> bool:
        """Quicker than `check` on an output that is far off."""
        with np.errstate(all="ignore"):
            if self._default is None:
                pair = Pair(self._rule, actual, self._reference, self._benchmark)
                figures = self._tallied(pair, stops_early=self._rule != "double")[0]
            else:
                figures = self._default.figures(actual, stops_early=True)
        return all(figure.passed for figure in figures)

    def _tallied(self, pair: Pair, stops_early: bool = False) -> tuple[list[Figure], float]:
        """With the largest absolute error."""
        accumulator = ACCUMULATORS[pair.rule](self._limits, self._row)
        largest, first_misplaced, misplaced_count, count = Peak(), Peak(), 0, 0
        for chunk, misplaced, finite in pair.chunks():
            accumulator.add(chunk)
            largest.add(chunk.start, chunk.error)
            count += finite
            if misplaced is not None:
                first_misplaced.add(chunk.start, misplaced)
                misplaced_count += int(np.count_nonzero(misplaced))
            if stops_early and not accumulator.figures(max(count, 1))[0].passed:
                break
        figures = accumulator.figures(max(count, 1))
        if misplaced_count:
            figures.insert(0, Figure.misplaced(misplaced_count, first_misplaced))
        return figures, largest.value


def _verdict(name: str, pair: Pair, figures: list[Figure], largest: float) -> OutputCheck:
    metrics = {figure.name: figure.value for figure in figures}
    metrics[ERROR_TO_LIMIT] = max(map(_share_of_limit, figures))
    if pair.rule != "bytes":
        metrics["max_abs_error"] = largest
    failed = [figure for figure in figures if not figure.passed]
    check = OutputCheck(
        name=name,
        dtype=pair.actual.torch_dtype,
        passed=not failed,
        message="; ".join(
            f"{each.phrase} is {_text(each.value)} (limit {_text(each.limit)})" for each in failed
        ),
        metrics={key: float(x) if math.isfinite(x) else None for key, x in metrics.items()},
    )
    if failed:
        pair.explain(check, failed[0].position)
    return check


def _share_of_limit(figure: Figure) -> float:
    if figure.limit and not math.isnan(figure.value):
        return float(figure.value) / figure.limit
    return math.inf if figure.value else 0


def _text(number: float) -> str:
    return f"{number:.0f}" if number < 1e15 and number == int(number) else f"{number:.4g}"


def _same_class(ours: Array, theirs: Array) -> Array:
    both_finite = np.isfinite(ours) & np.isfinite(theirs)
    same: Array = both_finite | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return same


def _integer_distance(ours: Array, theirs: Array) -> Array:
    """Never 0 for unequal values, though float64 cannot tell them apart beyond 2**53."""
    rough: Array = np.abs(ours.astype(np.float64) - theirs)
    if max(ours.itemsize, theirs.itemsize) < 8:
        return rough
    wrapped = ours.astype(np.uint64) - theirs.astype(np.uint64)
    return np.where(rough < 2.0**62, np.abs(wrapped.view(np.int64)), rough)

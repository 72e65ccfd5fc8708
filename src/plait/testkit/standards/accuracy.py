"""The accuracy task: pairs the outputs of two nodes, and judges each pair by a standard."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.job import Job
from plait.testkit.plugins.registries import ACCURACY_REGISTRY
from plait.testkit.results import Comparison, OutputCheck
from plait.testkit.standards import catalog
from plait.testkit.standards.options import as_number
from plait.testkit.standards.output_dtypes import DtypeContext, is_right_dtype
from plait.testkit.standards.outputs import ERROR_TO_LIMIT, OutputChecker, Pair, mismatch
from plait.testkit.standards.thresholds import FORMATS, Rule
from plait.testkit.standards.values import Values
from plait.testkit.values import Outputs

MAX_PLUGIN_MESSAGE = 2000


class Match(NamedTuple):
    name: str
    position: int  # among the outputs of its rank
    actual: Values
    reference: Values
    is_identical: bool
    load_benchmark: Callable[[], Values]


class BuiltIn:
    def __init__(self, choice: catalog.ChosenStandard, context: DtypeContext) -> None:
        self._standard, self._context = catalog.built_in(choice), context
        self.label, self.is_inferred = self._standard.label, self._standard.kind.is_inferred

    def check(self, match: Match) -> OutputCheck:
        standard, (name, _, actual, reference, is_identical, _) = self._standard, match
        row = self._row(match)
        if problem := mismatch(actual, reference, not self._takes_dtype(match)):
            return OutputCheck(name=name, dtype=actual.torch_dtype, passed=False, message=problem)
        rule = standard.rule_for(row)
        benchmark = self._benchmark(match, rule)
        if rule == "double" and benchmark is None:
            benchmark = reference
        checker = OutputChecker(rule, standard.limits.get(row, {}), row, reference, benchmark)
        if is_identical:
            metrics: dict[str, float | None] = {ERROR_TO_LIMIT: 0, "max_abs_error": 0}
            check = OutputCheck(name=name, dtype=actual.torch_dtype, passed=True, metrics=metrics)
        else:
            check = checker.check(name, actual)
            check.lacks_benchmark = rule == "default" and benchmark is None
        if check.passed and actual.stored.size:
            check.zeros_would_pass = checker.passes(actual.zeros())
        return check

    def _row(self, match: Match) -> str:
        """The dtype whose thresholds apply."""
        standard, dtype = self._standard, match.actual.dtype
        if dtype not in FORMATS:
            return dtype
        is_hf32 = dtype == "fp32" and "hf32" in (self._context.inputs or ())
        usual = "hf32" if is_hf32 and standard.rule_for(dtype) == "default" else dtype
        return standard.output_dtypes.get(str(match.position), usual)

    def _takes_dtype(self, match: Match) -> bool:
        kind, actual = self._standard.kind, match.actual
        if kind.needs_same_dtype or kind.rule == "equal":
            return not kind.needs_same_dtype
        is_declared = self._standard.output_dtypes.get(str(match.position)) == actual.dtype
        is_strict = kind.rule == "default"
        return is_declared or is_right_dtype(actual, match.reference, self._context, is_strict)

    def _benchmark(self, match: Match, rule: Rule) -> Values | None:
        is_default = self._standard.kind.rule == "default"
        if not (rule in ("double", "default") or (is_default and rule == "integer")):
            return None
        try:
            benchmark = match.load_benchmark()
            if problem := mismatch(benchmark, match.reference):
                raise PlaitError(f"{match.name} of the benchmark run cannot serve: {problem}")
        except PlaitError:
            if is_default or match.is_identical:
                return None
            raise
        return benchmark


class FromPlugin:
    is_inferred = False

    def __init__(self, choice: catalog.ChosenStandard, case: Any) -> None:
        self.label, self._wants_benchmark = choice.label(choice.name), choice.needs_benchmark
        options = {
            key: _plain(value)
            for key, value in ((choice.case_options or {}) | choice.job_options).items()
        }
        self._comparer = ACCURACY_REGISTRY[choice.name](case, **options)

    def check(self, match: Match) -> OutputCheck:
        name, _, actual, reference, *_ = match
        check = OutputCheck(name=name, dtype=actual.torch_dtype, passed=False)
        if actual.shape != reference.shape:
            check.message = mismatch(actual, reference)
            return check
        if self._wants_benchmark:
            self._comparer.benchmark_output = match.load_benchmark().tensor.clone()
        # Copies, since a plugin may work in place, and the worst element is found afterwards.
        verdict = self._comparer.compute_accuracy_result(
            actual.tensor.clone(), reference.tensor.clone(), f"{name.rpartition('/')[2]}.pt"
        )
        result = _item(getattr(verdict, "result", None))
        if result not in (True, False):
            raise PlaitError(
                f"the standard {self.label} gave the result {result!r:.80} for {name}; "
                "it must return AccuracyConfig(result=True) or AccuracyConfig(result=False)"
            )
        check.passed = bool(result)
        figures = {key: _item(value) for key, value in vars(verdict).items() if key != "result"}
        check.metrics = {
            key: float(value) if math.isfinite(value) else None
            for key, value in figures.items()
            if isinstance(value, int | float)
        }
        if not check.passed:
            reason = str(figures.get("error_info") or f"refused by {self.label}")
            check.message = reason[:MAX_PLUGIN_MESSAGE].encode(errors="backslashreplace").decode()
            if actual.stored.size and not mismatch(actual, reference):
                Pair("equal", actual, reference).explain(check)
        return check


def require_known(job: Job, acc: object) -> None:
    choice = catalog.choose(job, acc)
    if choice.name not in ACCURACY_REGISTRY:
        catalog.built_in(choice)


def compare_outputs(
    job: Job,
    case: Any,
    actual: Outputs,
    reference: tuple[str, Outputs],
    load_benchmark: Callable[[], Outputs],
    context: DtypeContext = DtypeContext(),  # noqa: B008
) -> Comparison:
    """`reference` has the node's name."""
    choice, (node, expected) = catalog.choose(job, case.standard.acc), reference
    is_plugin = choice.name in ACCURACY_REGISTRY
    standard = FromPlugin(choice, case) if is_plugin else BuiltIn(choice, context)
    if not (actual or expected):
        raise PlaitError(
            "the operator gave no outputs to compare; for one that works in place, "
            'name the result in the case\'s "outputs"'
        )

    def benchmark_for(name: str) -> Values:
        benchmark = load_benchmark()
        pairs, problem = _paired(actual, benchmark)
        if problem:
            raise PlaitError(f"the benchmark run cannot serve as a reference: {problem}")
        return Values(benchmark[pairs[name][1]])

    def checked(name: str, position: int, other: str) -> OutputCheck:
        ours, theirs = Values(actual[name]), Values(expected[other])
        is_identical = ours.shape == theirs.shape and ours.is_identical(theirs)
        benchmark = partial(benchmark_for, name)
        check = standard.check(Match(name, position, ours, theirs, is_identical, benchmark))
        check.is_identical, check.is_all_nan = is_identical, ours.is_all_nan()
        return check

    pairs, problem = _paired(actual, expected)
    checks = [checked(name, position, other) for name, (position, other) in pairs.items()]
    failed = [check for check in checks if not check.passed]
    if failed and not problem:
        more = f"; {len(failed) - 1} more of {len(checks)} outputs failed" if failed[1:] else ""
        problem = f"{failed[0].name}: {failed[0].message}{more}"
    return Comparison(
        task="accuracy",
        reference=node,
        passed=not problem,
        message=problem,
        standard=standard.label,
        is_inferred=standard.is_inferred,
        outputs=checks,
    )


def _paired(actual: Outputs, expected: Outputs) -> tuple[dict[str, tuple[int, str]], str]:
    """For each output its position and its counterpart's name; and why some have none."""
    ours, theirs = _by_rank(actual), _by_rank(expected)
    if list(theirs) == [""]:  # A reference without ranks stands for each of them.
        theirs = dict.fromkeys(ours, theirs[""])
    pairs: dict[str, tuple[int, str]] = {}
    problem = ""
    for rank in ours | theirs:
        names, others = ours.get(rank, []), theirs.get(rank, [])
        if len(names) != len(others):
            problem = problem or (
                f"the number of outputs{f' of {rank}' if rank else ''} is {len(names)}, "
                f"but the reference has {len(others)}"
            )
            continue
        counterparts = names if set(names) == set(others) else others
        pairs |= dict(zip(names, enumerate(counterparts), strict=True))
    return pairs, problem


def _by_rank(outputs: Outputs) -> dict[str, list[str]]:
    ranks: dict[str, list[str]] = {} if outputs else {"": []}
    for name in outputs:
        ranks.setdefault(name.rpartition("/")[0], []).append(name)
    return ranks


def _plain(value: object) -> object:
    """Numbers and truth values that came as text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value if (number := as_number(value)) is None else number


def _item(value: object) -> object:
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.item() if math.prod(value.shape) == 1 else None
    return value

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
from plait.testkit.registries import ACCURACY_REGISTRY
from plait.testkit.results import Comparison, OutputCheck
from plait.testkit.standards import catalog
from plait.testkit.standards.options import as_number
from plait.testkit.standards.outputs import ERROR_TO_LIMIT, Pair, measure, mismatch
from plait.testkit.standards.thresholds import FORMATS
from plait.testkit.standards.values import Values
from plait.testkit.values import Outputs

MAX_PLUGIN_MESSAGE = 2000


class Match(NamedTuple):
    name: str
    position: int  # among the outputs of its rank
    actual: Values
    reference: Values
    load_benchmark: Callable[[], Values]


class BuiltIn:
    def __init__(self, choice: catalog.Choice) -> None:
        self._standard = catalog.built_in(choice)
        self.label, self.is_inferred = self._standard.label, self._standard.kind.is_inferred

    def check(self, match: Match) -> OutputCheck:
        standard, (name, position, actual, reference, _) = self._standard, match
        if problem := mismatch(actual, reference, standard.kind.needs_same_dtype):
            return OutputCheck(name=name, dtype=actual.torch_dtype, passed=False, message=problem)
        if actual.is_identical(reference):
            metrics: dict[str, float | None] = {ERROR_TO_LIMIT: 0, "max_abs_error": 0}
            return OutputCheck(name=name, dtype=actual.torch_dtype, passed=True, metrics=metrics)
        row = actual.dtype
        if row in FORMATS:
            row = standard.output_dtypes.get(str(position), row)
        rule = standard.rule_for(row)
        benchmark = match.load_benchmark() if rule == "double" else None
        if benchmark is not None and (problem := mismatch(benchmark, reference)):
            raise PlaitError(f"{name} of the benchmark run cannot serve: {problem}")
        return measure(name, Pair(rule, actual, reference, benchmark), standard, row)


class FromPlugin:
    is_inferred = False

    def __init__(self, choice: catalog.Choice, case: Any) -> None:
        self.label, self._wants_benchmark = choice.label(choice.name), "benchmark" in choice.name
        options = {
            key: _plain(value)
            for key, value in ((choice.case_options or {}) | choice.job_options).items()
        }
        self._comparer = ACCURACY_REGISTRY[choice.name](case, **options)

    def check(self, match: Match) -> OutputCheck:
        name, _, actual, reference, _ = match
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
) -> Comparison:
    """`reference` has the node's name."""
    choice, (node, expected) = catalog.choose(job, case.standard.acc), reference
    standard = FromPlugin(choice, case) if choice.name in ACCURACY_REGISTRY else BuiltIn(choice)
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

    pairs, problem = _paired(actual, expected)
    checks = [
        standard.check(
            Match(
                name, n, Values(actual[name]), Values(expected[other]), partial(benchmark_for, name)
            )
        )
        for name, (n, other) in pairs.items()
    ]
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

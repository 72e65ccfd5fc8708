"""Gives a case its status, from what each node did."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from plait.errors import PlaitError
from plait.testkit.cases.model import CaseConfig
from plait.testkit.executors.base import BaseApi
from plait.testkit.job import Job, Node
from plait.testkit.plugins.registries import EXECUTORS
from plait.testkit.results import CaseResult, Comparison, Run, Status
from plait.testkit.standards import accuracy, catalog, costs
from plait.testkit.standards.output_dtypes import DtypeContext, named_dtypes
from plait.testkit.standards.strides import check_strides
from plait.testkit.values import Outputs


class Evidence(NamedTuple):
    run: Run
    load_outputs: Callable[[], Outputs]  # called only if they are needed


def require_judgeable(job: Job, case: CaseConfig) -> None:
    """Refuse, before it runs, a case whose standards could give no verdict."""
    if "accuracy" in job.tasks:
        if case.expected_error_msg is None:
            accuracy.require_known(job, case.standard.acc)
    elif catalog.choose(job, None).job_options:  # They would go unread, so they may be mistyped.
        accuracy.require_known(job, case.standard.acc)
    if "performance" in job.tasks:
        costs.speed_limits(job, case.standard.perf)
    if "memory" in job.tasks:
        costs.memory_limit(job, case.standard.mem)


def judge(job: Job, case: CaseConfig, evidence: list[Evidence]) -> CaseResult:
    nodes = {each.run.node: each for each in evidence if not each.run.is_benchmark}
    tested = nodes[job.nodes[0].name].run
    runs = sorted((each.run for each in evidence), key=lambda run: run is not tested)
    result = CaseResult(id=case.id, name=case.name or "", status="pass", runs=runs)
    result.ignored_keys = case._ignored_keys
    # A node that does not compare decides nothing, unless another was skipped for want of it.
    is_blocked = any(run.outcome == "skipped" for run in runs)
    silent = [] if is_blocked else [node.name for node in job.nodes[1:] if not node.compares]
    needs_benchmark = "accuracy" in job.tasks and _needs_benchmark(job, case)
    deciding = [r for r in runs if (needs_benchmark if r.is_benchmark else r.node not in silent)]
    problems = [f"{_name(run)}: {fault}" for run in deciding for fault in run.faults]
    status: Status = "pass"
    if broken := _first_broken(deciding, case.expected_error_msg is not None):
        assert broken.outcome != "ok"
        status = broken.outcome
        problems.insert(0, f"{_name(broken)}: {broken.message}")
    elif case.expected_error_msg is not None:
        status, message = _expected_error(job, case.expected_error_msg, runs)
        problems += [message] if message else []
        result.matched_error = not problems
    else:
        result.comparisons = list(_comparisons(job, case, nodes, evidence))
        problems += [_described(each) for each in result.comparisons if not each.passed]
    result.status = "fail" if problems and status == "pass" else status
    for run in runs:
        if not run.is_benchmark and run.node in silent and (run.outcome != "ok" or run.faults):
            problems.append(f"{run.node}, which gets no verdict: {run.message or run.faults[0]}")
        if run.is_benchmark and not needs_benchmark:
            run.details = ""  # An operator need not exist in a higher precision.
    result.message = "; ".join(problems)
    return result


def _needs_benchmark(job: Job, case: CaseConfig) -> bool:
    return catalog.choose(job, case.standard.acc).needs_benchmark


def _name(run: Run) -> str:
    return f"the benchmark run on {run.node}" if run.is_benchmark else run.node


def _first_broken(runs: list[Run], may_raise: bool) -> Run | None:
    """A skipped run only follows from another, so it comes last."""
    broken = [
        run
        for run in runs
        if run.outcome != "ok" and not (may_raise and (_raised(run) or run.outcome == "skipped"))
    ]
    return min(broken, key=lambda run: run.outcome == "skipped", default=None)


def _raised(run: Run) -> bool:
    return run.outcome == "error" and run.is_operator_error


def _expected_error(job: Job, expected: str, runs: list[Run]) -> tuple[Status, str]:
    tested = runs[0]
    if not job.nodes[0].runs:
        return "skipped", f"{tested.node} is saved, so it cannot raise the expected error"
    if tested.outcome == "skipped":
        causes = "".join(f"; {_name(run)}: {run.message}" for run in runs if _raised(run))
        return "error", f"{tested.node} did not run: {tested.message}{causes}"
    if tested.outcome == "ok":
        return "fail", f"{tested.node} raised nothing, but the error {expected!r} is expected"
    if _matches(expected, tested.message):
        return "pass", ""
    return "fail", f"{tested.node} raised {tested.message}, but the error {expected!r} is expected"


def _matches(expected: str, message: str) -> bool:
    if expected in message:
        return True
    with suppress(re.error, OverflowError, RecursionError):  # Then it was meant as plain text.
        without_type = message.partition(": ")[2]
        return any(re.search(expected, text) for text in (message, without_type or message))
    return False


def _comparisons(
    job: Job, case: CaseConfig, nodes: dict[str, Evidence], evidence: list[Evidence]
) -> Iterator[Comparison]:
    tested = nodes[job.nodes[0].name]
    references = [(node, nodes[node.name]) for node in job.nodes[1:] if node.compares]
    if "accuracy" in job.tasks:
        actual, load_benchmark = tested.load_outputs(), _benchmark_loader(evidence)
        serves_all = job.benchmark_outputs is not None or _needs_benchmark(job, case)
        for node, reference in references:
            if node.saved_timings is None:
                # Today's code in high precision says nothing about outputs that were saved.
                load = load_benchmark if node.runs or serves_all else _benchmark_loader([])
                expected, context = (
                    (node.name, reference.load_outputs()),
                    _dtype_context(job, case, node),
                )
                comparison = accuracy.compare_outputs(job, case, actual, expected, load, context)
                _check_inputs(comparison, tested.run, reference.run)
                if case.same_strides:
                    check_strides(comparison, actual, expected[1])
                yield comparison
    if "determinism" in job.tasks:
        difference = tested.run.unrepeatable
        message = "the operator was not repeated" if difference is None else difference
        yield Comparison(task="determinism", reference="", passed=not message, message=message)
    for node, reference in references:
        if "performance" in job.tasks and node.saved_outputs is None:
            limits = costs.speed_limits(job, case.standard.perf)
            yield costs.compare_speed(job, limits, tested.run, reference.run)
        if "memory" in job.tasks and node.runs:
            limit = costs.memory_limit(job, case.standard.mem)
            yield costs.compare_memory(limit, tested.run, reference.run)


def _dtype_context(job: Job, case: CaseConfig, reference: Node) -> DtypeContext:
    executors = (EXECUTORS.get(name) for name in (case.api_type, case.dist_api_type))
    is_built_in = all(getattr(kind, "__module__", "") == BaseApi.__module__ for kind in executors)
    return DtypeContext(
        inputs=named_dtypes(case),
        is_reference_binding=is_built_in and reference.runs and job.nodes[0].runs,
        is_preallocated=job.nodes[0].traits.needs_reference,
    )


def _check_inputs(comparison: Comparison, tested: Run, reference: Run) -> None:
    if tested.changed_inputs is None or reference.changed_inputs is None:
        return
    if labels := [each for each in tested.changed_inputs if each not in reference.changed_inputs]:
        problem = f"changed input: {tested.node} overwrote {', '.join(labels)}"
        problems = [comparison.message, f"{problem}, and {reference.node} did not"]
        comparison.passed, comparison.message = False, "; ".join(filter(None, problems))


def _benchmark_loader(evidence: list[Evidence]) -> Callable[[], Outputs]:
    loaded: list[Outputs] = []

    def load() -> Outputs:
        if not loaded:
            done = (each for each in evidence if each.run.is_benchmark and each.run.outcome == "ok")
            loaded.extend(each.load_outputs() for each in done)
        if not loaded:
            raise PlaitError("the standard needs a high-precision run, but there was none")
        return loaded[0]

    return load


def _described(comparison: Comparison) -> str:
    against = f" against {comparison.reference}" if comparison.reference else ""
    return f"{comparison.task}{against}: {comparison.message}"

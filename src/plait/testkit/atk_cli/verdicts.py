"""Our results in ATK's terms, which keep "it ran" apart from "it was right"."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from plait.testkit.job import Job
from plait.testkit.results import CaseResult, Comparison
from plait.testkit.run.session import Session

ACCURACY_TASKS = ("accuracy", "determinism")
STATES = {"pass": "SUCCESS", "timeout": "TIMEOUT", "skipped": "SKIPPED"}
NOT_RUN = "not run, as the run was cut short"


def all_results(session: Session) -> Iterator[CaseResult]:
    """One for every selected case, finished or not."""
    finished = session.results()
    result = next(finished, None)
    for case_id in session.selected:
        if result is not None and result.id == case_id:
            yield result
            result = next(finished, None)
        else:
            name = session.cases.name(case_id)
            yield CaseResult(id=case_id, name=name, status="error", message=NOT_RUN)


def judged_nodes(job: Job) -> list[str]:
    """ATK files a verdict under the reference; with none, it goes under the node itself."""
    return [node.name for node in job.nodes[1:] if node.compares] or [job.nodes[0].name]


def checks_accuracy(job: Job) -> bool:
    return any(task in ACCURACY_TASKS for task in job.tasks)


def state(job: Job, result: CaseResult) -> str:
    if result.status == "fail" and (checks_accuracy(job) or not _has_own_fault(job, result)):
        return "SUCCESS"
    return STATES.get(result.status, "FAILED")


def is_accurate(job: Job, result: CaseResult, node: str) -> bool | None:
    """None if that was not judged."""
    if not checks_accuracy(job) or result.status not in ("pass", "fail"):
        return None
    if _has_own_fault(job, result):
        return False
    checks = [c for c in result.comparisons if c.task in ACCURACY_TASKS]
    passes = [check.passed for check in checks if check.reference in (node, "")]
    return all(passes) if passes or result.matched_error else None


def comparison(result: CaseResult, task: str, node: str) -> Comparison | None:
    return next((c for c in result.comparisons if (c.task, c.reference) == (task, node)), None)


def _has_own_fault(job: Job, result: CaseResult) -> bool:
    """Whether it failed by something other than a comparison: an overrun, or a missing error."""
    deciding = [job.nodes[0].name, *judged_nodes(job)]
    has_faults = any(run.faults for run in result.runs if run.node in deciding)
    return result.status == "fail" and (has_faults or all(c.passed for c in result.comparisons))


@dataclass
class Ratios:
    """The ratios of one measure against one node."""

    count: int = 0
    passed: int = 0
    total: float = 0

    def add(self, ratio: float | None, passed: bool) -> None:
        if ratio is not None:
            self.count, self.passed = self.count + 1, self.passed + passed
            self.total += ratio


@dataclass
class SummaryCounts:
    """The counts of one row of the summary."""

    job: Job
    node: str
    states: Counter[str] = field(default_factory=Counter)
    accuracy: Counter[bool | None] = field(default_factory=Counter)
    matched_errors: int = 0
    device: Ratios = field(default_factory=Ratios)
    wall: Ratios = field(default_factory=Ratios)
    memory: Ratios = field(default_factory=Ratios)

    def add(self, result: CaseResult) -> None:
        self.states[state(self.job, result)] += 1
        self.accuracy[is_accurate(self.job, result, self.node)] += 1
        self.matched_errors += result.matched_error
        if speed := comparison(result, "performance", self.node):
            self.device.add(speed.device_ratio, speed.passed)
            self.wall.add(speed.ratio, speed.passed)
        if memory := comparison(result, "memory", self.node):
            self.memory.add(memory.ratio, memory.passed)

    @property
    def failed_to_run(self) -> int:
        return self.states["FAILED"] + self.states["TIMEOUT"]

    @property
    def is_accurate(self) -> bool | None:
        reference = self.job.node(self.node)
        is_timings_only = (
            reference.saved_timings is not None and "determinism" not in self.job.tasks
        )
        if is_timings_only or not checks_accuracy(self.job):
            return None
        return self.accuracy[True] > 0 and not (self.accuracy[False] or self.failed_to_run)


def verdict(passed: bool | None) -> str | None:
    return None if passed is None else "Pass" if passed else "Failed"


def closing_lines(session: Session) -> list[str]:
    summaries = [SummaryCounts(session.job, node) for node in judged_nodes(session.job)]
    for result in all_results(session):
        for counts in summaries:
            counts.add(result)
    states, failed = summaries[0].states, summaries[0].failed_to_run
    lines = [f"Total Task: {states.total()}, success {states['SUCCESS']}, failed {failed}"]
    if passes := [counts.is_accurate for counts in summaries if counts.is_accurate is not None]:
        lines.append(f"acc_pass_result: {verdict(all(passes))}")
    return lines

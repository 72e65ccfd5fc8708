"""Phrases and figures that all reports share."""

import math
from collections.abc import Iterator

from plait._util.text import counted
from plait.testkit.results import STATUSES, CaseResult, Comparison, OutputCheck
from plait.testkit.run.session import Session

STATUS_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "error": "with an error",
    "crash": "crashed",
    "timeout": "timed out",
    "skipped": "skipped",
}


def standard_label(comparison: Comparison) -> str:
    return comparison.standard + (" (inferred)" if comparison.is_inferred else "")


def standards(result: CaseResult) -> list[str]:
    return list(dict.fromkeys(standard_label(c) for c in result.comparisons if c.standard))


def checks(result: CaseResult) -> list[OutputCheck]:
    return [check for comparison in result.comparisons for check in comparison.outputs]


def notes(result: CaseResult) -> list[str]:
    """What weakens the verdict."""
    all_checks, has_passed = checks(result), result.status == "pass"
    marked = {
        "zeros would have passed too": [c for c in all_checks if c.zeros_would_pass and has_passed],
        "all NaN": [c for c in all_checks if c.is_all_nan],
        "judged with no high-precision run": [c for c in all_checks if c.lacks_benchmark],
    }
    found = [
        f"{', '.join(dict.fromkeys(check.name for check in listed))}: {phrase}"
        for phrase, listed in marked.items()
        if listed
    ]
    if any(check.lacks_benchmark for check in all_checks):
        broken = [run for run in result.runs if run.is_benchmark and run.outcome != "ok"]
        found += [f"that run ended in {run.message.partition(chr(10))[0]}" for run in broken]
    return found + [f"ignored keys: {', '.join(result.ignored_keys)}"] * bool(result.ignored_keys)


def failed_outputs(result: CaseResult) -> Iterator[tuple[Comparison, OutputCheck]]:
    for comparison in result.comparisons:
        yield from ((comparison, check) for check in comparison.outputs if not check.passed)


def worst_elements(result: CaseResult) -> Iterator[str]:
    for comparison, check in failed_outputs(result):
        if (worst := check.worst) is not None:
            yield (
                f"{check.name}{worst.index or ''} is {worst.actual}, expected {worst.expected} "
                f"({check.dtype}, against {comparison.reference})"
            )


def facts(result: CaseResult, most_elements: int | None = None) -> list[tuple[str, str]]:
    """What a reader needs to know of a failure, beside its message."""
    found = [("worst element", text) for text in worst_elements(result)][:most_elements]
    found += [("input", text) for text in result.inputs]
    found += [("note", "; ".join(notes(result)))]
    found += [("standard", ", ".join(standards(result))), ("shrunk", result.shrunk)]
    return [(name, text) for name, text in [*found, ("reproduce", result.reproduce)] if text]


def tally(session: Session) -> str:
    counts = [f"{n} {STATUS_WORDS[status]}" for status in STATUSES if (n := session.counts[status])]
    return f"{counted(len(session.selected), 'case')}: {', '.join(counts) or 'none finished'}"


def incompleteness(session: Session) -> str:
    if not session.unfinished:
        return ""
    total = len(session.selected)
    return f"The run is incomplete: {session.unfinished} of {total} cases did not finish."


def largest_metric(result: CaseResult, name: str) -> float | None:
    """Over all outputs and references. One that is not finite counts as infinite."""
    values = (check.metrics[name] for check in checks(result) if name in check.metrics)
    return max((math.inf if value is None else value for value in values), default=None)


def ratios(result: CaseResult, task: str) -> list[float]:
    """Wall time's, or else the device's."""
    found = (each.ratio or each.device_ratio for each in result.comparisons if each.task == task)
    return [ratio for ratio in found if ratio is not None]


def run_details(result: CaseResult) -> Iterator[str]:
    """Tracebacks, and the last output of workers that died."""
    return (f"{run.node or 'main'}:\n{run.details.rstrip()}" for run in result.runs if run.details)


def metrics(check: OutputCheck) -> str:
    texts = {name: "inf" if x is None else f"{x:.4g}" for name, x in check.metrics.items()}
    return ", ".join(f"{name} {text}" for name, text in texts.items())


def nodes(session: Session) -> str:
    tested, *others = (
        f"{node.name} ({node.backend if node.runs else 'saved'})" for node in session.job.nodes
    )
    return f"{tested} against {', '.join(others)}" if others else tested

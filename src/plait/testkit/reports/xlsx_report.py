"""The report as a workbook: a summary, and tables whose columns never move."""

from collections.abc import Iterator
from pathlib import Path

from plait.testkit.reports import phrases
from plait.testkit.reports.cautions import cautions
from plait.testkit.reports.workbook import Cell, open_workbook
from plait.testkit.results import STATUSES, CaseResult
from plait.testkit.run.session import Session

FORMAT, VERSION = "plait-test-workbook", 1
# Headings, with their widths.
CASES = {
    "id": 8,
    "name": 24,
    "status": 10,
    "standard": 32,
    "error / limit": 14,
    "max abs error": 16,
    "speed ratio": 14,
    "memory ratio": 16,
    "message": 70,
    "worst element": 50,
    "shrunk": 30,
    "reproduce": 70,
    "inputs": 70,
    "notes": 50,
}
OUTPUTS = {
    "id": 8,
    "reference": 14,
    "output": 18,
    "dtype": 12,
    "passed": 10,
    "standard": 32,
    "worst index": 14,
    "actual": 16,
    "expected": 16,
    "metrics": 70,
    "message": 70,
}
RUNS = {
    "id": 8,
    "node": 14,
    "benchmark": 14,
    "outcome": 12,
    "wall time (us)": 16,
    "device time (us)": 18,
    "stable": 10,
    "peak bytes": 14,
    "implementation": 30,
    "message": 70,
}


def write(session: Session, path: Path) -> None:
    with open_workbook(path) as book:
        summary = book.sheet("summary", ["item", "value"], [20, 70])
        for row in _summary_rows(session):
            summary.add(row)
        tables = {"cases": CASES, "failures": CASES, "outputs": OUTPUTS, "runs": RUNS}
        cases, failures, outputs, runs = (
            book.sheet(name, list(columns), list(columns.values()))
            for name, columns in tables.items()
        )
        for result in session.results():
            cases.add(row := _case_row(result))
            if result.is_failure:
                failures.add(row)
            for row in _output_rows(result):
                outputs.add(row)
            for row in _run_rows(result):
                runs.add(row)


def _summary_rows(session: Session) -> Iterator[list[Cell]]:
    yield ["passed", session.passed]
    yield ["complete", not session.unfinished]
    if session.unfinished:
        yield ["note", phrases.incompleteness(session)]
    yield ["selected", len(session.selected)]
    for status in STATUSES:
        yield [status, session.counts[status]]
    yield ["seconds", round(session.seconds, 3)]
    yield ["case file", session.job.case_file]
    yield ["nodes", phrases.nodes(session)]
    yield ["tasks", ", ".join(session.job.tasks)]
    yield ["format", FORMAT]
    yield ["version", VERSION]
    for caution in cautions(session):
        yield ["caution", caution]


def _case_row(result: CaseResult) -> list[Cell]:
    return [
        result.id,
        result.name,
        result.status,
        ", ".join(phrases.standards(result)),
        phrases.largest_metric(result, "error_to_limit"),
        phrases.largest_metric(result, "max_abs_error"),
        min(phrases.ratios(result, "performance"), default=None),
        max(phrases.ratios(result, "memory"), default=None),
        result.message,
        "\n".join(phrases.worst_elements(result)),
        result.shrunk,
        result.reproduce,
        "\n".join(result.inputs),
        "; ".join(phrases.notes(result)),
    ]


def _output_rows(result: CaseResult) -> Iterator[list[Cell]]:
    for comparison in result.comparisons:
        for check in comparison.outputs:
            worst = check.worst
            yield [
                *(result.id, comparison.reference, check.name, check.dtype, check.passed),
                phrases.standard_label(comparison),
                *((str(worst.index), worst.actual, worst.expected) if worst else [None] * 3),
                phrases.metrics(check),
                check.message,
            ]


def _run_rows(result: CaseResult) -> Iterator[list[Cell]]:
    for run in result.runs:
        timing = run.timing
        times = (timing.wall, timing.device) if timing else (None, None)
        yield [
            *(result.id, run.node, run.is_benchmark, run.outcome),
            *(None if seconds is None else seconds * 1e6 for seconds in times),
            timing.is_stable if timing else None,
            run.peak_bytes,
            run.implementation,
            "; ".join(filter(None, [run.message, *run.faults])),
        ]

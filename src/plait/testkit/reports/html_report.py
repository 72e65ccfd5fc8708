"""The report as one page, which draws its table and plots from a row of data per case."""

import json
import secrets
from collections.abc import Iterator
from pathlib import Path

from plait._util.files import replacing
from plait._util.text import printable
from plait.testkit.reports import phrases
from plait.testkit.reports.cautions import cautions
from plait.testkit.results import STATUSES, CaseResult, Comparison, OutputCheck, Run
from plait.testkit.run.session import Session
from plait.testkit.standards.spread import BAR_LABELS, NOT_FINITE
from plait.view.page import render_page

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("plots", "details", "report")

Row = dict[str, object]


def write(session: Session, path: Path) -> None:
    """The page is rendered round a marker, in whose place the rows are streamed."""
    marker = secrets.token_hex()
    page = render_page(
        ASSETS / "report.html",
        printable(Path(session.job.case_file).name),
        styles=[ASSETS / "report.css"],
        scripts=[ASSETS / f"{name}.js" for name in SCRIPTS],
        verdict="passed" if session.passed else "incomplete" if session.unfinished else "failed",
        facts=[phrases.nodes(session), ", ".join(session.job.tasks), f"{session.seconds:.1f} s"],
        tally=phrases.tally(session),
        incompleteness=phrases.incompleteness(session),
        cautions=[printable(line) for line in cautions(session)],
        statuses=[(status, n) for status in STATUSES if (n := session.counts[status])],
        scales={"bars": BAR_LABELS, "notFinite": NOT_FINITE},
        cases=marker,
    )
    before, after = page.encode().split(f'"{marker}"'.encode())
    with replacing(path) as file:
        file.write(before + b"[")
        for count, result in enumerate(session.results()):
            row = json.dumps(_case(result), separators=(",", ":"), allow_nan=False)
            # Without a "<", no text can end the script element.
            file.write((",\n" * bool(count) + row.replace("<", "\\u003c")).encode())
        file.write(b"]" + after)


def _case(result: CaseResult) -> Row:
    shapes = {info.name: info.shape for run in result.runs[:1] for info in run.outputs}
    checks = [(each, check) for each in result.comparisons for check in each.outputs]
    return _tidied(
        id=str(result.id),
        name=result.name,
        status=result.status,
        message=result.message or ("raised the expected error" if result.matched_error else ""),
        standard=", ".join(phrases.standards(result)),
        inputs="\n".join(result.inputs),
        notes="; ".join(phrases.notes(result)),
        shrunk=result.shrunk,
        reproduce=result.reproduce,
        outputs=[_output(each, check, shapes.get(check.name)) for each, check in checks],
        ratios=list(_ratios(result)),
        runs=[printable(text) for run in result.runs if (text := _run(run))],
        details="\n\n".join(phrases.run_details(result)),
    )


def _output(comparison: Comparison, check: OutputCheck, shape: list[int] | None) -> Row:
    # Without the figure, as by a plugin's standard, only a failure has a place in the plot.
    share = check.metrics.get("error_to_limit")
    if share is None and not check.passed:
        share = NOT_FINITE
    worst = check.worst
    return _tidied(
        name=check.name,
        reference=comparison.reference,
        dtype=check.dtype,
        shape=None if shape is None else str(shape),
        failed=not check.passed,
        share=share,
        message=check.message,
        metrics=phrases.metrics(check),
        worst=worst and [str(worst.index), worst.actual, worst.expected],
        histogram=check.error_histogram,
        profile=check.error_profile,
    )


def _ratios(result: CaseResult) -> Iterator[Row]:
    for each in result.comparisons:
        if (ratio := each.ratio or each.device_ratio) is not None:
            yield _tidied(task=each.task, value=ratio, limit=each.limit, failed=not each.passed)


def _run(run: Run) -> str:
    notes: list[str] = [] if run.outcome == "ok" else [run.outcome]
    if timing := run.timing:
        clocks = (("wall", timing.wall), ("device", timing.device))
        notes += [f"{seconds * 1e6:,.1f} us {clock}" for clock, seconds in clocks if seconds]
        notes += [] if timing.is_stable else ["unstable"]
    notes += [] if run.peak_bytes is None else [f"peak {run.peak_bytes:,} bytes"]
    notes += [run.implementation] if run.implementation else []
    name = f"{run.node or 'main'}{' (benchmark)' if run.is_benchmark else ''}"
    return f"{name}: {', '.join(notes)}" if notes else ""


def _tidied(**fields: object) -> Row:
    """Without what is empty or false, which is most of what a passed case has."""
    return {
        name: printable(value) if isinstance(value, str) else value
        for name, value in fields.items()
        if value is not False and value not in (None, "", [])
    }

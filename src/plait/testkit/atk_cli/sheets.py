"""ATK's workbook. Scripts parse its sheet names and headings, so those never vary."""

import json
from pathlib import Path

from plait.testkit.atk_cli import verdicts
from plait.testkit.atk_cli.verdicts import Ratios, SummaryCounts, verdict
from plait.testkit.job import Job
from plait.testkit.reports.phrases import notes, standard_label
from plait.testkit.reports.workbook import Cell, open_workbook
from plait.testkit.results import CaseResult, Timing
from plait.testkit.run.session import Session

CASE_HEADINGS = ("编号", "运行结果", "失败原因", "精度详情", "用例json信息")
CASE_WIDTHS = (8, 12, 50, 50, 30)
NODE_HEADINGS = (
    "精度通过",
    "Device性能\uff08us\uff09",  # with full-width brackets
    "端到端性能(us)",
    "Device性能比",
    "端到端性能比",
    "peak bytes",
    "memory ratio",
)
OUR_HEADINGS = ("status", "name", "reproduce", "notes")
SUMMARY_HEADINGS = (
    *("名称", "总用例数", "执行成功用例个数", "执行失败用例个数", "通过用例个数"),
    *("错误信息匹配用例个数", "通过率", "精度是否达标"),
    *("device性能通过率", "平均device性能比", "device性能是否达标"),
    *("端到端性能通过率", "平均端到端性能比", "端到端性能是否达标"),
    *("memory pass rate", "mean memory ratio", "memory verdict"),
)


def write_workbook(session: Session, path: Path) -> None:
    job = session.job
    per_node = [f"{node.name}_{heading}" for node in job.nodes for heading in NODE_HEADINGS]
    headings = [*CASE_HEADINGS, *per_node, *OUR_HEADINGS]
    summaries = [SummaryCounts(job, node) for node in verdicts.judged_nodes(job)]
    with open_workbook(path) as book:
        statistic = book.sheet("statistic", headings, CASE_WIDTHS)
        summary = book.sheet("summary", SUMMARY_HEADINGS, (20,))
        failed = book.sheet("failed cases", headings, CASE_WIDTHS)
        inaccurate = book.sheet("accuracy false cases", headings, CASE_WIDTHS)
        for result in verdicts.all_results(session):
            statistic.add(row := _case_row(job, result, session.cases.text(result.id)))
            if any(verdicts.is_accurate(job, result, counts.node) is False for counts in summaries):
                inaccurate.add(row)
            elif result.is_failure:
                failed.add(row)
            for counts in summaries:
                counts.add(result)
        for counts in summaries:
            summary.add(_summary_row(counts))


def _case_row(job: Job, result: CaseResult, case: str) -> list[Cell]:
    row: list[Cell] = [result.id, verdicts.state(job, result), result.message]
    row += [_accuracy_details(result), json.dumps(json.loads(case), ensure_ascii=False)]
    timings = {run.node: run.timing for run in result.runs if not run.is_benchmark}
    peaks = {run.node: run.peak_bytes for run in result.runs if not run.is_benchmark}
    judged = verdicts.judged_nodes(job)
    for name in (node.name for node in job.nodes):
        timing = timings.get(name) or Timing()
        speed = verdicts.comparison(result, "performance", name)
        memory = verdicts.comparison(result, "memory", name)
        row.append(verdicts.is_accurate(job, result, name) if name in judged else None)
        row += [
            None if seconds is None else seconds * 1e6 for seconds in (timing.device, timing.wall)
        ]
        row += [speed.device_ratio, speed.ratio] if speed else [None, None]
        row += [peaks.get(name), memory.ratio if memory else None]
    return [*row, result.status, result.name, result.reproduce, "; ".join(notes(result))]


def _accuracy_details(result: CaseResult) -> str | None:
    details = [
        {
            "node": comparison.reference,
            "filename": f"{output.name}.pt",
            "result": output.passed,
            "error_info": output.message,
            "standard": standard_label(comparison),
            "metrics": output.metrics,
            "worst": output.worst
            and [output.worst.index, output.worst.actual, output.worst.expected],
        }
        for comparison in result.comparisons
        for output in comparison.outputs
    ]
    return json.dumps(details, ensure_ascii=False) if details else None


def _summary_row(counts: SummaryCounts) -> list[Cell]:
    total = counts.states.total()
    row: list[Cell] = [counts.node, total, counts.states["SUCCESS"], counts.failed_to_run]
    if counts.is_accurate is None:
        row += [None, counts.matched_errors, None, None]
    else:
        passed = counts.accuracy[True]
        row += [passed, counts.matched_errors, 100 * passed / total, verdict(counts.is_accurate)]
    measurable = total - counts.states["SKIPPED"] - counts.matched_errors
    for ratios in (counts.device, counts.wall, counts.memory):
        row += _ratio_cells(ratios, measurable)
    return row


def _ratio_cells(ratios: Ratios, cases: int) -> list[Cell]:
    """A case with no figure has not passed."""
    if not ratios.count:
        return [None] * 3
    return [
        100 * ratios.passed / cases,
        ratios.total / ratios.count,
        verdict(ratios.passed == cases),
    ]

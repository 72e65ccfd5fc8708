"""A verdict as text for people, or as a line of JSON."""

import json
from collections.abc import Callable
from textwrap import indent
from typing import TYPE_CHECKING, Any, TextIO

from plait._util.text import counted, printable
from plait.cli.scores import score_fields, score_lines
from plait.cli.subjects import title
from plait.errors import PlanError
from plait.schedules.verdict import Verdict

if TYPE_CHECKING:
    from plait.synthesis import Score

    Scored = Score | PlanError | None  # the error says why the schedule does not fit the topology


def printer(as_json: bool, stream: TextIO) -> Callable[[str, Verdict, "Scored"], None]:
    word = json_verdict if as_json else text_verdict
    return lambda *result: print(word(*result), file=stream, flush=True)


def json_verdict(source: str, verdict: Verdict, score: "Scored" = None) -> str:
    schedule, plan = verdict.schedule, verdict.plan
    line: dict[str, Any] = {
        "source": source,
        "label": schedule.label,
        "tasks": schedule.steps,
        "verdict": verdict.outcome,
        "findings": [finding._asdict() for finding in verdict.findings],
        "warnings": schedule.warnings,
        "notes": schedule.notes,
    }
    if verdict.limit:
        line["limit"] = verdict.limit
    if plan is not None:
        collective = plan.collective
        line |= {"collective": collective.name, "ranks": collective.ranks, "root": collective.root}
    if verdict.ok:
        line["same_bits"] = all(report.same_bits for _, report in verdict.proofs)
        line["synchronises"] = all(report.synchronises for _, report in verdict.proofs)
    if isinstance(score, PlanError):
        line["misfit"] = str(score)
    elif score:
        line |= score_fields(score)
    return json.dumps(line)


def text_verdict(source: str, verdict: Verdict, score: "Scored" = None) -> str:
    schedule, plan, findings = verdict.schedule, verdict.plan, verdict.findings
    outcome = f"fail, {counted(len(findings), 'finding')}" if findings else verdict.outcome
    if verdict.ok and plan is not None:
        name = plan.collective.name
        facts = [name, counted(plan.ranks, "rank"), counted(schedule.steps, "task")]
        if name == "all_reduce":
            same = all(report.same_bits for _, report in verdict.proofs)
            facts.append(
                "the same bits on all ranks" if same else "rounding may differ between ranks"
            )
        outcome = f"ok ({', '.join(facts)})"
    details = [
        *map(str, findings),
        *(f"warning: {warning}" for warning in schedule.warnings),
        *(f"note: {note}" for note in schedule.notes),
    ]
    if isinstance(score, PlanError):
        details.append(f"does not fit: {score}")
    elif score:
        details += score_lines(score)
    lines = [f"{title(source, verdict)}: {outcome}"]
    return printable("\n".join(lines + [indent(detail, "  ") for detail in details]))

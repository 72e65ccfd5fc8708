"""A verdict as text for people, or as a line of JSON."""

import json
from collections.abc import Callable
from textwrap import indent
from typing import Any, TextIO

from plait._util.text import counted, printable
from plait.cli.subjects import title
from plait.schedules.verdict import Verdict


def printer(as_json: bool, stream: TextIO) -> Callable[[str, Verdict], None]:
    word = json_verdict if as_json else text_verdict
    return lambda source, verdict: print(word(source, verdict), file=stream, flush=True)


def json_verdict(source: str, verdict: Verdict) -> str:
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
    return json.dumps(line)


def text_verdict(source: str, verdict: Verdict) -> str:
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
    lines = [f"{title(source, verdict)}: {outcome}"]
    return printable("\n".join(lines + [indent(detail, "  ") for detail in details]))

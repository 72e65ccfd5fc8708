"""`plait check`: prove schedules in files, or a built-in algorithm."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plait.cli import subjects
from plait.errors import ArgumentError

if TYPE_CHECKING:
    from plait.schedules.verdict import Verdict


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"


def check(
    files: subjects.Files = None,
    collective: subjects.Collective = None,
    root: subjects.Root = None,
    block_bytes: subjects.BlockBytes = None,
    algorithm: subjects.Algorithm = None,
    ranks: subjects.Ranks = None,
    hosts: subjects.Hosts = None,
    nodes: subjects.Nodes = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per plan.")] = False,
    form: Annotated[
        Form | None,
        typer.Option("--print", case_sensitive=False, help="Print the plan; verdict to stderr."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(help="Save the plan: JSON if the name ends in .json, else text.")
    ] = None,
) -> None:
    """Prove schedules correct, or show their faults."""
    from plait.plan import Plan, save_plan, to_json, to_text

    if (form or save) and files and len(files) > 1:
        raise ArgumentError(f"--print and --save take one plan, not {len(files)}")
    if form and as_json:
        raise ArgumentError("--print and --json both write to standard output; use --save")
    plans: list[Plan] = []

    def report(source: str, verdict: "Verdict") -> None:
        line = (json_verdict if as_json else text_verdict)(source, verdict)
        typer.echo(line.encode(errors="backslashreplace").decode(), err=form is not None)
        if (form or save) and verdict.plan is not None:
            plans.append(verdict.plan)

    chosen = subjects.Subjects(files, collective, root, block_bytes, algorithm, ranks, hosts, nodes)
    status = chosen.judge(report)
    if len(plans) > 1:
        raise ArgumentError(f"--print and --save take one plan, not {len(plans)}")
    if plans and form:
        typer.echo((to_json if form == Form.JSON else to_text)(plans[0]), nl=False)
    if plans and save:
        save_plan(plans[0], save)
    raise typer.Exit(status)


def json_verdict(source: str, verdict: "Verdict") -> str:
    import json

    schedule, plan = verdict.schedule, verdict.plan
    line: dict[str, Any] = {
        "source": source,
        "label": schedule.label,
        "tasks": schedule.steps,
        "verdict": "ok" if verdict.ok else "fail",
        "findings": [finding._asdict() for finding in verdict.findings],
        "warnings": schedule.warnings,
        "notes": schedule.notes,
    }
    if plan is not None:
        collective = plan.collective
        line |= {"collective": collective.name, "ranks": collective.ranks, "root": collective.root}
    if verdict.ok:
        line["same_bits"] = all(report.same_bits for _, report in verdict.proofs)
        line["synchronises"] = all(report.synchronises for _, report in verdict.proofs)
    return json.dumps(line)


def text_verdict(source: str, verdict: "Verdict") -> str:
    from textwrap import indent

    from plait.check.report import counted

    schedule, plan, findings = verdict.schedule, verdict.plan, verdict.findings
    outcome = f"fail, {counted(len(findings), 'finding')}"
    if verdict.ok and plan is not None:
        name = plan.collective.name
        facts = [name, counted(plan.ranks, "rank"), counted(schedule.steps, "task")]
        if name == "all_reduce":
            same = all(report.same_bits for _, report in verdict.proofs)
            facts.append(
                "the same bits on all ranks" if same else "rounding may differ between ranks"
            )
        outcome = f"ok ({', '.join(facts)})"
    remarks = [
        *map(str, findings),
        *(f"warning: {warning}" for warning in schedule.warnings),
        *(f"note: {note}" for note in schedule.notes),
    ]
    lines = [f"{subjects.title(source, verdict)}: {outcome}"]
    return _printable("\n".join(lines + [indent(remark, "  ") for remark in remarks]))


def _printable(text: str) -> str:
    """A file's own words must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

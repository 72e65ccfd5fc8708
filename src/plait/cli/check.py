"""`plait check`: prove schedules in files, or a built-in algorithm."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._util.files import require_writable
from plait.cli import subject_options as options
from plait.cli import subjects
from plait.cli.synth import TopologyOption
from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from collections.abc import Callable

    from plait.plan import Plan
    from plait.schedules.verdict import Verdict
    from plait.synthesis import Score


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"


def check(
    files: options.Files = None,
    collective: options.Collective = None,
    root: options.Root = None,
    block_bytes: options.BlockBytes = None,
    algorithm: options.Algorithm = None,
    ranks: options.Ranks = None,
    hosts: options.Hosts = None,
    nodes: options.Nodes = None,
    topology: TopologyOption = None,
    limit_factor: options.LimitFactor = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per plan.")] = False,
    form: Annotated[
        Form | None,
        typer.Option("--print", case_sensitive=False, help="Print the plan; verdict to stderr."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(help="Save it: MSCCL XML for .xml, JSON for .json, else text.")
    ] = None,
) -> None:
    """Prove schedules correct, or show their faults."""
    from plait.cli.verdicts import printer
    from plait.plan import save_plan, to_json, to_text
    from plait.plan.limits import limits_times

    if (form or save) and files and len(files) > 1:
        raise ArgumentError(f"--print and --save take one plan, not {len(files)}")
    if form and as_json:
        raise ArgumentError("--print and --json both write to standard output; use --save")
    if save:
        require_writable("--save", save, sources=filter(None, [*(files or ()), topology]))
    scorer = _scorer(topology)
    misfits = []
    verdicts: list[Verdict] = []
    print_verdict = printer(as_json, sys.stderr if form else sys.stdout)

    def report(source: str, verdict: "Verdict") -> None:
        score = scorer(verdict.plan) if scorer and verdict.ok and verdict.plan is not None else None
        misfits.append(isinstance(score, PlanError))
        print_verdict(source, verdict, score)
        if (form or save) and verdict.plan is not None and not verdict.limit:
            verdicts.append(verdict)

    chosen = subjects.Subjects(
        files, collective, root, block_bytes, algorithm, ranks, hosts, nodes, limit_factor
    )
    status = chosen.judge(report)
    if len(verdicts) > 1:
        raise ArgumentError(f"--print and --save take one plan, not {len(verdicts)}")
    if verdicts:
        plan = verdicts[0].plan_with_faults()
        if form:
            typer.echo((to_json if form == Form.JSON else to_text)(plan), nl=False)
        if save:
            with limits_times(limit_factor):
                for broken in save_plan(plan, save):
                    typer.echo(f"plait: warning: {save}: {broken}", err=True)
    elif save:
        typer.echo(f"plait: {save} is not written, as there is no plan", err=True)
    raise typer.Exit(max(status, subjects.FAULTY * any(misfits)))


def _scorer(topology: str | None) -> "Callable[[Plan], Score | PlanError] | None":
    """A schedule that does not fit the topology is a result, and the next file is still checked."""
    if topology is None:
        return None
    from plait.synthesis import load_topology, score

    loaded = load_topology(topology)

    def scored(plan: "Plan") -> "Score | PlanError":
        try:
            return score(plan, loaded)
        except PlanError as misfit:
            return misfit

    return scored

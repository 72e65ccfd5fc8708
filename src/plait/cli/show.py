"""`plait show`: draw schedules, with their findings, on one HTML page."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._util.files import require_writable, write_atomically
from plait.cli import subject_options as options
from plait.cli import subjects
from plait.cli.synth import TopologyOption
from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from plait.schedules.verdict import Verdict
    from plait.synthesis import Topology
    from plait.view.schedule import Drawing


def show(
    files: options.Files = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="PAGE.html", help="Where to write the page.")
    ] = Path("plait.html"),
    collective: options.Collective = None,
    root: options.Root = None,
    block_bytes: options.BlockBytes = None,
    algorithm: options.Algorithm = None,
    ranks: options.Ranks = None,
    hosts: options.Hosts = None,
    nodes: options.Nodes = None,
    topology: TopologyOption = None,
    limit_factor: options.LimitFactor = 1,
) -> None:
    """Draw schedules and their faults on a self-contained HTML page."""
    from plait._util.text import counted
    from plait.view.schedule import render

    require_writable("--output", output, sources=filter(None, [*(files or ()), topology]))
    network = None
    if topology is not None:
        from plait.synthesis import load_topology

        network = load_topology(topology)
    drawings: list[Drawing] = []
    chosen = subjects.Subjects(
        files, collective, root, block_bytes, algorithm, ranks, hosts, nodes, limit_factor
    )
    status = chosen.judge(lambda source, verdict: drawings.extend(_drawings(source, verdict)))
    if network is not None:
        drawings = [_scored(drawing, network) for drawing in drawings]
    if drawings:
        write_atomically(output, render(drawings).encode(errors="backslashreplace"))
        findings = counted(sum(len(drawing.findings) for drawing in drawings), "finding")
        typer.echo(f"{output}: {counted(len(drawings), 'plan')}, {findings}")
    raise typer.Exit(status)


def _scored(drawing: "Drawing", topology: "Topology") -> "Drawing":
    from plait.synthesis import score

    if drawing.plan is None or drawing.findings or drawing.is_unknown:
        note = "the load on the links is shown only for a schedule without findings"
        return drawing._replace(notes=(*drawing.notes, note))
    try:
        return drawing._replace(score=score(drawing.plan, topology))
    except PlanError as error:
        raise ArgumentError(f"{drawing.title}: {error}") from None


def _drawings(source: str, verdict: "Verdict") -> list["Drawing"]:
    """One for each case, as a finding's tasks are rows of its own case's plan."""
    from plait.view.schedule import Drawing

    schedule, title = verdict.schedule, subjects.title(source, verdict)
    details, is_unknown = (schedule.warnings, schedule.notes), verdict.outcome == "unknown"
    if len(verdict.proofs) <= 1:
        return [Drawing(title, verdict.plan, verdict.findings, *details, is_unknown=is_unknown)]
    drawings, shared = [], schedule.findings
    for case, report in verdict.proofs:
        findings = (*shared, *report.findings)
        drawings.append(
            Drawing(
                f"{title}, {case.condition}", case.plan, findings, *details, is_unknown=is_unknown
            )
        )
        shared = tuple(finding._replace(tasks=()) for finding in shared)
    return drawings

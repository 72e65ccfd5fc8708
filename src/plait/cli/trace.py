"""`plait trace`: merge the ranks' traces, and tell who kept whom waiting."""

from pathlib import Path
from typing import Annotated

import typer

from plait._util.files import require_writable
from plait._util.text import printable
from plait.cli import WRONG_USAGE


def trace(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The folder that PLAIT_TRACE named.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="Where to write the timeline.")
    ] = Path("plait-trace.json"),
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one of the folder's jobs.")
    ] = None,
) -> None:
    """Merge a trace into a Perfetto file, and tell who kept whom waiting."""
    from plait._trace.file import SUFFIX
    from plait._trace.jobs import read_jobs
    from plait._trace.perfetto import write_perfetto
    from plait._trace.summary import summarize
    from plait._trace.waits import find_waits

    require_writable("--output", output, sources=folder.glob(f"*{SUFFIX}"))
    jobs, damage = read_jobs(folder, job)
    for line in damage:
        typer.echo(printable(f"plait: {line}"), err=True)
    waits = [{group.name: find_waits(group) for group in each.groups} for each in jobs]
    for each, job_waits in zip(jobs, waits, strict=True):
        typer.echo(printable("\n".join(summarize(each, job_waits))) + "\n")
    if jobs:
        write_perfetto(output, jobs, waits)
        typer.echo(printable(f"Wrote {output}, which https://ui.perfetto.dev opens."))
    if damage:
        raise typer.Exit(WRONG_USAGE)

"""`plait graph run`: run a graph over a folder of images."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from plait._util.progress_bars import Reading, progress_bar
from plait._util.text import counted, printable
from plait.cli.graph.common import (
    GraphArgument,
    MaxBytes,
    NoRewrite,
    Ranks,
    Threads,
    no_fit_as_failure,
)
from plait.cli.options import size_if_given
from plait.cli.signals import stopped_by_signals


class Policy(StrEnum):
    RAISE = "raise"
    SKIP = "skip"


def run(
    graph: GraphArgument,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Its image files are taken, at any depth.")
    ],
    ranks: Ranks = 1,
    on_error: Annotated[
        Policy,
        typer.Option(
            case_sensitive=False,
            help="For a bad file: stop, or leave it out and exit with status 1.",
        ),
    ] = Policy.RAISE,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FOLDER", help="Save the outputs and a manifest."),
    ] = None,
    threads: Threads = 1,
    max_bytes: MaxBytes = None,
    no_rewrite: NoRewrite = False,
    seed: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Make the draws of random operators repeatable."),
    ] = None,
) -> None:
    """Run a graph over a folder of images, which the ranks share among them."""
    from plait.graph.folder import MANIFEST, prepared
    from plait.graph.graph_plan import CompileOptions
    from plait.graph.loading import GraphFile

    source = GraphFile.named(graph)
    options = CompileOptions(
        size_if_given("--max-bytes", max_bytes), threads, on_error.value, not no_rewrite, seed
    )
    skipped = 0
    with stopped_by_signals(), prepared(source, folder, ranks, options, output) as work:
        bar = progress_bar(lambda: Reading("", work.finished(), work.run_spec.images))
        with no_fit_as_failure(), bar:
            seconds = work.run()
        for name, reason in work.skipped():
            typer.echo(printable(f"skipped {folder / name}: {reason}"), err=True)
            skipped += 1
    done = work.run_spec.images - skipped
    typer.echo(
        f"{counted(done, 'image')} in {seconds:.2f} s on {counted(ranks, 'rank')}: "
        f"{done / seconds:.1f} images per second"
        + (f"; {skipped} skipped" if skipped else "")
        + (f"; {counted(work.ignored, 'other file')} ignored" if work.ignored else "")
    )
    if output is not None:
        typer.echo(f"The outputs are listed in {output / MANIFEST}")
    raise typer.Exit(1 if skipped else 0)

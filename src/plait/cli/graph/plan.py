"""`plait graph plan`: show a graph's arena."""

from pathlib import Path
from typing import Annotated

import typer

from plait._util.files import require_writable, write_atomically
from plait.cli.graph.common import (
    GraphArgument,
    MaxBytes,
    NoRewrite,
    Ranks,
    Threads,
    no_fit_as_failure,
)
from plait.cli.options import size_if_given
from plait.errors import ArgumentError


def plan(
    graph: GraphArgument,
    ranks: Ranks = 1,
    rank: Annotated[int, typer.Option(min=0, help="The rank whose plan is shown.")] = 0,
    threads: Threads = 1,
    max_bytes: MaxBytes = None,
    no_rewrite: NoRewrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="PAGE.html", help="Also draw the arena on a page."),
    ] = None,
) -> None:
    """Print each tensor's size, offset, lifetime and lane, and draw the arena."""
    import json
    import shutil

    from plait.graph import World, graph_plan, picture
    from plait.graph.loading import GraphFile

    source, cap = GraphFile.named(graph), size_if_given("--max-bytes", max_bytes)
    if rank >= ranks:
        raise ArgumentError(f"--rank is {rank}; allowed: less than --ranks, which is {ranks}")
    if output is not None:
        require_writable("--output", output, sources=[source.path])
    loaded = source.load(World(rank, ranks))
    with no_fit_as_failure(), source.explaining():
        planned = loaded.plan(rank, ranks, threads=threads, max_bytes=cap, rewrite=not no_rewrite)
    if output is not None:
        write_atomically(output, picture.as_page(planned, str(source)).encode())
    if as_json:
        typer.echo(json.dumps(graph_plan.as_data(planned)))
    else:
        width = min(shutil.get_terminal_size().columns, 120)
        typer.echo(f"{planned}\n\n{picture.as_characters(planned, width)}")

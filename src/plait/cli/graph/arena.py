"""`plait graph arena`: plan the buffers of a MiniMalloc CSV file."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._util.files import require_writable, write_atomically
from plait._util.sizes import parse_size
from plait._util.text import counted
from plait.cli.options import size_if_given
from plait.cli.progress import progress_bar
from plait.errors import ArgumentError, PlanError

if TYPE_CHECKING:
    from plait.graph.arena import Placement


def arena(
    file: Annotated[
        str,
        typer.Argument(help="A CSV file with columns id,lower,upper,size; - is standard input."),
    ],
    capacity: Annotated[
        str | None,
        typer.Option(metavar="BYTES", help="Fit into this, such as 1048576 or 1M; else minimise."),
    ] = None,
    alignment: Annotated[
        str, typer.Option(metavar="BYTES", help="Make every offset a multiple of this.")
    ] = "1",
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="STEPS",
            help="Search this long. Default: 5e9 (about 15 s) with a capacity, else 6e7.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here instead.")
    ] = None,
) -> None:
    """Give offsets to buffers with lifetimes, and print the CSV with an offset column."""
    from plait.graph.arena import place, require_valid
    from plait.graph.arena.planner import MAX_BUDGET
    from plait.graph.arena.table import MAX_BYTES, read_table

    limit = 0 if capacity == "0" else size_if_given("--capacity", capacity)
    multiple = parse_size("--alignment", alignment)
    if budget is not None and not 0 <= budget <= MAX_BUDGET:
        raise ArgumentError(f"--budget is {budget:g}; allowed: 0 to 4e18 steps")
    if output:
        require_writable("--output", output, [file])
    source = "standard input" if file == "-" else file
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
        table = read_table(stream.read(MAX_BYTES + 1), source)
    if table.totals:
        totals = counted(len(table.totals), "row")
        typer.echo(f"{source}: left out {totals} of totals, from line {table.totals[0]}", err=True)

    with progress_bar(source, "Placing") if sys.stderr.isatty() else nullcontext() as progress:
        steps = None if budget is None else int(budget)
        placement = place(table.buffers, limit, multiple, steps, progress)
    require_valid(table.buffers, placement.offsets, placement.top, multiple)
    if limit is not None and placement.top > limit:
        raise PlanError(
            f"{source}: {_miss(placement, limit)}; the best top found is {placement.top}"
        )
    text = table.with_offsets(placement.offsets).encode()
    if output:
        write_atomically(output, text)
    else:
        typer.echo(text, nl=False)
    is_minimal = placement.proved or placement.top == placement.lower_bound
    typer.echo(
        f"{counted(len(table.buffers), 'buffer')} in {counted(placement.top, 'byte')}"
        f"{' (the minimum)' * is_minimal}; "
        f"lower bound {placement.lower_bound}; {counted(placement.steps, 'step')}",
        err=True,
    )


def _miss(placement: "Placement", capacity: int) -> str:
    if placement.lower_bound > capacity:
        return f"proved not to fit {capacity} bytes: {placement.lower_bound} are alive at once"
    if placement.proved:
        return f"proved not to fit {capacity} bytes: the search ruled out every placement"
    return (
        f"the budget ran out after {placement.steps} steps with no fit in {capacity} bytes; "
        "one may exist, so try a larger --budget"
    )

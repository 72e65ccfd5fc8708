"""`plait graph`, with a file for each of its commands."""

import typer

from plait.cli.graph import arena, bench, plan, run

app = typer.Typer(no_args_is_help=True, help="Plan and run graphs of image operators.")
app.command()(plan.plan)
app.command()(run.run)
app.command()(arena.arena)
app.command()(bench.bench)

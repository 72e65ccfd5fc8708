"""The subcommands of `plait`. Each imports what it needs only when it runs."""

from typing import Annotated

import typer

import plait
from plait.cli import (
    aclnn,
    atk,
    bench,
    cases,
    ccu,
    check,
    graph,
    run,
    show,
    synth,
    test,
    trace,
    tune,
    worker,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(context_settings=run.CONTEXT_SETTINGS)(run.run)
app.command()(bench.bench)
app.command()(tune.tune)
app.command()(trace.trace)
app.command()(check.check)
app.command()(show.show)
app.command()(synth.synth)
app.command()(test.test)
app.command()(cases.cases)
app.command(context_settings=atk.CONTEXT_SETTINGS, add_help_option=False)(atk.atk)
app.command()(worker.worker)
app.add_typer(graph.app, name="graph")
app.add_typer(ccu.app, name="ccu")
app.add_typer(aclnn.app, name="aclnn")


def show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"plait {plait.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Collective communication for CPU processes, with every schedule proved before it runs."""

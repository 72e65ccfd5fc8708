"""The `plait` command. Each subcommand imports what it needs only when it runs."""

import sys
from typing import Annotated, NoReturn

import typer

import plait
from plait.cli import bench, check, run, show, tune
from plait.errors import ArgumentError, PlaitError

FAILED = 1
WRONG_USAGE = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(context_settings=run.CONTEXT_SETTINGS)(run.run)
app.command()(bench.bench)
app.command()(tune.tune)
app.command()(check.check)
app.command()(show.show)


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


def fail(message: object, status: int) -> NoReturn:
    typer.echo(f"plait: {message}", err=True)
    sys.exit(status)


def main() -> None:
    try:
        app(prog_name="plait")
    except PlaitError as error:
        fail(error, WRONG_USAGE if isinstance(error, ArgumentError) else FAILED)
    except OSError as error:
        if error.filename is None:
            fail(error.strerror or error, FAILED)
        fail(f"{error.filename}: {error.strerror}", WRONG_USAGE)

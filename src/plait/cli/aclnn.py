"""`plait aclnn`: build two-phase C operators for a CPU."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from plait._util.files import require_writable

app = typer.Typer(no_args_is_help=True, help="Build two-phase C operators for `plait test`.")


@app.command()
def flags(
    cflags: Annotated[bool, typer.Option("--cflags", help="Only those for compiling.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="Only those for linking.")] = False,
) -> None:
    """Print the compiler flags for Plait's header and host library."""
    from plait.testkit.aclnn import toolchain

    words = toolchain.compile_flags() if cflags or not libs else []
    words += toolchain.link_flags() if libs or not cflags else []
    typer.echo(shlex.join(words))


@app.command()
def build(
    sources: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="C or C++.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The shared library.")],
    flag: Annotated[
        list[str] | None, typer.Option(help="One more for the compiler, as in --flag=-DFAST.")
    ] = None,
) -> None:
    """Compile an operator into a shared library, with $CC or $CXX."""
    from plait.testkit.aclnn import toolchain

    require_writable("--output", output, sources)
    toolchain.build(sources, output.resolve(), flag or ())

"""`plait cases`: expand a design into a case file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from plait._util.extras import require_extra
from plait.cli.options import size_if_given


def cases(
    design: Annotated[Path, typer.Argument(metavar="DESIGN", help="A design, as ATK's YAML.")],
    plugin: Annotated[
        list[str] | None,
        typer.Option("--plugin", "-p", help="A Python file with a generator, or a folder of them."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="By default result/NAME/json/all_NAME.json."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="One seed, one file.")] = 1234,
    dtype_numbers: Annotated[
        int | None, typer.Option(min=0, help="Cases per dtype, in place of the design's.")
    ] = None,
    extra_numbers: Annotated[
        str | None, typer.Option(metavar="N|all", help="Boundary cases, in place of the design's.")
    ] = None,
    dtype: Annotated[
        list[str] | None, typer.Option(help="Only these dtypes, such as fp16,bf16.")
    ] = None,
    max_input: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Of one case; by default 512MiB.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for a plugin to make one case.")] = 60,
) -> None:
    """Expand a design into test cases, and print the path of their file."""
    require_extra("testkit", "yaml", "pydantic")
    from plait.testkit.design import expand

    made = expand(
        design,
        output,
        plugins=plugin or (),
        seed=seed,
        dtype_numbers=dtype_numbers,
        extra_numbers=extra_numbers,
        dtypes=dtype or (),
        max_case_bytes=size_if_given("--max-input", max_input),
        timeout=timeout,
    )
    for note in made.notes:
        print(f"plait: {note}", file=sys.stderr)
    print(f"cases: {made.count} ({made.boundary_count} boundary)", file=sys.stderr)
    print(made.path)

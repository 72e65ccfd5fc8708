"""`plait graph bench`: the usual preprocessing, against Pillow with NumPy."""

import time
from pathlib import Path
from typing import Annotated

import typer

from plait.cli.extras import require_extra
from plait.errors import ArgumentError, PlaitError

MAX_ERROR_LEVELS = 1


def bench(
    file: Annotated[
        Path | None, typer.Argument(help="A JPEG file. By default a generated one of 500x375.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=2, help="Each times 10 images on each side.")] = 50,
    cpu_time: Annotated[
        bool, typer.Option("--cpu-time", help="Count the thread's CPU time, for a busy machine.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Time decode, resize 256, centre crop 224 and normalize against Pillow with NumPy."""
    require_extra("image", "PIL", "simplejpeg")
    import json

    from plait.graph import InputError, benchmark

    try:
        if file is None:
            jpeg = benchmark.generated_jpeg()
        else:
            with file.open("rb") as stream:
                jpeg = stream.read(benchmark.MAX_FILE_BYTES + 1)
        found = benchmark.compare(jpeg, rounds, time.thread_time if cpu_time else time.perf_counter)
    except (OSError, InputError) as error:
        raise ArgumentError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    if as_json:
        typer.echo(json.dumps(found._asdict()))
    else:
        clock = "CPU time" if cpu_time else "elapsed time"
        typer.echo(
            f"{file or 'A generated 500x375 JPEG'}, {len(jpeg)} bytes; {clock} on one thread"
        )
        sides = {"Plait": found.plait_seconds, "Pillow with NumPy": found.pillow_seconds}
        for name, seconds in sides.items():
            typer.echo(f"{name:<18}{seconds * 1e3:9.3f} ms {1 / seconds:8.1f} images/s")
        low, high = found.ratio_quartiles
        typer.echo(
            f"Ratio: {found.ratio:.2f} (quartiles of {rounds} rounds: {low:.2f}, {high:.2f})"
        )
        typer.echo(f"Largest difference in a pixel: {found.error_levels:.2f} of 255")
    if not round(found.error_levels, 2) <= MAX_ERROR_LEVELS:
        raise PlaitError(f"the pixels differ from Pillow's by more than {MAX_ERROR_LEVELS} of 255")

"""`plait graph bench`: the usual preprocessing, against Pillow with NumPy."""

import time
from pathlib import Path
from typing import Annotated

import typer

from plait._util.extras import require_extra
from plait.errors import ArgumentError, PlaitError

MAX_ERROR_LEVELS = 1


def bench(
    file: Annotated[
        Path | None, typer.Argument(help="A JPEG file. By default a generated one of 500x375.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=2, help="Each times 10 images on each side.")] = 48,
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
        timings = {name: timing._asdict() for name, timing in found.timings.items()}
        typer.echo(json.dumps({"timings": timings, "error_levels": found.error_levels}))
    else:
        source, clock = file or "A generated 500x375 JPEG", "CPU" if cpu_time else "elapsed"
        typer.echo(f"{source}, {len(jpeg)} bytes; {clock} time, medians of {rounds} rounds")
        typer.echo(f"{'':24}{'ms/image':>10}{'images/s':>10}{'ratio':>7}  quartiles")
        for name, (seconds, ratio, (low, high)) in found.timings.items():
            speed = f"{seconds * 1e3:10.3f}{1 / seconds:10.1f}"
            typer.echo(f"{name:<24}{speed}{ratio:7.2f}  {low:.2f} to {high:.2f}")
        typer.echo(f"Largest difference in a pixel: {found.error_levels:.2f} of 255")
    if not round(found.error_levels, 2) <= MAX_ERROR_LEVELS:
        raise PlaitError(f"the pixels differ from Pillow's by more than {MAX_ERROR_LEVELS} of 255")

"""`plait graph`: plan a graph's arena, and run a graph over a folder of images."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from plait.cli.graph_arena import arena
from plait.cli.graph_bench import bench
from plait.errors import ArgumentError, PlaitError
from plait.files import require_writable, write_atomically
from plait.runtime.environment import MAX_RANKS
from plait.sizes import parse_size

if TYPE_CHECKING:
    from plait.graph.folder import FolderRun

app = typer.Typer(no_args_is_help=True, help="Plan and run graphs of image operators.")

GraphArgument = Annotated[
    str,
    typer.Argument(
        metavar="GRAPH", help="FILE.py or FILE.py:NAME: a Graph, or a function that returns one."
    ),
]
Ranks = Annotated[int, typer.Option("-n", "--ranks", min=1, max=MAX_RANKS, help="How many ranks.")]
Threads = Annotated[int, typer.Option(min=1, help="With several, the lanes run side by side.")]
MaxBytes = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Refuse a larger arena, as in 64M.")
]
NoRewrite = Annotated[bool, typer.Option("--no-rewrite", help="Fuse no operators.")]


class Policy(StrEnum):
    RAISE = "raise"
    SKIP = "skip"


@app.command()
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

    from plait.graph import World, description, picture
    from plait.graph.loading import GraphFile

    source, cap = GraphFile.named(graph), _cap(max_bytes)
    if rank >= ranks:
        raise ArgumentError(f"--rank is {rank}; allowed: less than --ranks, which is {ranks}")
    if output is not None:
        require_writable("--output", output, sources=[source.path])
    loaded = source.load(World(rank, ranks))
    with _no_fit_as_failure(), source.explaining():
        planned = loaded.plan(rank, ranks, threads=threads, max_bytes=cap, rewrite=not no_rewrite)
    if output is not None:
        write_atomically(output, picture.as_page(planned, str(source)).encode())
    if as_json:
        typer.echo(json.dumps(description.as_data(planned)))
    else:
        width = min(shutil.get_terminal_size().columns, 120)
        typer.echo(f"{planned}\n\n{picture.as_characters(planned, width)}")


@app.command()
def run(
    graph: GraphArgument,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Its JPEG files are taken, at any depth.")
    ],
    ranks: Ranks = 1,
    on_error: Annotated[
        Policy, typer.Option(help="For a bad file: stop, or leave it out and exit with status 1.")
    ] = Policy.RAISE,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FOLDER", help="Save the outputs and a manifest."),
    ] = None,
    threads: Threads = 1,
    max_bytes: MaxBytes = None,
    no_rewrite: NoRewrite = False,
) -> None:
    """Run a graph over a folder of images, which the ranks share among them."""
    from plait.check.report import counted
    from plait.graph.folder import MANIFEST, prepared
    from plait.graph.loading import GraphFile
    from plait.graph.planning import Options

    source = GraphFile.named(graph)
    options = Options(_cap(max_bytes), threads, on_error.value, not no_rewrite)
    skipped = 0
    with _stopped_by_signals(), prepared(source, folder, ranks, options, output) as work:
        with _no_fit_as_failure(), _progress_bar(work):
            seconds = work.run()
        for name, reason in work.skipped():
            typer.echo(f"skipped {folder / name}: {reason}", err=True)
            skipped += 1
    done = work.job.images - skipped
    typer.echo(
        f"{counted(done, 'image')} in {seconds:.2f} s on {counted(ranks, 'rank')}: "
        f"{done / seconds:.1f} images per second"
        + (f"; {skipped} skipped" if skipped else "")
        + (f"; {counted(work.ignored, 'other file')} ignored" if work.ignored else "")
    )
    if output is not None:
        typer.echo(f"The outputs are listed in {output / MANIFEST}")
    raise typer.Exit(1 if skipped else 0)


app.command()(arena)
app.command()(bench)


def _cap(max_bytes: str | None) -> int | None:
    return None if max_bytes is None else parse_size("--max-bytes", max_bytes)


@contextmanager
def _no_fit_as_failure() -> Iterator[None]:
    """Its exit status is 1, not that of wrong usage."""
    from plait.graph.errors import CapError

    try:
        yield
    except CapError as error:
        raise PlaitError(error) from None


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """An exception ends the ranks and removes unfinished files; a second signal must not cut in."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    received: list[signal.Signals] = []

    def stop(number: int, frame: object) -> NoReturn:
        for each in heeded:
            signal.signal(each, signal.SIG_IGN)
        received.append(signal.Signals(number))
        raise KeyboardInterrupt

    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"plait: stopped by {received[0].name}", err=True)
        raise typer.Exit(128 + received[0]) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _progress_bar(work: "FolderRun") -> Iterator[None]:
    from rich import progress
    from rich.console import Console

    class Polling(progress.Progress):
        def get_renderables(self) -> Any:
            for task in self.task_ids:
                self.update(task, completed=work.finished())
            return super().get_renderables()

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    bar = Polling(*columns, console=console, transient=sys.stderr.isatty(), redirect_stdout=False)
    with bar:
        bar.add_task("", total=work.job.images)
        yield

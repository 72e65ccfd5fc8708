"""`plait tune`: measure the algorithms, and store the fastest for each size."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from plait._runtime.bootstrap.environment import MAX_RANKS
from plait.cli.options import SimulatedHosts
from plait.cli.run import run_to_end
from plait.errors import ArgumentError

SIZES = "64,1K,4K,16K,64K,256K,1M,8M"


def tune(
    collectives: Annotated[
        list[str] | None, typer.Argument(metavar="[COLLECTIVE]...", help="By default, all.")
    ] = None,
    ranks: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--ranks",
            min=2,
            max=MAX_RANKS,
            help="How many ranks to start. Leave it out under a launcher of your own.",
        ),
    ] = None,
    hosts: SimulatedHosts = None,
    sizes: Annotated[str, typer.Option(help="Of the largest array, in bytes.")] = SIZES,
    rounds: Annotated[int, typer.Option(min=1, help="Samples of each; the median counts.")] = 3,
    table: Annotated[
        Path | None,
        typer.Option(help="The file to update. By default PLAIT_TUNING, or the user's own."),
    ] = None,
) -> None:
    """Measure the algorithms, and store the fastest for each size."""
    from plait._runtime.planning.tuning import table_path
    from plait._runtime.planning.tuning_table import load_table

    names, path = checked_collectives(collectives), table or Path(table_path())
    byte_sizes = checked_sizes(sizes)
    if ranks is None:
        if hosts is not None:
            raise ArgumentError("--simulate-hosts needs -n, the number of ranks")
        tune_as_rank(names, byte_sizes, rounds, path)
        return
    load_table(path)
    start_ranks([*names, f"--sizes={sizes}", f"--rounds={rounds}", f"--table={path}"], ranks, hosts)


def checked_collectives(typed: list[str] | None) -> list[str]:
    from plait._bench.tune import TUNED

    names = [name.strip().lower().replace("-", "_") for name in typed or TUNED]
    for name in names:
        if name not in TUNED:
            raise ArgumentError(f"COLLECTIVE is {name!r}; allowed: {', '.join(TUNED)}")
    return list(dict.fromkeys(names))


def checked_sizes(text: str) -> list[int]:
    from plait._util.hardware import memory_bytes
    from plait._util.sizes import parse_size

    sizes = [parse_size("--sizes", size) for size in text.split(",")]
    if max(sizes) > memory_bytes():
        raise ArgumentError(
            f"--sizes has {max(sizes)}; allowed: at most this machine's memory, {memory_bytes()}"
        )
    return sizes


def start_ranks(arguments: list[str], ranks: int, hosts: int | None) -> None:
    from plait._launch.launcher import ProcessSpec, rank_environments

    command = [sys.executable, "-m", "plait", "tune", *arguments]
    run_to_end(
        [ProcessSpec(command, environment) for environment in rank_environments(ranks, hosts)]
    )


def tune_as_rank(collectives: list[str], sizes: list[int], rounds: int, path: Path) -> None:
    import plait
    from plait._bench.tune import best_choices, measure
    from plait._runtime.planning.tuning_table import load_table, store_choices

    # Strict determinism would refuse most candidates, and the log would slow them.
    with plait.init(deterministic="true", log="off") as comm:
        if comm.size == 1:
            raise ArgumentError("give -n, or start plait tune on 2 or more ranks with a launcher")
        if comm.rank == 0:
            load_table(path)
        measurements = []
        for collective in collectives:
            for measurement in measure(comm, collective, sizes, rounds):
                measurements.append(measurement)
                ranking = sorted(measurement.seconds.items(), key=lambda item: item[1])
                times = ", ".join(f"{name} {seconds * 1e6:.1f}" for name, seconds in ranking)
                if comm.rank == 0:
                    typer.echo(f"{collective:<14} {measurement.block_bytes:>9} B  us: {times}")
        if comm.rank == 0:
            store_choices(path, comm._endpoint.planner.topology, best_choices(measurements))
            typer.echo(f"Stored the choices for {comm.size} ranks in {path}")

"""`plait run`: start a script's ranks on this machine."""

import os
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plait._runtime.bootstrap.environment import MAX_RANKS
from plait.cli.options import SimulatedHosts
from plait.cli.signals import exit_by, forward_signals
from plait.errors import ArgumentError, PlaitError

if TYPE_CHECKING:
    from signal import Signals

    from plait._launch.launcher import Exit, ProcessSpec
    from plait._launch.root_cause import RootCause

# Everything after SCRIPT belongs to the script, even what looks like an option of ours.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
HOOK = "plait_replace.pth"
PYTHON = re.compile(r"python(3(\.\d+t?)?)?")


class Replaced(StrEnum):
    """A library for which Plait can stand in."""

    GLOO = "gloo"
    MPI4PY = "mpi4py"


def run(
    script: Annotated[
        str,
        typer.Argument(
            metavar="SCRIPT", help="A Python script, with -m a module, or the word python."
        ),
    ],
    ranks: Annotated[
        int,
        typer.Option(
            "-n", "-np", "--np", "--ranks", min=1, max=MAX_RANKS, help="How many ranks to start."
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="Passed on to the script.")
    ] = None,
    module: Annotated[
        bool, typer.Option("-m", "--module", help="Run SCRIPT as a module, like python -m.")
    ] = False,
    bind: Annotated[
        bool, typer.Option("--bind", help="Pin each rank to its share of the cores.")
    ] = False,
    hosts: SimulatedHosts = None,
    replace: Annotated[
        list[Replaced] | None,
        typer.Option(
            case_sensitive=False, help="Serve a program that asks for this library. Repeatable."
        ),
    ] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Let the other ranks run on when one fails.")
    ] = False,
    respawn: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="Replace up to N ranks that fail by processes that join. Implies --keep-going.",
        ),
    ] = 0,
) -> None:
    """Start the ranks of a job on this machine."""
    from plait._launch.launcher import ProcessSpec, rank_environments

    if not module and PYTHON.fullmatch(Path(script).name) and not is_package(script):
        command = python_command(script, arguments or [])
    else:
        (require_module if module else require_script)(script)
        command = [sys.executable, "-m" if module else "--", script, *(arguments or [])]
    switch = replacing(replace) if replace else {}
    processes = [
        ProcessSpec(command, environment | switch, stdin=rank == 0)
        for rank, environment in enumerate(rank_environments(ranks, hosts))
    ]
    processes = bind_to_cores(processes) if bind else processes
    if keep_going or respawn:
        run_on(processes, respawn)
    else:
        run_to_end(processes)


def replacing(libraries: list[Replaced]) -> dict[str, str]:
    """The variables that make the ranks use Plait in their place."""
    import site

    folders = [*site.getsitepackages(), site.getusersitepackages()]
    if Replaced.MPI4PY in libraries and not any(Path(each, HOOK).exists() for each in folders):
        raise ArgumentError(
            f"no site-packages folder has {HOOK}, so mpi4py cannot be replaced; "
            "allowed with --replace mpi4py: a Plait that pip has installed without --target"
        )
    if Replaced.GLOO in libraries and os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        raise ArgumentError(
            "TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading Plait, so Gloo cannot be "
            "replaced; allowed with --replace gloo: 1, or unset"
        )
    return {"PLAIT_REPLACE": ",".join(libraries)}


def python_command(python: str, arguments: list[str]) -> list[str]:
    """For mpirun's way of writing it. A plain `python` is this one, which surely has Plait."""
    import shutil

    is_own = python in ("python", "python3", "python{}.{}".format(*sys.version_info))
    if not (program := sys.executable if is_own else shutil.which(python)):
        raise ArgumentError(f"the Python is {python!r}; allowed: one that exists and can be run")
    match arguments:
        case []:
            raise ArgumentError(
                f"nothing follows {python!r}; allowed: a script, or -m and a module"
            )
        case ["-m", name, *_] if is_own:
            require_module(name)
        case [script, *_] if not script.startswith("-"):
            require_script(script)
    return [program, *arguments]


def is_package(path: str) -> bool:
    return Path(path, "__main__.py").exists()


def run_to_end(processes: list["ProcessSpec"]) -> None:
    """If any fails, the error names the one that failed first."""
    from plait._launch.launcher import LocalJob
    from plait._launch.root_cause import RootCause

    root_cause = RootCause()
    with LocalJob(processes, listener=root_cause.listen) as launch:
        received = forward_signals(launch)
        exits = launch.wait()
    conclude(received, root_cause, exits)


def run_on(processes: list["ProcessSpec"], replacements: int) -> None:
    from plait._launch.keep_going import KeepGoing
    from plait._launch.launcher import LocalJob
    from plait._launch.root_cause import RootCause

    root_cause = RootCause()
    judge = KeepGoing(len(processes), root_cause)
    processes = judge.prepare(processes)
    with LocalJob(processes, listener=judge.listen, replacements=replacements) as judge.job:
        received = forward_signals(judge.job)
        exits = judge.job.wait(judge.failed)
    conclude(received, root_cause, judge.unforgiven() if root_cause.abort_status is None else exits)


def conclude(received: list["Signals"], root_cause: "RootCause", exits: list["Exit"]) -> None:
    if received:
        exit_by(received[0])
    explanation = root_cause.explain(exits)
    # After an uncaught exception the status is 1, and the explanation tells what was raised.
    if root_cause.abort_status not in (None, 1):
        sys.exit(root_cause.abort_status)
    if explanation:
        raise PlaitError(explanation)


def bind_to_cores(processes: list["ProcessSpec"]) -> list["ProcessSpec"]:
    from plait._launch.affinity import share_cores, thread_counts

    shares = share_cores(len(processes))
    bound = []
    for process, cores, threads in zip(processes, shares, thread_counts(shares), strict=True):
        count = process.environment.get("OMP_NUM_THREADS") or str(threads)
        environment = process.environment | {"OMP_NUM_THREADS": count}
        bound.append(process._replace(environment=environment, cores=cores))
    return bound


def require_script(script: str) -> None:
    path = Path(script)
    if not os.access(path / "__main__.py" if path.is_dir() else path, os.R_OK):
        raise ArgumentError(
            f"SCRIPT is {script!r}; allowed: a Python file that exists and can be read, "
            "or a module's name after -m"
        )


def require_module(name: str) -> None:
    """Only the top package is looked up: finding what lies below would run its code here."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    package = name.partition(".")[0]
    local = PathFinder.find_spec(package, [str(Path.cwd())])
    if not (package and (local or (package != "__main__" and find_spec(package)))):
        raise ArgumentError(f"the module is {name!r}; allowed: one that Python can import")

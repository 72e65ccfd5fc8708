"""The parent's side of `plait.spawn`: send the call, start the ranks, read their reports."""

import os
import pickle
import reprlib
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any, BinaryIO

import cloudpickle

from plait._launch.launcher import Exit, LocalJob, ProcessSpec, make_room_for, rank_environments
from plait._launch.spawn import rank
from plait._launch.spawn.report import Failure, read_failure, read_result
from plait._system import memfd_create
from plait._util.processes import command_for
from plait.errors import ArgumentError, PeerLostError, PlaitError

DEPTH_VARIABLE = "PLAIT_SPAWN_DEPTH"
MAX_DEPTH = 2

_registry_lock = threading.Lock()  # cloudpickle's list of modules to send by value is global.


class RemoteTraceback(Exception):
    """The cause of a rank's exception, which shows where that was raised."""


class _NotingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that notes the classes and functions which it sends by value."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.definitions: list[object] = []

    def reducer_override(self, obj: object) -> object:
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented:
            self.definitions.append(obj)
        return reduced


def run_ranks(function: Callable[..., Any], ranks: int, args: tuple[object, ...]) -> list[Any]:
    depth = int(os.environ.get(DEPTH_VARIABLE, "0"))
    if rank.loading_call or depth >= MAX_DEPTH:
        raise PlaitError(
            "ranks of plait.spawn are calling plait.spawn again, which would never end; if a "
            'module calls it on import, put the call under `if __name__ == "__main__":`'
        )
    make_room_for(ranks, more_for_each=1)  # A report.
    with ExitStack() as files:
        call = files.enter_context(os.fdopen(memfd_create("plait-call"), "wb"))
        write_call(call, function, args)
        reports, processes = [], []
        for environment in rank_environments(ranks):
            reports.append(memfd_create("plait-report"))
            files.callback(os.close, reports[-1])
            descriptors = call.fileno(), reports[-1]
            command = command_for(rank.main, *map(str, descriptors))
            environment[DEPTH_VARIABLE] = str(depth + 1)
            processes.append(ProcessSpec(command, environment, descriptors=descriptors))

        def failed(end: Exit) -> bool:
            return end.code != 0 or read_failure(reports[end.rank]) != (True, None)

        with LocalJob(processes) as launch:
            exits = launch.wait(failed)
        if failures := list(filter(failed, exits)):
            raise root_cause(failures, reports)
        return [read_result(report) for report in reports]


def write_call(file: BinaryIO, function: Callable[..., Any], args: tuple[object, ...]) -> None:
    pickle.dump(sys.argv, file)
    with _registry_lock, ExitStack() as registered:
        module = sys.modules.get(getattr(function, "__module__", ""))
        by_value = cloudpickle.list_registry_pickle_by_value()
        if module and module.__name__ not in by_value and not ranks_can_import(module):
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickler = _NotingPickler(file)
            pickler.dump((function, args))
            pickler.dump(list(pickler.definitions))
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            raise ArgumentError(
                f"function is {function!r} and args is {reprlib.repr(args)}; allowed: what "
                f"cloudpickle can send, with the variables that the function uses ({error})"
            ) from error
    file.flush()


def ranks_can_import(module: ModuleType) -> bool:
    """Not if it was loaded by path, nor if it is being imported: it would call spawn again."""
    if getattr(module.__spec__, "_initializing", False):
        return False
    package = module.__name__.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def root_cause(failures: Sequence[Exit], reports: Sequence[int]) -> BaseException:
    """The earliest failure that does not follow from another."""
    recorded = {end.rank: read_failure(reports[end.rank])[1] for end in failures}

    def order(end: Exit) -> tuple[int, float]:
        if failure := recorded[end.rank]:
            return int(failure.lost_peer), failure.time
        return 2 * end.stopped, end.time

    first = min(failures, key=order)
    if failure := recorded[first.rank]:
        return remote_exception(first.rank, failure)
    returned, _ = read_failure(reports[first.rank])
    when = "after" if returned else "before"
    return PeerLostError(
        f"rank {first.rank} {first.describe()} {when} its function returned", ranks=[first.rank]
    )


def remote_exception(rank: int, failure: Failure) -> BaseException:
    error: BaseException = PlaitError(f"rank {rank} raised {failure.summary}")
    if failure.pickled is not None:
        with suppress(Exception):  # Its class may come from a module that only the rank has.
            error = pickle.loads(failure.pickled)
    error.add_note(f"Raised in rank {rank} of plait.spawn.")
    error.__cause__ = RemoteTraceback(f"in rank {rank}\n{failure.traceback.rstrip()}")
    return error

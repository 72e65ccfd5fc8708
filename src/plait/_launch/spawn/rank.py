"""What a rank of `plait.spawn` runs: load the call, make it, and leave a report for the parent."""

import os
import pickle
import sys
from contextlib import suppress
from typing import Any, NoReturn

from plait._launch.spawn.report import describe_failure, write_report
from plait._runtime.bootstrap import inheritance
from plait._runtime.operands import objects
from plait._runtime.startup import init
from plait.errors import PlaitError

loading_call = False  # True while the function's modules are imported, when spawn must not run.


def main() -> None:
    call_descriptor, report_descriptor = map(int, sys.argv[1:3])
    os.set_inheritable(report_descriptor, False)
    pid = os.getpid()
    inheritance.claim()  # Loading the call imports modules, which may start processes.
    comm = None
    try:
        function, args = load_call(call_descriptor)
        comm = init()
        result = function(comm, *args)
        if os.getpid() != pid:  # A forked child returned too, and must not report.
            leave(0)
        write_result(report_descriptor, result)
        comm.close()
    except BaseException as error:
        if os.getpid() != pid:
            raise
        try:
            # Recorded before the peers hear of it, so that its time is earlier than theirs.
            write_report(report_descriptor, describe_failure(error))
            if comm is not None:
                comm.abort()
        finally:
            leave(1)


def leave(status: int) -> NoReturn:
    """Exit without waiting for threads, which may be waiting for the code that failed."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def load_call(descriptor: int) -> Any:
    global loading_call
    # Opened anew, since all ranks share the position of the descriptor itself.
    with open(f"/proc/self/fd/{descriptor}", "rb") as file:  # noqa: PTH123
        os.close(descriptor)
        sys.argv = pickle.load(file)
        loading_call = True
        unpickler = pickle.Unpickler(file)
        call = unpickler.load()
        objects.adopt(unpickler.load())
        loading_call = False
    return call


def write_result(descriptor: int, result: object) -> None:
    try:
        write_report(descriptor, None, result)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise PlaitError(
            f"the function returned a {type(result).__name__} that cannot be pickled: {error}"
        ) from error

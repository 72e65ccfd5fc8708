"""Ending the whole job, under any launcher.

The aborting rank fails all its communicators, with a notice that has the exit status. Each other
rank exits with that status: at once if it is in a call, and else when its `plait-abort` thread has
seen the notice.
"""

import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from typing import NoReturn

from plait._mpi.errors import abort_code, abort_notice
from plait._runtime.communicator import Communicator
from plait.errors import PeerLostError

# A rank that fails for the same reason gets this long to print its own error.
GRACE_SECONDS = 0.3

communicators: "weakref.WeakSet[Communicator]" = weakref.WeakSet()


def exit_now(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(code)


def notify_peers(rank: int, code: int, cause: str) -> int:
    """Returns the exit status, which is 0 only if the code is."""
    status = code % 256 or int(code != 0)
    notice = abort_notice(rank, status, cause)
    with suppress(Exception):
        sys.stderr.flush()
    with suppress(OSError):
        os.write(2, f"plait: {notice}\n".encode())
    for each in list(communicators):
        each._endpoint.watchdog.fail(PeerLostError(notice, ranks=[each.rank]))
        each._engine.has_raised = True
    return status


def follow(error: BaseException) -> None:
    """Exit, if the error is a peer's abort."""
    if (code := abort_code(error)) is not None:
        exit_now(code)


def watch(world: Communicator) -> None:
    endpoint = world._endpoint

    def run() -> None:
        endpoint.engine.await_alarm()
        error = endpoint.failure()
        if error and abort_code(error) is not None and error.ranks != (endpoint.rank,):
            time.sleep(GRACE_SECONDS)
            follow(error)

    threading.Thread(target=run, name="plait-abort", daemon=True).start()

"""A fork server that is a copy of the calling process, so that workers have all that it has.

Closures, loaded libraries and registered operators then need neither a name nor a pickle.
"""

import contextvars
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plait.errors import PlaitError
from plait.testkit import child_process
from plait.testkit.engines.fork_server import ForkServer, serve_on


class InheritingServer(ForkServer):
    def __init__(self, prepare: Callable[[], object]) -> None:
        """`prepare` runs in the copy, before it forks any worker."""
        self._prepare = prepare
        super().__init__()

    def _launch(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        pids: list[int] = []

        def fork_here() -> None:
            with suppress(OSError):
                pids.append(child_process.fork(lambda: self._become_server(theirs)))

        # OpenMP keeps a pool for each thread that has used it. The child of such a thread would
        # wait for ever for a pool that it does not have, so a new thread forks.
        thread = threading.Thread(target=contextvars.copy_context().run, args=[fork_here])
        with theirs, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            thread.start()
            thread.join()
        if not pids:
            raise PlaitError("this process could not be forked; it may be out of memory")
        self._pid = pids[0]

    def _end(self) -> None:
        # It is not killed, so that it reaps its workers: a container's first process may not.
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        self._control.close()

    def _become_server(self, control: socket.socket) -> None:
        self._control.close()
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if number == signal.SIGCHLD or callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        # pytest and notebooks put their own streams here. Dropping those would flush them again.
        self._inherited_streams = sys.stdin, sys.stdout, sys.stderr
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115
        sys.stdout, sys.stderr = (
            os.fdopen(number, "w", 1, errors="backslashreplace", closefd=False) for number in (1, 2)
        )
        warnings.resetwarnings()  # A caller's `-W error` must not make an overflow an exception.
        self._prepare()
        serve_on(control, str(self.folder))

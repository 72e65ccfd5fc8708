"""The supervision of a forked process, for workers and for the ranks that workers fork."""

import os
import select
import signal
import socket
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from weakref import WeakSet

from plait._util.exit_notice import exit_notice
from plait._util.processes import how_it_ended

DYING_SECONDS = 30  # A process that is stuck in a device's driver may never end.

# A child closes its copies of these, or no child would see its parent go.
_parent_ends: WeakSet[Connection] = WeakSet()


def fork(main: Callable[[], object]) -> int:
    """Runs `main` in a child of this process, which ends with it. Returns the child's id."""
    if pid := os.fork():
        return pid
    try:
        for connection in _parent_ends:
            connection.close()
        main()
    except (EOFError, ConnectionError):
        os._exit(0)  # The parent has gone.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def reap(pid: int) -> int:
    """Kills a child of this process. Returns its exit status, or minus its signal."""
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


class ChildProcess:
    """A forked process, with a connection to it and a way to notice its end.

    `start` gets the descriptor of the child's end of the connection, and returns the child's id.
    `reap` is like this module's, but may return None if it cannot tell how the child ended.
    """

    def __init__(
        self, start: Callable[[int], int], reap: Callable[[int], int | None] = reap
    ) -> None:
        ours, theirs = socket.socketpair()
        self._connection, self._reap = Connection(ours.detach()), reap
        self._ending: str | None = None
        _parent_ends.add(self._connection)
        with theirs:
            self.pid = start(theirs.fileno())
        # The end of the connection would not do, since a child of the child may hold it open.
        self._exit_notice = exit_notice(self.pid)

    @property
    def descriptors(self) -> tuple[int, int]:
        return self._connection.fileno(), self._exit_notice

    def is_idle(self) -> bool:
        """Whether it lives, and has sent nothing."""
        return not wait([self], 0)

    def send(self, message: bytes | memoryview) -> None:
        """If the child has died, the next `receive` tells."""
        with suppress(OSError):
            self._connection.send_bytes(message)

    def receive(self) -> bytes | None:
        """After `wait` has returned it: its next message, or None if it has died."""
        with suppress(EOFError, OSError):
            if _readable([self._connection.fileno()], 0):
                return self._connection.recv_bytes()
        return None

    def kill(self) -> None:
        """Does not wait for its end."""
        if self._ending is None:
            os.kill(self.pid, signal.SIGKILL)

    def stop(self) -> str:
        """Kills it if it still lives, and says in words how it ended."""
        if self._ending is None:
            code = self._reap(self.pid)
            self._ending = "died" if code is None else how_it_ended(code, guess_why=True)
            # A kill takes time, and a parent that has itself ended cannot wait for it.
            _readable([self._exit_notice], DYING_SECONDS)
            self._connection.close()
            os.close(self._exit_notice)
        return self._ending


def wait(children: Iterable[ChildProcess], seconds: float | None) -> list[ChildProcess]:
    """The children that have sent a message or have ended; none if the time runs out first."""
    owners = {descriptor: child for child in children for descriptor in child.descriptors}
    return list(dict.fromkeys(owners[descriptor] for descriptor in _readable(owners, seconds)))


def _readable(descriptors: Iterable[int], seconds: float | None) -> list[int]:
    events = select.poll()
    for descriptor in descriptors:
        events.register(descriptor, select.POLLIN)
    return [each for each, _ in events.poll(None if seconds is None else 1000 * seconds)]

"""A process that loads PyTorch once and forks the workers, so that a new one costs milliseconds.

It runs no operator, and so has no threads and no device to be spoiled by a fork.
"""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from plait._util.processes import REPEATABLE, command_for
from plait.errors import PlaitError
from plait.testkit import child_process

NUMBER = struct.Struct("i")
FORK = 0  # Any other request is a worker to reap.


class ForkServer:
    """A handle on the fork server. `folder` is for tensors, and goes when this process does."""

    def __init__(self) -> None:
        self.folder = Path(mkdtemp(prefix="plait-test-"))
        self._lock = threading.Lock()
        self._is_closed = False
        self._launch()

    def fork(self, connection: int, output: int) -> int:
        """A new worker, which leads a process group. Its id stays its own until it is reaped."""
        with self._lock:
            for _ in range(2):
                if (pid := self._ask(FORK, [connection, output])) is not None:
                    return pid
                if self._is_closed:
                    break
                self._end()
                self._launch()
        raise PlaitError("the process that starts the workers has ended")

    def reap(self, pid: int) -> int | None:
        """Its exit code, or minus its signal. What it started is killed with it."""
        kill_group(pid)
        with self._lock:
            return self._ask(pid, [])

    def close(self) -> None:
        self._is_closed = True
        self._end()
        rmtree(self.folder, ignore_errors=True)

    def _launch(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                command_for(serve, str(theirs.fileno()), str(self.folder)),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Workers take turns on the cores, so a pool's threads must not spin between calls.
                env={"OMP_WAIT_POLICY": "passive", **os.environ, **REPEATABLE},
                start_new_session=True,
            )

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()

    def _ask(self, request: int, descriptors: list[int]) -> int | None:
        with suppress(OSError, struct.error):
            socket.send_fds(self._control, [NUMBER.pack(request)], descriptors)
            return int(NUMBER.unpack(self._control.recv(NUMBER.size))[0])
        return None


def serve() -> None:
    descriptor, folder = sys.argv[1:3]
    del sys.argv[1:]  # A plugin may read them.
    serve_on(socket.socket(fileno=int(descriptor)), folder)


def serve_on(control: socket.socket, folder: str) -> None:
    import gc

    from plait.testkit.worker import main

    gc.freeze()  # A collection in a worker would touch, and so copy, all of PyTorch's objects.
    workers: set[int] = set()

    def become_worker() -> None:
        control.close()
        main.main(*descriptors)

    with suppress(ConnectionError):
        while (received := socket.recv_fds(control, NUMBER.size, 2))[0]:
            [request], descriptors = NUMBER.unpack(received[0]), received[1]
            if request == FORK:
                answer = child_process.fork(become_worker)
                os.setpgid(answer, answer)
                workers.add(answer)
                for descriptor in descriptors:
                    os.close(descriptor)
            elif request in workers:
                workers.remove(request)
                answer = child_process.reap(request)
            else:
                answer = -signal.SIGKILL  # It is from before this process was launched again.
            control.send(NUMBER.pack(answer))
    for worker in workers:
        kill_group(worker)
    for worker in workers:
        child_process.reap(worker)
    rmtree(folder, ignore_errors=True)
    os._exit(0)


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)

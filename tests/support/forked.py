"""Ranks that start in milliseconds, for tests that are not about how ranks start.

Each is a new process, forked from a server that has done the imports. The ranks of a job come from
different servers, so they differ in their addresses and hash seeds, as those of users do.
"""

import atexit
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from plait._launch.launcher import Exit

SERVER = "import sys; sys.path[:] = sys.argv[2:]; import fork_server; fork_server.main()"
GRACE_SECONDS = 5

_idle_servers = []


def start_server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-u", "-c", SERVER, str(theirs.fileno()), *sys.path],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # It outlives a Ctrl-C, to end its child.
        )
    atexit.register(server.wait)
    atexit.register(ours.shutdown, socket.SHUT_RDWR)
    return ours


class Forked:
    """Like a Popen of `python -c PROGRAM ARGUMENTS` in a session of its own.

    `descriptors` maps the numbers that the process has open to the descriptors that they copy.
    """

    def __init__(self, command, environment, descriptors):
        program = command.index("-c") + 1
        assert command[0] == sys.executable, command
        self._server = _idle_servers.pop() if _idle_servers else start_server()
        descriptors = {1: 1, 2: 2} | descriptors
        message = pickle.dumps((command[program:], environment, Path.cwd(), list(descriptors)))
        socket.send_fds(self._server, [message], list(descriptors.values()))
        self._pid = self.returncode = None

    @property
    def pid(self):
        """Not awaited at the start, so that new servers do their imports side by side."""
        if self._pid is None:
            self._pid = int(self._server.recv(32))
        return self._pid

    def fileno(self):
        """Readable once the process has ended."""
        assert self.pid
        return self._server.fileno()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        if self.returncode is None:
            self.returncode = int(os.read(self.fileno(), 32))
            _idle_servers.append(self._server)
        return self.returncode

    def end(self):
        """End the process and its children."""
        if self.returncode is None:
            with suppress(ProcessLookupError):
                self.kill()  # It may not have its own group yet.
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class ForkedJob:
    """Stands in for `plait._launch.launcher.LocalJob`."""

    def __init__(self, processes):
        self._ranks = [
            Forked(each.command, each.environment, {fd: fd for fd in each.descriptors})
            for each in processes
        ]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for rank in self._ranks:
            rank.end()

    def wait(self, failed=lambda end: end.code != 0):
        running, exits = list(self._ranks), []
        while running:
            patience = GRACE_SECONDS if any(map(failed, exits)) else None
            ended = select.select(running, [], [], patience)[0]
            for rank in ended or running[:]:
                rank.wait() if ended else rank.end()
                running.remove(rank)
                number = self._ranks.index(rank)
                exits.append(Exit(number, rank.returncode, time.monotonic(), not ended))
        return exits

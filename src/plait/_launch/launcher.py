"""Starts a job's processes on this machine, for `plait run`, `plait.spawn` and `plait bench`."""

import marshal
import os
import select
import socket
import subprocess
import sys
from array import array
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from plait._launch.affinity import divide
from plait._launch.output import OutputMerger, standard_mergers
from plait._runtime.bootstrap.environment import MACHINE_SIZE_VARIABLE
from plait._runtime.notices import JOIN_VARIABLE, KEEP_GOING_VARIABLE
from plait._system import Lifeline, memfd_create
from plait._util.arguments import integer
from plait._util.descriptors import make_room
from plait._util.processes import how_it_ended
from plait.errors import PlaitError

SUPERVISOR = Path(__file__).with_name("supervisor.py")
GRACE = 0  # As in the supervisor, which is a script and not imported.
READ_BYTES = 1 << 20
FLUSH_MILLISECONDS = 50
SPARE_DESCRIPTORS = 10


class ProcessSpec(NamedTuple):
    command: Sequence[str]
    environment: dict[str, str]
    stdin: bool = False
    descriptors: Sequence[int] = ()  # Inherited under the same numbers.
    cores: Sequence[int] = ()  # The logical CPUs that it is bound to, if any.


class Exit(NamedTuple):
    rank: int
    code: int  # Minus the signal's number, if one ended the process.
    time: float  # By time.monotonic(), which all processes of a machine share.
    stopped: bool  # The launcher had told it to stop, so its end says nothing about the cause.
    is_replaced: bool = False

    def describe(self) -> str:
        return how_it_ended(self.code)


def check_hosts(hosts: int | None, ranks: int) -> None:
    if hosts is not None:
        integer("--simulate-hosts", hosts, 1, ranks, ", the number of ranks")


def make_room_for(ranks: int, more_for_each: int = 0) -> None:
    """A launcher holds two pipes for each rank. Refuses before any rank has started."""
    make_room((2 + more_for_each) * ranks + SPARE_DESCRIPTORS, f"starting {ranks} ranks")


def rank_environments(ranks: int, hosts: int | None = None) -> list[dict[str, str]]:
    """This process's environment, plus what each rank of a new job needs to find the others.

    With `hosts`, the ranks pretend to be on that many hosts.
    """
    check_hosts(hosts, ranks)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Under an outer launcher, these would describe its job and not the new one.
    outer = ("TORCHELASTIC_", MACHINE_SIZE_VARIABLE, JOIN_VARIABLE, KEEP_GOING_VARIABLE)
    common = {
        "PYTHONUNBUFFERED": "1",  # Ranks write to pipes, where Python would hold output back.
        **{name: value for name, value in os.environ.items() if not name.startswith(outer)},
        "WORLD_SIZE": str(ranks),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "PLAIT_JOB": os.urandom(16).hex(),
    }
    environments = []
    for host, members in enumerate(divide(range(ranks), hosts or 1)):
        here = {"LOCAL_WORLD_SIZE": str(len(members))}
        if hosts is not None:
            here |= {"PLAIT_HOST": f"host{host}", MACHINE_SIZE_VARIABLE: str(ranks)}
        for local_rank, rank in enumerate(members):
            environments.append(common | here | {"RANK": str(rank), "LOCAL_RANK": str(local_rank)})
    return environments


class LocalJob:
    """A job's running processes. When the `with` block ends, they and their descendants are gone.

    They run under a supervisor (see supervisor.py), in a session of their own, so a signal from the
    terminal reaches them only through `send_signal`, and therefore once.

    Output goes to this process's stdout and stderr, unless `echo` is false. `listener` also gets
    it, as (rank, 1 or 2, data). Up to `replacements` processes that fail are started again.
    """

    def __init__(
        self,
        processes: Sequence[ProcessSpec],
        *,
        echo: bool = True,
        listener: Callable[[int, int, bytes], None] | None = None,
        replacements: int = 0,
    ) -> None:
        self._size = len(processes)
        self._listener = listener
        self._mergers: dict[int, OutputMerger] = (
            dict(enumerate(standard_mergers(), 1)) if echo else {}
        )
        self._pipes: dict[int, tuple[int, int]] = {}  # Descriptor to (rank, 1 or 2).
        make_room_for(self._size)
        with ExitStack() as self._resources:
            self._pipe_ends = self._resources.enter_context(ExitStack())  # They outlast the ranks.
            self._start_supervisor(processes, replacements)
            for rank in range(self._size):
                self._send_pipes(rank)
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def _start_supervisor(self, processes: Sequence[ProcessSpec], replacements: int) -> None:
        rows = [
            (list(command), environment, stdin, list(cores), list(descriptors))
            for command, environment, stdin, descriptors, cores in processes
        ]
        # A forked child would keep our socket open after our death, but not this.
        lifeline = Lifeline()
        self._resources.callback(lifeline.close)
        self._control, supervisors_control = socket.socketpair()
        self._resources.enter_context(self._control)
        with supervisors_control, os.fdopen(memfd_create("plait-job"), "wb") as description:
            description.write(marshal.dumps((rows, replacements)))
            description.flush()
            arguments = [supervisors_control.fileno(), lifeline.fileno(), description.fileno()]
            supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", SUPERVISOR, *map(str, arguments)],
                stdin=None if any(process.stdin for process in processes) else subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=arguments + [descriptor for row in rows for descriptor in row[-1]],
                start_new_session=True,
            )
        self._resources.callback(supervisor.wait)
        self._resources.callback(self._control.shutdown, socket.SHUT_RDWR)

    def _send_pipes(self, rank: int) -> None:
        """Rank by rank, so that this process never holds both ends of all of them."""
        with ExitStack() as lent:
            writers = []
            for stream in (1, 2):
                reader, writer = os.pipe()
                self._pipe_ends.callback(os.close, reader)
                lent.callback(os.close, writer)
                os.set_blocking(reader, False)
                self._pipes[reader] = rank, stream
                writers.append(writer)
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", writers)
            with suppress(ConnectionError):  # `wait` reports the supervisor's end.
                self._control.sendmsg([b"\0"], [rights], socket.MSG_NOSIGNAL)

    def send_signal(self, number: int) -> None:
        """Signal every process. After SIGINT, SIGHUP or SIGTERM, stronger signals follow."""
        with suppress(ConnectionError):  # They have all ended already.
            self._control.send(bytes([number]), socket.MSG_NOSIGNAL)

    def wait(self, failed: Callable[[Exit], bool] = lambda end: end.code != 0) -> list[Exit]:
        """Pass output on until all have ended, and return their exits in order of time.

        When one fails, the others get a moment to end by themselves, and are then stopped.
        """
        poll = select.poll()
        for descriptor in (*self._pipes, self._control.fileno()):
            poll.register(descriptor, select.POLLIN)
        exits: list[Exit] = []
        reports = b""
        watching, has_failed = True, False
        while watching:
            holding = any(merger.holding for merger in self._mergers.values())
            for descriptor, _ in poll.poll(FLUSH_MILLISECONDS if holding else None):
                if descriptor in self._pipes:
                    if not self._pass_on(descriptor):
                        poll.unregister(descriptor)
                    continue
                data = self._receive()
                watching = bool(data)
                *lines, reports = (reports + data).split(b"\n")
                for rank, code, time, *flags in map(bytes.split, lines):
                    stopped, is_replaced = (flag == b"1" for flag in flags)
                    exits.append(Exit(int(rank), int(code), float(time), stopped, is_replaced))
                    if failed(exits[-1]):
                        has_failed = True
                        self.send_signal(GRACE)
            for merger in self._mergers.values():
                merger.flush()
        for descriptor in self._pipes:
            while self._pass_on(descriptor):
                pass
        if sum(not end.is_replaced for end in exits) < self._size:
            raise PlaitError("the process that watches the ranks ended early, and they with it")
        if self._mergers and has_failed:
            self._mergers[2].end_line()  # A message is about to follow.
        return exits

    def pass_on_output(self) -> None:
        """Pass on what the ranks have written so far."""
        poll = select.poll()
        for descriptor in self._pipes:
            poll.register(descriptor, select.POLLIN)
        for descriptor, events in poll.poll(0):
            if events & select.POLLIN:
                self._pass_on(descriptor)

    def say(self, line: str) -> None:
        """Write a line of the launcher's own among the ranks' on stderr."""
        if self._mergers:
            self._mergers[2].feed(self._control.fileno(), f"{line}\n".encode())

    def _receive(self) -> bytes:
        try:
            return self._control.recv(READ_BYTES)
        except ConnectionResetError:  # The supervisor ended with a signal of ours still unread.
            return b""

    def _pass_on(self, pipe: int) -> bool:
        """Pass on what a pipe holds. False at its end."""
        rank, stream = self._pipes[pipe]
        try:
            data = os.read(pipe, READ_BYTES)
        except BlockingIOError:  # The job is over, but a stranger still holds the other end.
            data = b""
        if self._mergers:
            self._mergers[stream].feed(pipe, data)
        if self._listener and data:
            self._listener(rank, stream, data)
        return bool(data)

"""Backends that run in children of the worker. They share its process group, and end with it."""

import contextvars
import io
import os
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

import msgspec

from plait._util.exit_notice import exit_notice
from plait._util.processes import how_it_ended
from plait.errors import PlaitError
from plait.testkit import sources, tensor_file
from plait.testkit.backends import tasks
from plait.testkit.backends.interface import Backend, Execution, ExecutionRequest
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig
from plait.testkit.job import Job
from plait.testkit.results import OutputInfo, Run
from plait.testkit.values import Outputs

# When a rank dies, its peers may report a broken connection before its death is noticed.
GRACE_SECONDS = 0.25


class Child(NamedTuple):
    pid: int
    connection: Connection
    exit_notice: int


class ChildPool:
    """Each opens a backend, and then executes the requests that it is sent."""

    def __init__(self, job: Job, names: list[str], open_one: Callable[[int], Backend]) -> None:
        self._job, self._names, self._open_one = job, names, open_one
        self._children: list[Child] = []

    def start(self) -> None:
        self.stop()
        for index in range(len(self._names)):
            ours, theirs = (Connection(end.detach()) for end in socket.socketpair())
            with theirs:
                pid = self._fork(index, ours, theirs)
            self._children.append(Child(pid, ours, exit_notice(pid)))
        if (failure := first_failure(self._collect())) is not None:
            raise PlaitError(self.named(*failure).message)

    def stop(self) -> None:
        for child in self._children:
            os.kill(child.pid, signal.SIGKILL)
        for child in self._children:
            os.waitpid(child.pid, 0)
            child.connection.close()
            os.close(child.exit_notice)
        self._children = []

    def are_alive(self) -> bool:
        notices = [child.exit_notice for child in self._children]
        return bool(notices) and not _ready(notices, 0)

    def execute(self, requests: list[ExecutionRequest]) -> dict[int, Execution]:
        """By child. Once one has failed, those that are still at work are not waited for."""
        for child, request in zip(self._children, requests, strict=True):
            reference = msgspec.to_builtins(request.reference)
            message = [request.case.model_dump(), vars(request.inputs), request.is_benchmark]
            with suppress(OSError):
                _send(child.connection, [*message, reference])
        return self._collect(requests[0].inputs)

    def named(self, index: int, run: Run) -> Run:
        """With the child's name in the message, if it died or is one of several."""
        if run.outcome == "crash":
            run.message = f"{self._names[index]} {run.message}"
        elif len(self._names) > 1:
            run.message = f"{self._names[index]}: {run.message}"
        return run

    def _collect(self, inputs: InputDataset | None = None) -> dict[int, Execution]:
        done: dict[int, Execution] = {}
        votes: list[float] = []
        deadline = None
        while busy := {i: c for i, c in enumerate(self._children) if i not in done}:
            ends = [end for c in busy.values() for end in (c.connection.fileno(), c.exit_notice)]
            wait = None if deadline is None else max(0, deadline - time.monotonic())
            if not (ready := _ready(ends, wait)):
                break
            for index, child in busy.items():
                if not ready & {child.connection.fileno(), child.exit_notice}:
                    continue
                match _receive(child.connection) if child.connection.poll() else None:
                    case float(vote):
                        votes.append(vote)
                    case [run, outputs, final_inputs, found]:
                        sources.adopt(found)
                        done[index] = Execution(msgspec.convert(run, Run), outputs)
                        if index == 0 and inputs is not None:
                            vars(inputs).update(final_inputs)
                    case _:
                        run = Run(node="", outcome="crash", message=_death(child))
                        done[index] = Execution(run, {})
            if len(votes) == len(self._children):
                for child in self._children:
                    with suppress(OSError):
                        _send(child.connection, max(votes))
                votes.clear()
            if deadline is None and first_failure(done):
                deadline = time.monotonic() + GRACE_SECONDS
        failure = first_failure(done)
        if failure and (len(self._names) > 1 or failure[1].outcome == "crash"):
            self.stop()
        return done

    def _fork(self, index: int, ours: Connection, theirs: Connection) -> int:
        pids = []

        def fork() -> None:
            if pid := os.fork():
                pids.append(pid)
                return
            for connection in (ours, *(child.connection for child in self._children)):
                connection.close()
            self._live(index, theirs)

        # OpenMP keeps a pool for each thread that has used it, as a plugin may have while it
        # loaded. The child of such a thread would wait for ever for a pool that it does not have.
        # The context goes along, since PyTorch keeps its compiler's settings there.
        thread = threading.Thread(target=contextvars.copy_context().run, args=[fork])
        thread.start()
        thread.join()
        if not pids:
            raise PlaitError(f"{self._names[index]} could not be started")
        return pids[0]

    def _live(self, index: int, connection: Connection) -> NoReturn:
        def agree(value: float) -> float:
            _send(connection, float(value))
            return float(_receive(connection))

        try:
            if len(self._names) > 1:
                tasks.agree = agree
            try:
                backend = self._open_one(index)
            except Exception as error:
                self._reply(connection, tasks.failed(error), {}, {})
                connection.poll(None)  # To leave now would make the others fail as well.
            else:
                self._reply(connection, Run(node=""), {}, {})
                while self._serve(backend, connection):
                    pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _serve(self, backend: Backend, connection: Connection) -> bool:
        if (message := _receive(connection)) is None:
            return False
        case, inputs, is_benchmark, reference = message
        reference = msgspec.convert(reference, list[OutputInfo] | None)
        request = ExecutionRequest(
            CaseConfig(**case), InputDataset(**inputs), is_benchmark, reference
        )
        try:
            run, outputs = backend.execute(request)
            final = vars(request.inputs) if "input_final" in self._job.save else {}
            self._reply(connection, run, outputs, final)
        except BaseException as error:  # A plugin may even call sys.exit.
            self._reply(connection, tasks.failed(error), {}, {})
        return True

    def _reply(self, connection: Connection, run: Run, outputs: Outputs, final: object) -> None:
        found = sources.take(with_loaded=self._job.loads_code)
        _send(connection, [msgspec.to_builtins(run), outputs, final, found])


def first_failure(done: dict[int, Execution]) -> tuple[int, Run] | None:
    """A death comes first, since it makes others fail."""
    failures = [(index, each.run) for index, each in done.items() if each.run.outcome != "ok"]
    return min(failures, key=lambda each: (each[1].outcome != "crash", each[0]), default=None)


def _ready(descriptors: list[int], seconds: float | None) -> set[int]:
    events = select.poll()
    for descriptor in descriptors:
        events.register(descriptor, select.POLLIN)
    return {each for each, _ in events.poll(None if seconds is None else 1000 * seconds)}


def _send(connection: Connection, value: object) -> None:
    tensor_file.dump(value, buffer := io.BytesIO())
    connection.send_bytes(buffer.getbuffer())


def _receive(connection: Connection) -> Any:
    """None if the other end has gone."""
    try:
        return tensor_file.load(io.BytesIO(connection.recv_bytes()))
    except (EOFError, OSError):
        return None


def _death(child: Child) -> str:
    ending = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert ending is not None
    code = ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status
    return how_it_ended(code, guess_why=True)

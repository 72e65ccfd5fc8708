"""Backends that run in children of the worker. They share its process group, and end with it."""

import contextvars
import io
import threading
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import msgspec

from plait.errors import PlaitError
from plait.testkit import sources, tensor_file
from plait.testkit.backends import tasks
from plait.testkit.backends.interface import Backend, Execution, ExecutionRequest
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig
from plait.testkit.child_process import ChildProcess, fork, wait
from plait.testkit.job import Job
from plait.testkit.results import OutputInfo, Run
from plait.testkit.values import Outputs

# When a rank dies, its peers may report a broken connection before its death is noticed.
GRACE_SECONDS = 0.25


class ChildPool:
    """Child processes that each open a backend, and then execute the requests that they get."""

    def __init__(self, job: Job, names: list[str], open_one: Callable[[int], Backend]) -> None:
        self._job, self._names, self._open_one = job, names, open_one
        self._children: list[ChildProcess] = []

    def start(self) -> None:
        self.stop()
        for index in range(len(self._names)):
            self._children.append(ChildProcess(partial(self._fork, index)))
        if (failure := first_failure(self._collect())) is not None:
            raise PlaitError(self.named(*failure).message)

    def stop(self) -> None:
        for child in self._children:
            child.kill()  # All at first, so that none complains of a peer that has gone.
        for child in self._children:
            child.stop()
        self._children = []

    def are_alive(self) -> bool:
        return bool(self._children) and not wait(self._children, 0)

    def execute(self, requests: list[ExecutionRequest]) -> dict[int, Execution]:
        """By child. Once one has failed, those that are still at work are not waited for."""
        for child, request in zip(self._children, requests, strict=True):
            reference = msgspec.to_builtins(request.reference)
            message = [request.case.model_dump(), vars(request.inputs), request.is_benchmark]
            child.send(_encoded([*message, reference]))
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
        while busy := {child: i for i, child in enumerate(self._children) if i not in done}:
            seconds = None if deadline is None else max(0, deadline - time.monotonic())
            if not (ready := wait(busy, seconds)):
                break
            for child in ready:
                index, reply = busy[child], child.receive()
                match None if reply is None else _decoded(reply):
                    case float(vote):
                        votes.append(vote)
                    case [run, outputs, final_inputs, found]:
                        sources.adopt(found)
                        done[index] = Execution(msgspec.convert(run, Run), outputs)
                        if index == 0 and inputs is not None:
                            vars(inputs).update(final_inputs)
                    case _:
                        run = Run(node="", outcome="crash", message=child.stop())
                        done[index] = Execution(run, {})
            if len(votes) == len(self._children):
                for child in self._children:
                    child.send(_encoded(max(votes)))
                votes.clear()
            if deadline is None and first_failure(done):
                deadline = time.monotonic() + GRACE_SECONDS
        failure = first_failure(done)
        if failure and (len(self._names) > 1 or failure[1].outcome == "crash"):
            self.stop()
        return done

    def _fork(self, index: int, descriptor: int) -> int:
        pids = []

        def fork_here() -> None:
            pids.append(fork(lambda: self._live(index, Connection(descriptor))))

        # OpenMP keeps a pool for each thread that has used it, as a plugin may have while it
        # loaded. The child of such a thread would wait for ever for a pool that it does not have.
        # The context goes along, since PyTorch keeps its compiler's settings there.
        thread = threading.Thread(target=contextvars.copy_context().run, args=[fork_here])
        thread.start()
        thread.join()
        if not pids:
            raise PlaitError(f"{self._names[index]} could not be started")
        return pids[0]

    def _live(self, index: int, connection: Connection) -> None:
        def agree(value: float) -> float:
            connection.send_bytes(_encoded(float(value)))
            return float(_decoded(connection.recv_bytes()))

        if len(self._names) > 1:
            tasks.agree = agree
        try:
            backend = self._open_one(index)
        except Exception as error:
            self._reply(connection, tasks.failed(error), {}, {})
            connection.poll(None)  # To leave now would make the others fail as well.
            return
        self._reply(connection, Run(node=""), {}, {})
        while True:
            self._serve(backend, connection)

    def _serve(self, backend: Backend, connection: Connection) -> None:
        case, inputs, is_benchmark, reference = _decoded(connection.recv_bytes())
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

    def _reply(self, connection: Connection, run: Run, outputs: Outputs, final: object) -> None:
        found = sources.take(with_loaded=self._job.loads_code)
        connection.send_bytes(_encoded([msgspec.to_builtins(run), outputs, final, found]))


def first_failure(done: dict[int, Execution]) -> tuple[int, Run] | None:
    """A death comes first, since it makes others fail."""
    failures = [(index, each.run) for index, each in done.items() if each.run.outcome != "ok"]
    return min(failures, key=lambda each: (each[1].outcome != "crash", each[0]), default=None)


def _encoded(value: object) -> memoryview:
    tensor_file.dump(value, buffer := io.BytesIO())
    return buffer.getbuffer()


def _decoded(message: bytes) -> Any:
    return tensor_file.load(io.BytesIO(message))

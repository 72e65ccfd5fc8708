"""A worker process as its supervisor sees it: whatever happens to it, a step gets a report."""

import os
import select
import signal
import socket
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait

import msgspec

from plait._system import memfd_create
from plait._util.exit_notice import exit_notice
from plait._util.processes import how_it_ended
from plait.errors import ArgumentError, PlaitError
from plait.testkit import pipeline
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.job import LONGEST_TIMEOUT
from plait.testkit.pipeline import Assignment, PipelineStep, StepRequest, StepResult

START_SECONDS = 600  # Plugins may load much, and torch.compile builds its first kernel.
DYING_SECONDS = 30  # A process that is stuck in a device's driver may never end.
KEPT_OUTPUT_BYTES = 1 << 14

_step_results = msgspec.json.Decoder(StepResult)


class Supervisor:
    """Its process starts with the first step, and again after any step that may have harmed it."""

    def __init__(self, fork_server: ForkServer, assignment: Assignment) -> None:
        self._fork_server, self._assignment = fork_server, assignment
        self._pid: int | None = None
        self._is_closed = False

    def perform(self, request: StepRequest) -> StepResult:
        """Blocks. Only one thread may call it at a time."""
        if self._pid is not None and self._events.poll(0):
            self.stop()  # It was killed between two steps, which is no case's fault.
        loaded = []
        if self._pid is None:
            step_result = self._start()
            loaded = step_result.sources
            if request.step.action == "start":
                return step_result
            if step_result.run.outcome != "ok":
                cause = f"the worker did not start: {step_result.run.message}"
                return pipeline.ended(
                    request.step, step_result.run.outcome, cause, step_result.run.details
                )
        elif request.step.action == "start":
            return pipeline.ended(request.step, "ok")
        # The limit is for a node's run. Plait's own steps get it too, but never less than this.
        timeout = self._assignment.job.timeout
        step_result = self._exchange(
            request, timeout if request.step.action == "run" else max(timeout, 120)
        )
        step_result.sources += loaded
        if self._may_be_harmed(step_result):
            self.stop()
        return step_result

    def kill(self) -> None:
        """From any thread, and for good. A step under way then ends as a crash."""
        self._is_closed = True
        if (pid := self._pid) is not None:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)

    def stop(self) -> int | None:
        """From the thread that performs. Returns how the process ended, if that is known."""
        pid, self._pid = self._pid, None
        if pid is None:
            return None
        with self._resources:
            code = self._fork_server.reap(pid)
            # A kill takes time, and a nursery that has itself ended cannot wait for it.
            wait([self._exit_notice], DYING_SECONDS)
        return code

    def _start(self) -> StepResult:
        step = PipelineStep("start", self._assignment.worker_id)
        with ExitStack() as resources:
            ours, theirs = socket.socketpair()
            self._connection = resources.enter_context(Connection(ours.detach()))
            self._output = memfd_create("plait-worker-output")
            resources.callback(os.close, self._output)
            try:
                with theirs:
                    pid = self._fork_server.fork(theirs.fileno(), self._output)
            except PlaitError as error:
                return pipeline.ended(step, "crash", str(error))
            # Not the end of the connection, which a child of the worker may hold open.
            self._exit_notice = exit_notice(pid)
            resources.callback(os.close, self._exit_notice)
            self._resources, self._pid = resources.pop_all(), pid
        if self._is_closed:
            self.kill()
        self._events = select.poll()
        for descriptor in (self._connection.fileno(), self._exit_notice):
            self._events.register(descriptor, select.POLLIN)
        with suppress(OSError):
            self._connection.send_bytes(msgspec.json.encode(self._assignment))
        step_result = self._exchange(StepRequest(step), START_SECONDS)
        if step_result.run.outcome != "ok":
            self.stop()
        return step_result

    def _exchange(self, request: StepRequest, seconds: float) -> StepResult:
        is_late = False
        with suppress(EOFError, OSError):
            self._connection.send_bytes(msgspec.json.encode(request))
            is_late = not self._events.poll(1000 * min(seconds, LONGEST_TIMEOUT))
            if not is_late and (reply := self._reply()) is not None:
                reply.printed = self._printed()
                return reply
        printed = self._printed()
        code = self.stop()
        if is_late:
            return pipeline.ended(
                request.step, "timeout", f"no result after {seconds:g} s", printed
            )
        how = "died" if code is None else how_it_ended(code, guess_why=True)
        return pipeline.ended(request.step, "crash", f"the worker {how}", printed)

    def _reply(self) -> StepResult | None:
        if any(descriptor == self._connection.fileno() for descriptor, _ in self._events.poll(0)):
            with suppress(msgspec.DecodeError):
                return _step_results.decode(self._connection.recv_bytes())
        return None

    def _printed(self) -> str:
        if not (size := os.lseek(self._output, 0, os.SEEK_CUR)):
            return ""
        text = os.pread(self._output, KEPT_OUTPUT_BYTES, max(0, size - KEPT_OUTPUT_BYTES))
        os.ftruncate(self._output, 0)
        os.lseek(self._output, 0, os.SEEK_SET)
        return text.decode(errors="replace")

    def _may_be_harmed(self, step_result: StepResult) -> bool:
        """A device or a process group stays broken after an error, and so may an overrun heap."""
        job, worker_id, run = self._assignment.job, self._assignment.worker_id, step_result.run
        if worker_id.node is None:
            return False
        node = pipeline.node_at(job, worker_id)
        keeps_state = node.traits.needs_restart_after_error or node.group is not None
        return bool(run.faults) or (keeps_state and run.outcome not in ("ok", "skipped"))


def require_started(step_result: StepResult) -> None:
    if step_result.run.outcome != "ok":
        worker_id = step_result.step.worker_id
        where = "" if worker_id.node is None else f"node {worker_id.node}: "
        where += "" if worker_id.host is None else f"on {worker_id.host}: "
        raise ArgumentError(where + step_result.run.message)

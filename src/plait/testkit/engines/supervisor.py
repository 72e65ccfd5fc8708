"""The supervisor of a worker process: whatever happens to the process, a step gets a result."""

import os
from contextlib import suppress

import msgspec

from plait._system import memfd_create
from plait.errors import ArgumentError, PlaitError
from plait.testkit import pipeline
from plait.testkit.child_process import ChildProcess, wait
from plait.testkit.engines.fork_server import ForkServer, kill_group
from plait.testkit.job import LONGEST_TIMEOUT
from plait.testkit.pipeline import Assignment, PipelineStep, StepRequest, StepResult

START_SECONDS = 600  # Plugins may load much, and torch.compile builds its first kernel.
OWN_STEP_SECONDS = 120  # Making data and comparing get the job's timeout, but at least this.
KEPT_OUTPUT_BYTES = 1 << 14

_step_results = msgspec.json.Decoder(StepResult)


class Supervisor:
    """The owner of one worker process.

    The process starts with the first step, and again after any step that may have harmed it.
    """

    def __init__(self, fork_server: ForkServer, assignment: Assignment) -> None:
        self._fork_server, self._assignment = fork_server, assignment
        self._child: ChildProcess | None = None
        self._is_closed = False

    def perform(self, request: StepRequest) -> StepResult:
        """Blocks. Only one thread may call it at a time."""
        step, timeout = request.step, self._assignment.job.timeout
        if self._child is not None and not self._child.is_idle():
            self.stop()  # It was killed between two steps, which is no case's fault.
        loaded = []
        if self._child is None:
            start = self._start()
            if step.action == "start":
                return start
            if start.run.outcome != "ok":
                cause = f"the worker did not start: {start.run.message}"
                return pipeline.ended(step, start.run.outcome, cause, start.run.details)
            loaded = start.sources
        elif step.action == "start":
            return pipeline.ended(step, "ok")
        seconds = timeout if step.action == "run" else max(timeout, OWN_STEP_SECONDS)
        step_result = self._exchange(request, seconds)
        step_result.sources += loaded
        if self._may_be_harmed(step_result):
            self.stop()
        return step_result

    def kill(self) -> None:
        """From any thread, and for good. A step under way then ends as a crash."""
        self._is_closed = True
        if (child := self._child) is not None:
            kill_group(child.pid)

    def stop(self) -> None:
        """From the thread that performs."""
        child, self._child = self._child, None
        if child is not None:
            child.stop()
            os.close(self._output)

    def _start(self) -> StepResult:
        step, server = PipelineStep("start", self._assignment.worker_id), self._fork_server
        self._output = memfd_create("plait-worker-output")
        try:
            self._child = ChildProcess(lambda end: server.fork(end, self._output), server.reap)
        except PlaitError as error:
            return pipeline.ended(step, "crash", str(error))
        finally:
            if self._child is None:
                os.close(self._output)
        if self._is_closed:
            self.kill()
        self._child.send(msgspec.json.encode(self._assignment))
        step_result = self._exchange(StepRequest(step), START_SECONDS)
        if step_result.run.outcome != "ok":
            self.stop()
        return step_result

    def _exchange(self, request: StepRequest, seconds: float) -> StepResult:
        child, step = self._child, request.step
        assert child is not None
        child.send(msgspec.json.encode(request))
        is_late = not wait([child], min(seconds, LONGEST_TIMEOUT))
        reply = None if is_late else child.receive()
        printed = self._printed()
        if reply is not None:
            with suppress(msgspec.DecodeError):
                step_result = _step_results.decode(reply)
                step_result.printed = printed
                return step_result
        self.stop()
        if is_late:
            return pipeline.ended(step, "timeout", f"no result after {seconds:g} s", printed)
        return pipeline.ended(step, "crash", f"the worker {child.stop()}", printed)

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

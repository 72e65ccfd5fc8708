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
from plait.testkit.engines.fork_server import Nursery
from plait.testkit.job import LONGEST_TIMEOUT
from plait.testkit.pipeline import Assignment, Order, Report, Step

START_SECONDS = 600  # Plugins may load much, and torch.compile builds its first kernel.
DYING_SECONDS = 30  # A process that is stuck in a device's driver may never end.
KEPT_OUTPUT_BYTES = 1 << 14

_reports = msgspec.json.Decoder(Report)


class Worker:
    """Its process starts with the first step, and again after any step that may have harmed it."""

    def __init__(self, nursery: Nursery, assignment: Assignment) -> None:
        self._nursery, self._assignment = nursery, assignment
        self._pid: int | None = None
        self._is_closed = False

    def perform(self, order: Order) -> Report:
        """Blocks. Only one thread may call it at a time."""
        if self._pid is not None and self._events.poll(0):
            self.stop()  # It was killed between two steps, which is no case's fault.
        loaded = []
        if self._pid is None:
            report = self._start()
            loaded = report.sources
            if order.step.action == "start":
                return report
            if report.run.outcome != "ok":
                cause = f"the worker did not start: {report.run.message}"
                return pipeline.ended(order.step, report.run.outcome, cause, report.run.details)
        elif order.step.action == "start":
            return pipeline.ended(order.step, "ok")
        # The limit is for a node's run. Plait's own steps get it too, but never less than this.
        timeout = self._assignment.job.timeout
        report = self._exchange(order, timeout if order.step.action == "run" else max(timeout, 120))
        report.sources += loaded
        if self._may_be_harmed(report):
            self.stop()
        return report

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
            code = self._nursery.reap(pid)
            # A kill takes time, and a nursery that has itself ended cannot wait for it.
            wait([self._exit_notice], DYING_SECONDS)
        return code

    def _start(self) -> Report:
        step = Step("start", self._assignment.place)
        with ExitStack() as resources:
            ours, theirs = socket.socketpair()
            self._connection = resources.enter_context(Connection(ours.detach()))
            self._output = memfd_create("plait-worker-output")
            resources.callback(os.close, self._output)
            try:
                with theirs:
                    pid = self._nursery.fork(theirs.fileno(), self._output)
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
        report = self._exchange(Order(step), START_SECONDS)
        if report.run.outcome != "ok":
            self.stop()
        return report

    def _exchange(self, order: Order, seconds: float) -> Report:
        is_late = False
        with suppress(EOFError, OSError):
            self._connection.send_bytes(msgspec.json.encode(order))
            is_late = not self._events.poll(1000 * min(seconds, LONGEST_TIMEOUT))
            if not is_late and (reply := self._reply()) is not None:
                reply.printed = self._printed()
                return reply
        printed = self._printed()
        code = self.stop()
        if is_late:
            return pipeline.ended(order.step, "timeout", f"no result after {seconds:g} s", printed)
        how = "died" if code is None else how_it_ended(code, guess_why=True)
        return pipeline.ended(order.step, "crash", f"the worker {how}", printed)

    def _reply(self) -> Report | None:
        if any(descriptor == self._connection.fileno() for descriptor, _ in self._events.poll(0)):
            with suppress(msgspec.DecodeError):
                return _reports.decode(self._connection.recv_bytes())
        return None

    def _printed(self) -> str:
        if not (size := os.lseek(self._output, 0, os.SEEK_CUR)):
            return ""
        text = os.pread(self._output, KEPT_OUTPUT_BYTES, max(0, size - KEPT_OUTPUT_BYTES))
        os.ftruncate(self._output, 0)
        os.lseek(self._output, 0, os.SEEK_SET)
        return text.decode(errors="replace")

    def _may_be_harmed(self, report: Report) -> bool:
        """A device or a process group stays broken after an error, and so may an overrun heap."""
        job, place, run = self._assignment.job, self._assignment.place, report.run
        if place.node is None:
            return False
        node = pipeline.node_at(job, place)
        keeps_state = node.backend in ("gpu", "npu", "aclnn") or node.group is not None
        return bool(run.faults) or (keeps_state and run.outcome not in ("ok", "skipped"))


def require_started(report: Report) -> None:
    if report.run.outcome != "ok":
        place = report.step.place
        where = "" if place.node is None else f"node {place.node}: "
        where += "" if place.host is None else f"on {place.host}: "
        raise ArgumentError(where + report.run.message)

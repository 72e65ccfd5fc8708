"""One worker process of one run in a `plait worker`, which Celery's threads use in turn."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from plait.testkit.engines.celery.case_record import CaseRecord, WithdrawnError
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.engines.supervisor import Supervisor
from plait.testkit.job import Job
from plait.testkit.pipeline import Assignment, StepRequest, StepResult, WorkerId

LOCKS = Path("/tmp")  # Not TMPDIR, in which the workers of one machine may differ.


class SharedWorker:
    def __init__(self, fork_server: ForkServer, job: Job, worker_id: WorkerId, remark: str) -> None:
        self._fork_server, self._remark = fork_server, remark
        self._outbox = Path(mkdtemp(prefix="outbox-", dir=fork_server.folder))
        self._assignment = Assignment(job, worker_id, str(fork_server.folder), str(self._outbox))
        self._supervisor = Supervisor(fork_server, self._assignment)
        self._turn, self._state = threading.Lock(), threading.Lock()
        self._current: str | None = None
        self._is_closed = False

    def perform(self, record: CaseRecord, request: StepRequest) -> StepResult:
        with _share_of_machine(self._assignment.job.is_timed), self._turn:
            with self._state:
                if self._is_closed:
                    raise WithdrawnError
                self._current, supervisor = request.key, self._supervisor
            try:
                record.mark(request.step, is_running=True)
                try:
                    return self._perform(supervisor, record, request)
                finally:
                    record.mark(request.step, is_running=False)
            finally:
                with self._state:
                    self._current = None
                if supervisor is not self._supervisor:
                    supervisor.stop()
                rmtree(self._outbox / request.key, ignore_errors=True)

    def abort(self, key: str) -> None:
        """Ends that case's step, if it is the one that is running."""
        with self._state:
            if self._current == key:
                self._supervisor.kill()
                self._supervisor = Supervisor(self._fork_server, self._assignment)

    def kill(self) -> None:
        with self._state:
            self._is_closed = True
            self._supervisor.kill()

    def release(self, seconds: float = 0) -> bool:
        """After `kill`. False if its step has not yet ended."""
        if not self._turn.acquire(timeout=seconds):
            return False
        self._supervisor.stop()
        rmtree(self._outbox, ignore_errors=True)
        self._turn.release()
        return True

    def _perform(
        self, supervisor: Supervisor, record: CaseRecord, request: StepRequest
    ) -> StepResult:
        if request.step.action == "compare":
            record.download(self._fork_server.folder / request.key)
        step_result = supervisor.perform(request)
        if self._is_closed:
            raise WithdrawnError  # The process was killed, which is not the case's fault.
        if step_result.run.outcome == "ok":
            for path in self._outbox.glob(f"{request.key}/*"):
                record.upload(path)
            if request.step.action == "start":
                step_result.run.message = self._remark
        return step_result


@contextmanager
def _share_of_machine(is_timed: bool) -> Iterator[None]:
    """A timed step excludes all others, also those of the user's other runs and workers."""

    def lock(name: str, stack: ExitStack) -> None:
        path = LOCKS / f"plait-worker-{os.geteuid()}.{name}"
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX if is_timed else fcntl.LOCK_SH)

    with ExitStack() as share:
        with ExitStack() as gate:  # Without it, overlapping steps could starve a timed one.
            lock("gate", gate)
            lock("share", share)
        yield

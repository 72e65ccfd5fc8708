"""One place of one run in a `plait worker`: a supervised process, and its steps in turn."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from plait.testkit.engines.celery.case_record import Dossier, WithdrawnError
from plait.testkit.engines.fork_server import Nursery
from plait.testkit.engines.supervisor import Worker
from plait.testkit.job import Job
from plait.testkit.pipeline import Assignment, Order, Place, Report

LOCKS = Path("/tmp")  # Not TMPDIR, in which the workers of one machine may differ.


class Lane:
    def __init__(self, nursery: Nursery, job: Job, place: Place, remark: str) -> None:
        self._nursery, self._remark = nursery, remark
        self._outbox = Path(mkdtemp(prefix="outbox-", dir=nursery.folder))
        self._assignment = Assignment(job, place, str(nursery.folder), str(self._outbox))
        self._worker = Worker(nursery, self._assignment)
        self._turn, self._state = threading.Lock(), threading.Lock()
        self._current: str | None = None
        self._is_closed = False

    def perform(self, dossier: Dossier, number: int, order: Order) -> Report:
        with _share_of_machine(self._assignment.job.is_timed), self._turn:
            with self._state:
                if self._is_closed:
                    raise WithdrawnError
                self._current, worker = order.key, self._worker
            try:
                dossier.mark(number, is_running=True)
                try:
                    return self._perform(worker, dossier, order)
                finally:
                    dossier.mark(number, is_running=False)
            finally:
                with self._state:
                    self._current = None
                if worker is not self._worker:
                    worker.stop()
                rmtree(self._outbox / order.key, ignore_errors=True)

    def abort(self, key: str) -> None:
        """Ends that case's step, if it is the one that is running."""
        with self._state:
            if self._current == key:
                self._worker.kill()
                self._worker = Worker(self._nursery, self._assignment)

    def kill(self) -> None:
        with self._state:
            self._is_closed = True
            self._worker.kill()

    def release(self, seconds: float = 0) -> bool:
        """After `kill`. False if its step has not yet ended."""
        if not self._turn.acquire(timeout=seconds):
            return False
        self._worker.stop()
        rmtree(self._outbox, ignore_errors=True)
        self._turn.release()
        return True

    def _perform(self, worker: Worker, dossier: Dossier, order: Order) -> Report:
        if order.step.action == "compare":
            dossier.download(self._nursery.folder / order.key)
        report = worker.perform(order)
        if self._is_closed:
            raise WithdrawnError  # The process was killed, which is not the case's fault.
        if report.run.outcome == "ok":
            for path in self._outbox.glob(f"{order.key}/*"):
                dossier.upload(path)
            if order.step.action == "start":
                report.run.message = self._remark
        return report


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

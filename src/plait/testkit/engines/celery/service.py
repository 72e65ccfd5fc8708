"""What a `plait worker` does with a step, and with what ended cases and runs leave behind."""

import threading
from collections import Counter
from shutil import rmtree

from plait.errors import PlaitError
from plait.testkit import pipeline
from plait.testkit.engines.celery import case_record, heartbeats
from plait.testkit.engines.celery.broker import REPLY_SECONDS, Broker
from plait.testkit.engines.celery.case_record import CaseRecord, CaseSpec, WithdrawnError
from plait.testkit.engines.celery.shared_worker import SharedWorker
from plait.testkit.engines.celery.trust import PathPolicy, granted_folder
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.pipeline import StepRequest, StepResult, WorkerId
from plait.testkit.store import FolderStore

Hosts = tuple[str | None, ...]


class Service:
    """The worker processes and files of a `plait worker`.

    Celery's threads call `perform`; one other thread calls the rest.
    """

    def __init__(self, broker: Broker, policy: PathPolicy) -> None:
        self._broker, self._policy = broker, policy
        self._fork_server = ForkServer()
        self._store = FolderStore(self._fork_server.folder)
        self._lock = threading.Lock()
        self._workers: dict[str, dict[tuple[Hosts, WorkerId], SharedWorker]] = {}  # by run
        self._ending: list[SharedWorker] = []
        self._cases: Counter[str] = Counter()  # those that may have files, and their steps here
        self._is_closed = False

    @property
    def held_cases(self) -> list[str]:
        with self._lock:
            return list(+self._cases)

    def perform(self, request: StepRequest) -> StepResult:
        """Raises WithdrawnError if the run no longer wants the result."""
        record = CaseRecord(self._broker, request.key)
        with self._lock:
            self._cases[request.key] += 1
        try:
            worker = self._worker(record.run, record.spec(), request.step.worker_id)
            return worker.perform(record, request)
        except (PlaitError, OSError) as error:
            return pipeline.ended(request.step, "error", str(error))
        finally:
            if request.step.action == "compare":
                self._store.drop(request.key)
            with self._lock:
                self._cases[request.key] -= 1

    def tidy(self) -> None:
        with self._lock:
            runs, keys = list(self._workers), list(self._cases)
        alive = heartbeats.living(self._broker, runs)
        ended = [run for run in runs if run not in alive]
        case_record.withdraw(self._broker, [key for key in keys if key.startswith(tuple(ended))])
        withdrawn = case_record.missing(self._broker, keys)
        with self._lock:
            self._end(ended)
            for key in withdrawn:
                for workers in self._workers.values():
                    for worker in workers.values():
                        worker.abort(key)
            idle = [key for key in withdrawn if not self._cases[key]]
            for key in idle:
                del self._cases[key]
        for key in idle:
            self._store.drop(key)
        self._ending = [worker for worker in self._ending if not worker.release()]

    def drop_steps(self) -> None:
        """The steps under way end without a result, so their runs issue the cases again."""
        with self._lock:
            self._end(list(self._workers))

    def close(self) -> None:
        self._is_closed = True
        self.drop_steps()
        self._fork_server.close()
        for worker in self._ending:
            worker.release(REPLY_SECONDS)
        rmtree(self._fork_server.folder, ignore_errors=True)  # A step may have written until now.

    def _end(self, runs: list[str]) -> None:
        for run in runs:
            for worker in self._workers.pop(run).values():
                worker.kill()
                self._ending.append(worker)

    def _worker(self, run: str, spec: CaseSpec, worker_id: WorkerId) -> SharedWorker:
        name = tuple(node.host for node in spec.job.nodes), worker_id
        with self._lock:
            if self._is_closed:
                raise WithdrawnError
            workers = self._workers.setdefault(run, {})
            if name not in workers:
                granted = granted_folder(run, spec.grant, spec.job)
                job, remarks = self._policy.admit(spec.job, worker_id.host, granted)
                workers[name] = SharedWorker(self._fork_server, job, worker_id, "; ".join(remarks))
            return workers[name]

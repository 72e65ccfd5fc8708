"""What a `plait worker` does with a step, and with what ended cases and runs leave behind."""

import threading
from collections import Counter
from shutil import rmtree

from plait.errors import PlaitError
from plait.testkit import pipeline
from plait.testkit.engines.celery import case_record, heartbeats
from plait.testkit.engines.celery.broker import FAILURES, REPLY_SECONDS, Broker
from plait.testkit.engines.celery.case_record import CaseRecord, CaseSpec, WithdrawnError
from plait.testkit.engines.celery.shared_worker import SharedWorker
from plait.testkit.engines.celery.trust import PathPolicy, granted_folder
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.pipeline import StepRequest, StepResult, WorkerId
from plait.testkit.store import FolderStore

Hosts = tuple[str | None, ...]


class Service:
    """Celery's threads call `perform`; one other thread calls the rest."""

    def __init__(self, broker: Broker, policy: PathPolicy) -> None:
        self._broker, self._policy = broker, policy
        self._fork_server = ForkServer()
        self._store = FolderStore(self._fork_server.folder)
        self._lock = threading.Lock()
        self._lanes: dict[str, dict[tuple[Hosts, WorkerId], SharedWorker]] = {}  # by run
        self._ending: list[SharedWorker] = []
        self._cases: Counter[str] = Counter()  # those that may have files, and their steps here
        self._is_closed = False

    @property
    def held_cases(self) -> list[str]:
        with self._lock:
            return list(+self._cases)

    def perform(self, key: str, number: int) -> bool:
        """Whether the case goes on."""
        case = CaseRecord(self._broker, key)
        with self._lock:
            self._cases[key] += 1
        try:
            charge = case.charge()
            step_result = self._step_result(case, charge, number)
            case.file(number, step_result)
            is_refused = step_result.step.action == "start" and step_result.run.outcome != "ok"
            if is_refused or case.tally("steps") == len(charge.steps):
                case.announce_end()
            if step_result.step.action == "compare":
                self._store.drop(key)
            return not is_refused
        except (WithdrawnError, *FAILURES):  # The main thread tells of a lost broker, once.
            return False
        finally:
            with self._lock:
                self._cases[key] -= 1

    def tidy(self) -> None:
        with self._lock:
            runs, keys = list(self._lanes), list(self._cases)
        alive = heartbeats.living(self._broker, runs)
        ended = [run for run in runs if run not in alive]
        case_record.withdraw(self._broker, [key for key in keys if key.startswith(tuple(ended))])
        withdrawn = case_record.missing(self._broker, keys)
        with self._lock:
            self._end(ended)
            for key in withdrawn:
                for lanes in self._lanes.values():
                    for lane in lanes.values():
                        lane.abort(key)
            idle = [key for key in withdrawn if not self._cases[key]]
            for key in idle:
                del self._cases[key]
        for key in idle:
            self._store.drop(key)
        self._ending = [lane for lane in self._ending if not lane.release()]

    def close(self) -> None:
        """Steps under way are dropped without a report, so their runs issue the cases again."""
        with self._lock:
            self._is_closed = True
            self._end(list(self._lanes))
        self._fork_server.close()
        for lane in self._ending:
            lane.release(REPLY_SECONDS)
        rmtree(self._fork_server.folder, ignore_errors=True)  # A step may have written until now.

    def _end(self, runs: list[str]) -> None:
        for run in runs:
            for lane in self._lanes.pop(run).values():
                lane.kill()
                self._ending.append(lane)

    def _step_result(self, case: CaseRecord, charge: CaseSpec, number: int) -> StepResult:
        step = charge.steps[number]
        stage = next(stage for stage in charge.stages if step in stage)
        earlier = case.step_results(charge.steps.index(stage[0]))
        earlier = [step_result for step_result in earlier if step_result.step.action != "start"]
        request = StepRequest(step, case.key, charge.case, earlier, charge.is_trial)
        try:
            return self._lane(case.run, charge, step.worker_id).perform(case, number, request)
        except (PlaitError, OSError) as error:
            return pipeline.ended(step, "error", str(error))

    def _lane(self, run: str, charge: CaseSpec, worker_id: WorkerId) -> SharedWorker:
        name = tuple(node.host for node in charge.job.nodes), worker_id
        with self._lock:
            if self._is_closed:
                raise WithdrawnError
            lanes = self._lanes.setdefault(run, {})
            if name not in lanes:
                granted = granted_folder(run, charge.grant, charge.job)
                job, remarks = self._policy.admit(charge.job, worker_id.host, granted)
                lanes[name] = SharedWorker(self._fork_server, job, worker_id, "; ".join(remarks))
            return lanes[name]

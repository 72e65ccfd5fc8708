"""The default engine: worker processes on this machine, with no broker and no port."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, islice
from queue import SimpleQueue

from plait.errors import ArgumentError
from plait.testkit import pipeline
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.engines.supervisor import Supervisor, require_started
from plait.testkit.job import Job
from plait.testkit.pipeline import (
    Assignment,
    CaseRequest,
    PipelineStep,
    StepRequest,
    StepResult,
    WorkerId,
)
from plait.testkit.sources import Source
from plait.testkit.store import FolderStore


@dataclass
class Attempt:
    """A case under way."""

    case_request: CaseRequest
    key: str
    stages: Iterator[list[PipelineStep]]
    step_results: list[StepResult] = field(default_factory=list)
    awaited: int = 0


class LocalEngine:
    def __init__(self, job: Job) -> None:
        if remote := [node for node in job.nodes if node.host is not None]:
            raise ArgumentError(f"node {remote[0].name} names a host, which needs --broker")
        self._job = job
        self._fork_server = ForkServer()
        self._store = FolderStore(self._fork_server.folder)
        # A thread waits for each worker, so its steps queue up there.
        self._workers: dict[WorkerId, tuple[Supervisor, ThreadPoolExecutor]] = {}
        self._turns = count()

    def start(self) -> list[Source]:
        starts = [
            self._submit(StepRequest(PipelineStep("start", worker_id)))
            for worker_id in pipeline.worker_ids(self._job)
        ]
        for start in starts:
            require_started(start.result())
        return [source for start in starts for source in start.result().sources]

    def run(
        self, case_requests: Iterable[CaseRequest]
    ) -> Iterator[tuple[CaseRequest, list[StepResult]]]:
        job, waiting, in_flight = self._job, iter(case_requests), 0
        window = 1 if job.is_timed else 2 * len(pipeline.worker_ids(job))
        done: SimpleQueue[tuple[Attempt, Future[StepResult]]] = SimpleQueue()

        def advance(flight: Attempt) -> None:
            case_request, steps = flight.case_request, next(flight.stages, [])
            flight.awaited = len(steps)
            for step in steps:
                request = StepRequest(
                    step,
                    flight.key,
                    case_request.case,
                    list(flight.step_results),
                    case_request.is_trial,
                )
                self._submit(request).add_done_callback(lambda future: done.put((flight, future)))

        while True:
            for case_request in islice(waiting, window - in_flight):
                turn = next(self._turns)
                stages = pipeline.stages(job, turn, case_request.wants_benchmark)
                advance(Attempt(case_request, str(turn), iter(stages)))
                in_flight += 1
            if not in_flight:
                return
            flight, future = done.get()
            flight.step_results.append(future.result())
            flight.awaited -= 1
            if not flight.awaited:
                advance(flight)
            if not flight.awaited:
                in_flight -= 1
                self._store.drop(flight.key)
                yield flight.case_request, flight.step_results

    def close(self) -> None:
        for worker, thread in self._workers.values():
            thread.shutdown(wait=False, cancel_futures=True)
            worker.kill()
        self._fork_server.close()
        for worker, thread in self._workers.values():
            thread.shutdown()
            worker.stop()

    def _submit(self, request: StepRequest) -> Future[StepResult]:
        worker_id = request.step.worker_id
        if worker_id not in self._workers:
            assignment = Assignment(self._job, worker_id, str(self._fork_server.folder))
            self._workers[worker_id] = (
                Supervisor(self._fork_server, assignment),
                ThreadPoolExecutor(1),
            )
        worker, thread = self._workers[worker_id]
        return thread.submit(worker.perform, request)

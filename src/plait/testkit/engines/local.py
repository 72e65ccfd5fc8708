"""The default engine: worker processes on this machine, with no broker and no port."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from queue import SimpleQueue

from plait.errors import ArgumentError
from plait.testkit import pipeline
from plait.testkit.engines import Ended
from plait.testkit.engines.fork_server import ForkServer
from plait.testkit.engines.supervisor import Supervisor, require_started
from plait.testkit.job import Job
from plait.testkit.pipeline import (
    Assignment,
    CaseRequest,
    PipelineStep,
    Progress,
    StepRequest,
    StepResult,
    WorkerId,
)
from plait.testkit.sources import Source
from plait.testkit.store import FolderStore


class LocalEngine:
    def __init__(
        self,
        job: Job,
        open_server: Callable[[], ForkServer] = ForkServer,
        stand_ins: Mapping[WorkerId, WorkerId] | None = None,
    ) -> None:
        """`stand_ins` has the workers whose steps another one takes, which saves a process."""
        if remote := [node for node in job.nodes if node.host is not None]:
            raise ArgumentError(f"node {remote[0].name} names a host, which needs --broker")
        self._job, self._stand_ins = job, stand_ins or {}
        self._fork_server = open_server()
        self._store = FolderStore(self._fork_server.folder)
        # A thread waits for each worker, so its steps queue up there.
        self._supervisors: dict[WorkerId, tuple[Supervisor, ThreadPoolExecutor]] = {}
        self._turns = count()

    def start(self) -> list[Source]:
        starts = [
            self._submit(StepRequest(PipelineStep("start", worker_id)))
            for worker_id in pipeline.worker_ids(self._job)
        ]
        for start in starts:
            require_started(start.result())
        return [source for start in starts for source in start.result().sources]

    def run(self, case_requests: Iterable[CaseRequest]) -> Iterator[Ended]:
        job, waiting = self._job, iter(case_requests)
        window = 1 if job.is_timed else 2 * len(pipeline.worker_ids(job))
        under_way: dict[Progress, CaseRequest] = {}
        done: SimpleQueue[tuple[Progress, Future[StepResult]]] = SimpleQueue()

        def advance(progress: Progress) -> None:
            for request in progress.next_requests():
                self._submit(request).add_done_callback(lambda future: done.put((progress, future)))

        while True:
            for case_request in islice(waiting, window - len(under_way)):
                turn = next(self._turns)
                stages = pipeline.stages(job, turn, case_request.wants_benchmark)
                progress = Progress(str(turn), stages, case_request)
                under_way[progress] = case_request
                advance(progress)
            if not under_way:
                return
            progress, future = done.get()
            progress.add(future.result())
            advance(progress)
            if progress.is_finished:
                self._store.drop(progress.key)
                yield under_way.pop(progress), progress.results

    def close(self) -> None:
        for supervisor, thread in self._supervisors.values():
            thread.shutdown(wait=False, cancel_futures=True)
            supervisor.kill()
        self._fork_server.close()
        for supervisor, thread in self._supervisors.values():
            thread.shutdown()
            supervisor.stop()

    def _submit(self, request: StepRequest) -> Future[StepResult]:
        worker_id = self._stand_ins.get(request.step.worker_id, request.step.worker_id)
        if worker_id not in self._supervisors:
            assignment = Assignment(self._job, worker_id, str(self._fork_server.folder))
            self._supervisors[worker_id] = (
                Supervisor(self._fork_server, assignment),
                ThreadPoolExecutor(1),
            )
        supervisor, thread = self._supervisors[worker_id]
        return thread.submit(supervisor.perform, request)

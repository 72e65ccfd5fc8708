"""The run's side: it issues cases, collects their steps' results, and makes up for lost workers."""

import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from plait.errors import ArgumentError, PlaitError
from plait.testkit import pipeline
from plait.testkit.engines import Ended
from plait.testkit.engines.celery import case_record, heartbeats, tasks
from plait.testkit.engines.celery.broker import FAILURES, Broker
from plait.testkit.engines.celery.case_record import CaseRecord, CaseSpec
from plait.testkit.engines.celery.heartbeats import BEAT_SECONDS, Heartbeats, WorkerInfo
from plait.testkit.engines.celery.placement import Layout, Placement, UnservedError
from plait.testkit.engines.celery.trust import Grant
from plait.testkit.engines.supervisor import require_started
from plait.testkit.job import Job
from plait.testkit.pipeline import CaseRequest, PipelineStep, Progress, StepResult, WorkerId
from plait.testkit.sources import Source

FIRST_WAIT_SECONDS = 10  # The workers may have been started together with the run.
RETURN_WAIT_SECONDS = 30
MAX_UNHELD_BEATS = 60
MAX_LOSSES = 3


@dataclass
class PendingCase:
    """A case that has no result yet, or with no request a trial start of the workers."""

    request: CaseRequest | None
    turn: int
    is_alone: bool = False  # it shares its workers with no other case
    losses: int = 0


@dataclass
class Attempt:
    """One attempt at a pending case."""

    case: PendingCase
    layout: Layout
    progress: Progress
    unheld_beats: int = 0

    def worker(self, step: PipelineStep) -> WorkerInfo:
        return self.layout.workers[step.worker_id.host]

    @property
    def is_refused(self) -> bool:
        starts = (each for each in self.progress.results if each.step.action == "start")
        return any(start.run.outcome != "ok" for start in starts)


class CeleryEngine:
    def __init__(self, job: Job, broker: str) -> None:
        self._job, self._broker = job, Broker(broker)
        self._broker.require_reachable()
        self._heartbeats = Heartbeats(self._broker)
        self._client = tasks.Client(self._broker, self._heartbeats.id)
        self._grant = Grant(self._heartbeats.id, job)
        self._placement = Placement(job)
        self._window = 2 * len(pipeline.worker_ids(job))  # cases under way on one worker
        self._rounds = max(1 if node.group else len(node.devices) for node in job.nodes)
        self._waiting: deque[PendingCase] = deque()
        self._attempts: dict[str, Attempt] = {}
        self._live: set[WorkerInfo] = set()
        self._known: set[WorkerInfo] = set()
        self._started: set[tuple[WorkerInfo, WorkerId]] = set()
        self._turns, self._serials = count(), count()
        self._next_beat = 0.0
        self._unserved_since: float | None = None
        self._said: set[str] = set()
        self._sources: list[Source] = []  # of starts, until they can be passed on

    def start(self) -> list[Source]:
        with self._broker.needed():
            self._heartbeats.open()
            self._client.open()
        for turn in range(self._rounds):
            list(self._run(iter([PendingCase(None, turn, is_alone=True)])))
        found, self._sources = self._sources, []
        return found

    def run(self, case_requests: Iterable[CaseRequest]) -> Iterator[Ended]:
        is_alone = self._job.is_timed
        return self._run(PendingCase(each, next(self._turns), is_alone) for each in case_requests)

    def close(self) -> None:
        with suppress(*FAILURES):
            self._broker.redis.connection_pool.disconnect()  # Ctrl-C may have left a reply unread.
            case_record.withdraw(self._broker, self._attempts)
            self._heartbeats.close()
            # A step may have been queued for a worker after that was deregistered.
            for worker in self._known - heartbeats.live_workers(self._broker).keys():
                heartbeats.deregister(self._broker, worker)
        self._grant.close()
        self._client.close()
        self._broker.redis.close()

    def _run(self, cases: Iterator[PendingCase]) -> Iterator[Ended]:
        with self._broker.needed():
            while True:
                if time.monotonic() >= self._next_beat:
                    yield from self._beat()
                self._issue(cases)
                if not self._attempts and not self._waiting:
                    return
                under_way = len(self._attempts)
                while len(self._attempts) == under_way and time.monotonic() < self._next_beat:
                    if reply := self._client.receive(BEAT_SECONDS):
                        self._note(reply)
                        yield from self._advance(reply.key)

    def _issue(self, cases: Iterator[PendingCase]) -> None:
        """As many as the workers have room for."""
        while case := self._waiting.popleft() if self._waiting else next(cases, None):
            load: Counter[WorkerInfo] = Counter()
            for attempt in self._attempts.values():
                for worker in attempt.layout.workers.values():
                    load[worker] += self._window if attempt.case.is_alone else 1
            room = 1 if case.is_alone else self._window
            layout = self._place(case, load)
            if layout is None or any(load[worker] >= room for worker in layout.workers.values()):
                self._waiting.appendleft(case)
                return
            self._begin(case, layout)

    def _place(self, case: PendingCase, load: Counter[WorkerInfo]) -> Layout | None:
        # While one device of a node has no worker, its cases go to the others.
        for turn in range(case.turn, case.turn + (self._rounds if case.request else 1)):
            try:
                layout = self._placement.choose(turn, self._live, load)
            except UnservedError as error:
                lack = f"at {self._broker.address}, {error}"
            else:
                case.turn, self._unserved_since = turn, None
                return layout
        patience = RETURN_WAIT_SECONDS if case.request else FIRST_WAIT_SECONDS
        if self._unserved_since is None:
            self._unserved_since = time.monotonic()
            _say(f"waiting up to {patience} s for a worker for every node")
        if self._attempts or time.monotonic() < self._unserved_since + patience:
            return None
        if case.request is None:
            raise ArgumentError(lack)
        raise PlaitError(f"{lack}, then add --resume to go on")

    def _begin(self, case: PendingCase, layout: Layout) -> None:
        request = case.request
        stages = pipeline.stages(layout.job, case.turn, bool(request and request.wants_benchmark))
        used = {step.worker_id for stage in stages for step in stage}
        starts = [
            PipelineStep("start", each)
            for each in pipeline.worker_ids(layout.job)
            if each in used
            and (request is None or (layout.workers[each.host], each) not in self._started)
        ]
        stages = [stage for stage in (starts, *(stages if request else ())) if stage]
        key = f"{self._heartbeats.id}-{next(self._serials)}"
        attempt = self._attempts[key] = Attempt(case, layout, Progress(key, stages, request))
        CaseRecord(self._broker, key).open(CaseSpec(layout.job, self._grant.address))
        self._send_stage(attempt)

    def _send_stage(self, attempt: Attempt) -> None:
        for request in attempt.progress.next_requests():
            step = request.step
            device = None if step.worker_id.node is None else step.worker_id.device
            number = attempt.progress.steps.index(step)
            self._client.send(request, number, attempt.worker(step).queue(device))

    def _note(self, reply: tasks.Reply) -> None:
        if (attempt := self._attempts.get(reply.key)) is None:
            return
        step, attempt.unheld_beats = attempt.progress.steps[reply.number], 0
        if reply.result is not None:
            attempt.progress.add(reply.result)
        elif reply.failure is not None:
            cause = f"`plait worker` on {step.worker_id.host} raised {reply.failure}; see its log"
            attempt.progress.add(pipeline.ended(step, "error", cause))

    def _advance(self, key: str) -> Iterator[Ended]:
        if (attempt := self._attempts.get(key)) is None:
            return
        if attempt.progress.is_finished or attempt.is_refused:
            yield from self._end(key)
        else:
            self._send_stage(attempt)

    def _end(self, key: str, crashed: PipelineStep | None = None) -> Iterator[Ended]:
        """Ends an attempt, finished or not. Its case is done, or else waits to be issued again."""
        case_record.withdraw(self._broker, [key])
        attempt = self._attempts.pop(key)
        starts = [each for each in attempt.progress.results if each.step.action == "start"]
        for start in starts:
            self._note_start(attempt, start)
        step_results = attempt.progress.results[len(starts) :]
        if attempt.progress.is_finished and not attempt.is_refused:
            self._placement.settle(attempt.layout)
        elif crashed is not None:
            cause = f"`plait worker` on {crashed.worker_id.host} died or fell silent"
            step_results.insert(0, pipeline.ended(crashed, "crash", cause))
        else:
            self._waiting.append(attempt.case)
            return
        if attempt.case.request is not None:
            step_results[0].sources += self._sources
            self._sources = []
            yield attempt.case.request, step_results

    def _note_start(self, attempt: Attempt, start: StepResult) -> None:
        worker, remark = attempt.worker(start.step), start.run.message
        try:
            require_started(start)
            self._started.add((worker, start.step.worker_id))
            self._sources += start.sources
        except ArgumentError as error:
            self._placement.exclude(worker, start.step.worker_id.node, str(error))
            with suppress(UnservedError):  # It raises the refusal if no other worker is left.
                self._placement.choose(attempt.case.turn, self._live, Counter())
            remark = f"leaving a worker out: {error}"
        if remark and remark not in self._said:
            self._said.add(remark)
            _say(remark)

    def _beat(self) -> Iterator[Ended]:
        self._heartbeats.beat()
        holdings = heartbeats.live_workers(self._broker)
        lost, self._live = self._live - holdings.keys(), set(holdings)
        self._known |= self._live
        if lost:
            yield from self._recover_from(lost)
        case_record.renew(self._broker, self._attempts)
        # They expire while this process is suspended.
        for key in case_record.missing(self._broker, list(self._attempts)):
            yield from self._end(key)
        held = {key for keys in holdings.values() for key in keys}
        for key, attempt in list(self._attempts.items()):
            attempt.unheld_beats = 0 if key in held else attempt.unheld_beats + 1
            if attempt.unheld_beats > MAX_UNHELD_BEATS:
                _count_loss(attempt.case, "its messages did not arrive")
                yield from self._end(key)
        self._next_beat = time.monotonic() + BEAT_SECONDS

    def _recover_from(self, lost: set[WorkerInfo]) -> Iterator[Ended]:
        # Their last results may be unread. No step is sent meanwhile, so this ends.
        while reply := self._client.receive(BEAT_SECONDS):
            self._note(reply)
            self._heartbeats.beat()
        for worker in lost:
            yield from self._end_attempts_on(worker)
            heartbeats.deregister(self._broker, worker)
        for key in list(self._attempts):
            yield from self._advance(key)

    def _end_attempts_on(self, worker: WorkerInfo) -> Iterator[Ended]:
        """The case that it was running has crashed. If there were several, each is tried alone."""
        running: dict[str, PipelineStep | None] = {}
        for key, attempt in self._attempts.items():
            if worker in attempt.layout.workers.values():
                steps = CaseRecord(self._broker, key).running(attempt.progress.steps)
                steps = [step for step in steps if attempt.worker(step) == worker]
                if any(step.action == "start" for step in steps):
                    _count_loss(attempt.case, f"`plait worker` on {worker.host} died at its start")
                running[key] = next((step for step in steps if step.action != "start"), None)
        if running:
            _say(f"lost a worker on {worker.host}")
        suspects = [key for key, step in running.items() if step is not None]
        for key, step in running.items():
            self._attempts[key].case.is_alone |= step is not None
            yield from self._end(key, step if len(suspects) == 1 else None)


def _count_loss(case: PendingCase, cause: str) -> None:
    case.losses += 1
    if case.losses == MAX_LOSSES:
        what = f"case {case.request.id}" if case.request else "the run"
        raise PlaitError(f"{what} was issued {MAX_LOSSES} times, but {cause}")


def _say(text: str) -> None:
    print(f"plait: {text}", file=sys.stderr)

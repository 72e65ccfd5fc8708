"""The run's side: it issues cases, collects their reports, and makes up for lost workers."""

import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import kombu.pools

from plait.errors import ArgumentError, PlaitError
from plait.testkit import pipeline
from plait.testkit.engines.celery import case_record, heartbeats, tasks
from plait.testkit.engines.celery.broker import FAILURES, Broker
from plait.testkit.engines.celery.case_record import CaseRecord, CaseSpec
from plait.testkit.engines.celery.heartbeats import BEAT_SECONDS, Heartbeats, WorkerInfo
from plait.testkit.engines.celery.placement import Layout, Placement, UnservedError
from plait.testkit.engines.celery.trust import Grant
from plait.testkit.engines.supervisor import require_started
from plait.testkit.job import Job
from plait.testkit.pipeline import CaseRequest, PipelineStep, StepResult
from plait.testkit.sources import Source

FIRST_WAIT_SECONDS = 10  # The workers may have been started together with the run.
RETURN_WAIT_SECONDS = 30
MAX_UNHELD_BEATS = 60
MAX_LOSSES = 3

Ended = tuple[CaseRequest, list[StepResult]]


@dataclass
class PendingCase:
    """A case until it has a result, or with no ticket a trial start of the workers."""

    case_request: CaseRequest | None
    turn: int
    is_alone: bool = False  # it shares its workers with no other case
    losses: int = 0


@dataclass
class Attempt:
    """One attempt at an errand."""

    errand: PendingCase
    layout: Layout
    steps: list[PipelineStep]
    unheld_beats: int = 0


class CeleryEngine:
    def __init__(self, job: Job, broker: str) -> None:
        self._job, self._broker = job, Broker(broker)
        self._broker.require_reachable()
        self._app = tasks.make_app(self._broker)
        self._presence = Heartbeats(self._broker)
        self._grant = Grant(self._presence.id, job)
        self._placement = Placement(job)
        self._window = 2 * len(pipeline.worker_ids(job))  # cases under way on one worker
        self._rounds = max(1 if node.group else len(node.devices) for node in job.nodes)
        self._waiting: deque[PendingCase] = deque()
        self._flights: dict[str, Attempt] = {}
        self._live: set[WorkerInfo] = set()
        self._known: set[WorkerInfo] = set()
        self._started: set[tuple[WorkerInfo, pipeline.WorkerId]] = set()
        self._turns, self._serials = count(), count()
        self._next_beat = 0.0
        self._unserved_since: float | None = None
        self._said: set[str] = set()
        self._sources: list[Source] = []  # of starts, until they can be passed on

    def start(self) -> list[Source]:
        with self._broker.needed():
            self._presence.open()
        for turn in range(self._rounds):
            list(self._fly(iter([PendingCase(None, turn, is_alone=True)])))
        found, self._sources = self._sources, []
        return found

    def run(self, case_requests: Iterable[CaseRequest]) -> Iterator[Ended]:
        return self._fly(
            PendingCase(t, next(self._turns), self._job.is_timed) for t in case_requests
        )

    def close(self) -> None:
        with suppress(*FAILURES):
            self._broker.redis.connection_pool.disconnect()  # Ctrl-C may have left a reply unread.
            case_record.withdraw(self._broker, self._flights)
            self._presence.close()
            self._broker.redis.delete(case_record.ends_of(self._presence.id))
            # A step may have been queued for a worker after that was struck off.
            for worker in self._known - heartbeats.live_workers(self._broker).keys():
                heartbeats.deregister(self._broker, worker)
        self._grant.close()
        self._app.close()
        kombu.pools.reset()
        self._broker.redis.close()

    def _fly(self, errands: Iterator[PendingCase]) -> Iterator[Ended]:
        ends = case_record.ends_of(self._presence.id)
        with self._broker.needed():
            while True:
                if time.monotonic() >= self._next_beat:
                    yield from self._beat()
                self._issue(errands)
                if not self._flights and not self._waiting:
                    return
                end = self._broker.redis.blpop([ends], BEAT_SECONDS)
                if end is not None and (key := end[1].decode()) in self._flights:
                    yield from self._land(key)

    def _issue(self, errands: Iterator[PendingCase]) -> None:
        """As many as the workers have room for."""
        while errand := self._waiting.popleft() if self._waiting else next(errands, None):
            load: Counter[WorkerInfo] = Counter()
            for flight in self._flights.values():
                for worker in flight.layout.workers.values():
                    load[worker] += self._window if flight.errand.is_alone else 1
            room = 1 if errand.is_alone else self._window
            layout = self._place(errand, load)
            if layout is None or any(load[worker] >= room for worker in layout.workers.values()):
                self._waiting.appendleft(errand)
                return
            self._send(errand, layout)

    def _place(self, errand: PendingCase, load: Counter[WorkerInfo]) -> Layout | None:
        # While one device of a node has no worker, its cases go to the others.
        for turn in range(errand.turn, errand.turn + (self._rounds if errand.case_request else 1)):
            try:
                layout = self._placement.choose(turn, self._live, load)
            except UnservedError as error:
                lack = f"at {self._broker.address}, {error}"
            else:
                errand.turn, self._unserved_since = turn, None
                return layout
        patience = RETURN_WAIT_SECONDS if errand.case_request else FIRST_WAIT_SECONDS
        if self._unserved_since is None:
            self._unserved_since = time.monotonic()
            _say(f"waiting up to {patience} s for a worker for every node")
        if self._flights or time.monotonic() < self._unserved_since + patience:
            return None
        if errand.case_request is None:
            raise ArgumentError(lack)
        raise PlaitError(f"{lack}, then add --resume to go on")

    def _send(self, errand: PendingCase, layout: Layout) -> None:
        case_request = errand.case_request
        stages = pipeline.stages(
            layout.job, errand.turn, bool(case_request and case_request.wants_benchmark)
        )
        used = dict.fromkeys(step.worker_id for stage in stages for step in stage)
        starts = [
            PipelineStep("start", worker_id)
            for worker_id in pipeline.worker_ids(layout.job)
            if worker_id in used
            and (
                case_request is None
                or (layout.workers[worker_id.host], worker_id) not in self._started
            )
        ]
        stages = [stage for stage in (starts, *(stages if case_request else ())) if stage]
        case, is_trial = (case_request.case, case_request.is_trial) if case_request else ("", False)
        charge = CaseSpec(layout.job, case, stages, self._grant.address, is_trial)
        key = f"{self._presence.id}-{next(self._serials)}"
        self._flights[key] = Attempt(errand, layout, charge.steps)
        CaseRecord(self._broker, key).open(charge)
        tasks.send(self._app, key, stages, layout.workers)

    def _land(self, key: str, crashed: PipelineStep | None = None) -> Iterator[Ended]:
        """Ends a flight, finished or not. Its errand is done, or else waits to be issued again."""
        flight = self._flights[key]
        step_results = CaseRecord(self._broker, key).step_results(len(flight.steps))
        case_record.withdraw(self._broker, [key])
        del self._flights[key]
        starts = [step_result for step_result in step_results if step_result.step.action == "start"]
        for step_result in starts:
            self._note_start(flight, step_result)
        is_finished = len(step_results) == len(flight.steps) and all(
            step_result.run.outcome == "ok" for step_result in starts
        )
        case_request, step_results = flight.errand.case_request, step_results[len(starts) :]
        if is_finished:
            self._placement.settle(flight.layout)
        elif crashed is not None:
            cause = f"`plait worker` on {crashed.worker_id.host} died or fell silent"
            step_results.insert(0, pipeline.ended(crashed, "crash", cause))
        else:
            self._waiting.append(flight.errand)
            return
        if case_request is not None:
            step_results[0].sources += self._sources
            self._sources = []
            yield case_request, step_results

    def _note_start(self, flight: Attempt, step_result: StepResult) -> None:
        worker_id = step_result.step.worker_id
        worker, remark = flight.layout.workers[worker_id.host], step_result.run.message
        try:
            require_started(step_result)
            self._started.add((worker, worker_id))
            self._sources += step_result.sources
        except ArgumentError as error:
            self._placement.exclude(worker, worker_id.node, str(error))
            with suppress(UnservedError):  # It raises the refusal if no other worker is left.
                self._placement.choose(flight.errand.turn, self._live, Counter())
            remark = f"leaving a worker out: {error}"
        if remark and remark not in self._said:
            self._said.add(remark)
            _say(remark)

    def _beat(self) -> Iterator[Ended]:
        self._presence.beat()
        holdings = heartbeats.live_workers(self._broker)
        lost, self._live = self._live - holdings.keys(), set(holdings)
        self._known |= self._live
        for worker in lost:
            yield from self._recover_from(worker)
        # They expire while this process is suspended.
        for key in case_record.missing(self._broker, list(self._flights), renew=True):
            yield from self._land(key)
        held = {key for keys in holdings.values() for key in keys}
        for key, flight in list(self._flights.items()):
            flight.unheld_beats = 0 if key in held else flight.unheld_beats + 1
            if flight.unheld_beats > MAX_UNHELD_BEATS:
                _count_loss(flight.errand, "its messages did not arrive")
                yield from self._land(key)
        self._next_beat = time.monotonic() + BEAT_SECONDS

    def _recover_from(self, worker: WorkerInfo) -> Iterator[Ended]:
        """The case that it was running has crashed. If there were several, each is tried alone."""
        running: dict[str, PipelineStep | None] = {}
        for key, flight in self._flights.items():
            if worker in flight.layout.workers.values():
                steps = CaseRecord(self._broker, key).running(flight.steps)
                steps = [
                    step for step in steps if flight.layout.workers[step.worker_id.host] == worker
                ]
                if any(step.action == "start" for step in steps):
                    _count_loss(flight.errand, f"`plait worker` on {worker.host} died at its start")
                running[key] = next((step for step in steps if step.action != "start"), None)
        if running:
            _say(f"lost a worker on {worker.host}")
        suspects = [key for key, step in running.items() if step is not None]
        for key, step in running.items():
            self._flights[key].errand.is_alone |= step is not None
            yield from self._land(key, step if len(suspects) == 1 else None)
        heartbeats.deregister(self._broker, worker)


def _count_loss(errand: PendingCase, cause: str) -> None:
    errand.losses += 1
    if errand.losses == MAX_LOSSES:
        what = f"case {errand.case_request.id}" if errand.case_request else "the run"
        raise PlaitError(f"{what} was issued {MAX_LOSSES} times, but {cause}")


def _say(text: str) -> None:
    print(f"plait: {text}", file=sys.stderr)

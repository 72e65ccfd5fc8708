"""The default engine: worker processes on this machine, with no broker and no port."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, islice
from queue import SimpleQueue

from plait.errors import ArgumentError
from plait.testkit import pipeline
from plait.testkit.engines.fork_server import Nursery
from plait.testkit.engines.supervisor import Worker, require_started
from plait.testkit.job import Job
from plait.testkit.pipeline import Assignment, Order, Place, Report, Step, Ticket
from plait.testkit.sources import Source
from plait.testkit.store import FolderStore


@dataclass
class Flight:
    """A case under way."""

    ticket: Ticket
    key: str
    stages: Iterator[list[Step]]
    reports: list[Report] = field(default_factory=list)
    awaited: int = 0


class LocalEngine:
    def __init__(self, job: Job) -> None:
        if remote := [node for node in job.nodes if node.host is not None]:
            raise ArgumentError(f"node {remote[0].name} names a host, which needs --broker")
        self._job = job
        self._nursery = Nursery()
        self._store = FolderStore(self._nursery.folder)
        # A thread waits for each worker, so its steps queue up there.
        self._workers: dict[Place, tuple[Worker, ThreadPoolExecutor]] = {}
        self._turns = count()

    def start(self) -> list[Source]:
        starts = [self._submit(Order(Step("start", place))) for place in pipeline.places(self._job)]
        for start in starts:
            require_started(start.result())
        return [source for start in starts for source in start.result().sources]

    def run(self, tickets: Iterable[Ticket]) -> Iterator[tuple[Ticket, list[Report]]]:
        job, waiting, in_flight = self._job, iter(tickets), 0
        window = 1 if job.is_timed else 2 * len(pipeline.places(job))
        done: SimpleQueue[tuple[Flight, Future[Report]]] = SimpleQueue()

        def advance(flight: Flight) -> None:
            ticket, steps = flight.ticket, next(flight.stages, [])
            flight.awaited = len(steps)
            for step in steps:
                order = Order(step, flight.key, ticket.case, list(flight.reports), ticket.is_trial)
                self._submit(order).add_done_callback(lambda future: done.put((flight, future)))

        while True:
            for ticket in islice(waiting, window - in_flight):
                turn = next(self._turns)
                stages = pipeline.stages(job, turn, ticket.wants_benchmark)
                advance(Flight(ticket, str(turn), iter(stages)))
                in_flight += 1
            if not in_flight:
                return
            flight, future = done.get()
            flight.reports.append(future.result())
            flight.awaited -= 1
            if not flight.awaited:
                advance(flight)
            if not flight.awaited:
                in_flight -= 1
                self._store.drop(flight.key)
                yield flight.ticket, flight.reports

    def close(self) -> None:
        for worker, thread in self._workers.values():
            thread.shutdown(wait=False, cancel_futures=True)
            worker.kill()
        self._nursery.close()
        for worker, thread in self._workers.values():
            thread.shutdown()
            worker.stop()

    def _submit(self, order: Order) -> Future[Report]:
        place = order.step.place
        if place not in self._workers:
            assignment = Assignment(self._job, place, str(self._nursery.folder))
            self._workers[place] = Worker(self._nursery, assignment), ThreadPoolExecutor(1)
        worker, thread = self._workers[place]
        return thread.submit(worker.perform, order)

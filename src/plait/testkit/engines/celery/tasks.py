"""The stages of a case as a Celery chain of groups. A message only names a case and a step."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import celery
from celery.backends.base import BaseBackend
from celery.exceptions import Ignore

from plait.testkit.engines.celery.broker import CONNECT_SECONDS, FAILURES, REPLY_SECONDS, Broker
from plait.testkit.engines.celery.case_record import CaseRecord, WithdrawnError
from plait.testkit.engines.celery.heartbeats import WorkerInfo
from plait.testkit.pipeline import PipelineStep

STEP, JOIN = "plait.step", "plait.join"


class GroupCounter(BaseBackend):  # type: ignore[misc]
    """A result backend that only counts a group's steps, in the case's own hash.

    Celery's Redis backend keeps keys of each group for minutes, so they would pile up.
    """

    def apply_chord(self, *arguments: object, **options: object) -> None:
        pass

    def on_chord_part_return(self, request: Any, state: str, *_: object, **__: object) -> None:
        key, _number, group_size = request.args
        dossier = CaseRecord(self.app.plait_broker, key)
        with suppress(WithdrawnError, *FAILURES):  # The main thread tells of a lost broker.
            if state == celery.states.SUCCESS and dossier.tally(request.group) == group_size:
                self.app.signature(request.chord).delay()


def make_app(broker: Broker) -> Any:
    # They are meant for some other application, and would override what is set here.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = celery.Celery("plait", broker=broker.url, backend=GroupCounter, fixups=[])
    app.set_default()
    app.plait_broker = broker
    app.conf.update(
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        worker_enable_remote_control=False,
        # A worker takes all that is queued for it: runs limit the cases under way themselves.
        worker_prefetch_multiplier=0,
        # It is the run that issues a lost case again, from its first step.
        task_publish_retry=False,
        broker_connection_retry=False,
        broker_connection_retry_on_startup=False,
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            "priority_steps": [0],
            "socket_connect_timeout": CONNECT_SECONDS,
            "socket_timeout": REPLY_SECONDS,
        },
    )
    return app


def register_tasks(app: Any, perform: Callable[[str, int], bool]) -> None:
    """`perform` says whether the chain goes on."""

    def step(key: str, number: int, group_size: int) -> None:
        if not perform(key, number):
            raise Ignore

    def join() -> None:
        pass

    app.task(step, name=STEP, shared=False)
    app.task(join, name=JOIN, shared=False)


def send(
    app: Any, key: str, stages: list[list[PipelineStep]], workers: dict[str | None, WorkerInfo]
) -> None:
    def task(name: str, queue: str, *arguments: object) -> Any:
        # A queue is a plain list in Redis; declaring it would leave a key behind.
        return app.signature(name, arguments, immutable=True).set(
            queue=queue, declare=[], ignore_result=True
        )

    def queue(step: PipelineStep) -> str:
        worker_id = step.worker_id
        return workers[worker_id.host].queue(None if worker_id.node is None else worker_id.device)

    links: list[Any] = []
    numbers = count()
    for stage in stages:
        tasks = [task(STEP, queue(step), key, next(numbers), len(stage)) for step in stage]
        if len(tasks) > 1 and links and isinstance(links[-1], celery.group):
            links.append(task(JOIN, queue(stage[0])))  # Celery would merge two adjacent groups.
        links.append(celery.group(tasks, app=app) if len(tasks) > 1 else tasks[0])
    celery.chain(*links, app=app).apply_async()

"""A step as a Celery task, whose result returns through Celery's RPC backend.

The run sends each stage when the one before has ended. Chords would do that too, but they need
the Redis result backend, which keeps keys of every group for minutes, so that they pile up.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import celery
import kombu.pools
import msgspec
from celery import states
from celery.exceptions import Ignore

from plait.testkit.engines.celery import heartbeats
from plait.testkit.engines.celery.broker import (
    CONNECT_SECONDS,
    FAILURES,
    PREFIX,
    REPLY_SECONDS,
    Broker,
)
from plait.testkit.engines.celery.case_record import KEPT_SECONDS, WithdrawnError, run_of
from plait.testkit.pipeline import StepRequest, StepResult

STEP = "plait.step"
POLL_SECONDS = 0.1  # Closing a connection waits for the poll that is under way.


class Reply(NamedTuple):
    """How a step's task ended."""

    key: str  # of the case
    number: int  # of the step among the case's
    result: StepResult | None
    failure: str | None  # an exception of `plait worker` itself


def make_app(broker: Broker, backend: str | None = None) -> Any:
    # They are meant for some other application, and would override what is set here.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = celery.Celery("plait", broker=broker.url, backend=backend, fixups=[])
    app.set_default()
    app.conf.update(
        accept_content=["json"],
        worker_enable_remote_control=False,
        # A worker takes all that is queued for it: runs limit the cases under way themselves.
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            # An unacknowledged step would return to the dead worker's own queue, and no other
            # worker has its inputs. So the run issues a lost case again, from its first step.
            "ack_emulation": False,
            "max_retries": 0,  # of each attempt to connect, inside Celery's own retries
            "priority_steps": [0],  # one list for each queue
            "socket_connect_timeout": CONNECT_SECONDS,
            "socket_timeout": REPLY_SECONDS,
        },
    )
    return app


def make_worker_app(broker: Broker, perform: Callable[[StepRequest], StepResult]) -> Any:
    def step(text: str) -> str:
        try:
            return msgspec.json.encode(
                perform(msgspec.json.decode(text, type=StepRequest))
            ).decode()
        except (WithdrawnError, *FAILURES):  # The main thread tells of a lost broker, once.
            raise Ignore from None

    def after_return(task: Any, *_: object) -> None:
        # The RPC backend relies on a reply queue to vanish with its reader; a Redis list does not.
        run = run_of(task.request.id)
        with suppress(*FAILURES):
            if heartbeats.living(broker, [run]):
                broker.redis.expire(reply_queue(run), KEPT_SECONDS)
            else:
                broker.redis.delete(reply_queue(run))

    app = make_app(broker, "rpc://")
    app.task(step, name=STEP, shared=False, after_return=after_return)
    return app


class Client:
    """The run's side of the tasks."""

    def __init__(self, broker: Broker, run: str) -> None:
        self._broker, self._app, self._queue = broker, make_app(broker), reply_queue(run)
        self._connection = self._app.connection_for_read()
        self._connection.transport.brpop_timeout = POLL_SECONDS
        self._replies: list[Reply] = []

    def open(self) -> None:
        # A queue is a plain list in Redis; declaring it would leave a key behind.
        queue = kombu.Queue(self._queue, no_declare=True)
        self._connection.Consumer(
            [queue], callbacks=[self._note], accept=["json"], no_ack=True
        ).consume()

    def send(self, request: StepRequest, number: int, queue: str) -> None:
        self._app.send_task(
            STEP,
            [msgspec.json.encode(request).decode()],
            task_id=f"{request.key}/{number}",
            queue=queue,
            reply_to=self._queue,
            declare=[],
        )

    def receive(self, seconds: float) -> Reply | None:
        """The next reply, if one comes in time."""
        with suppress(TimeoutError):
            self._connection.drain_events(timeout=seconds)
        return self._replies.pop() if self._replies else None

    def close(self) -> None:
        """After the run's heartbeats have ended, so that workers delete any later reply."""
        with suppress(*FAILURES):
            self._broker.redis.delete(self._queue)
        with suppress(*FAILURES):
            self._connection.release()
        self._app.close()
        kombu.pools.reset()

    def _note(self, meta: dict[str, Any], _message: object) -> None:
        key, _, number = meta["task_id"].partition("/")
        state, value = meta["status"], meta["result"]
        result = msgspec.json.decode(value, type=StepResult) if state == states.SUCCESS else None
        failure = value["exc_type"] if state == states.FAILURE else None
        self._replies.append(Reply(key, int(number), result, failure))


def reply_queue(run: str) -> str:
    return f"{PREFIX}:replies:{run}"

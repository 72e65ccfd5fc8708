"""The life of a `plait worker`: Celery's consumer in one thread, the heartbeat in the main one."""

import logging
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress

from celery.worker import WorkController
from kombu import Queue
from kombu.transport.virtual import QoS

from plait.errors import ArgumentError, PlaitError
from plait.testkit.engines.celery import heartbeats, tasks
from plait.testkit.engines.celery.broker import FAILURES, Broker
from plait.testkit.engines.celery.heartbeats import BEAT_SECONDS, Heartbeats, WorkerInfo
from plait.testkit.engines.celery.service import Service
from plait.testkit.engines.celery.trust import PathPolicy

MAX_HELD_STEPS = 4096  # Each has a thread, made on demand, which mostly waits for its lane.
BROKER_WAIT_SECONDS = 30


class OneLine(logging.Formatter):
    def __init__(self, broker: Broker) -> None:
        super().__init__()
        self._broker = broker

    def format(self, record: logging.LogRecord) -> str:
        return f"plait: {self._broker.safe(record.getMessage()).partition(chr(10))[0]:.300}"


def serve(broker: Broker, host: str, devices: tuple[int, ...], policy: PathPolicy) -> None:
    """Until Ctrl-C or SIGTERM. Raises PlaitError when the broker is lost."""
    _log_errors_briefly(broker)
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), broker.needed(), ExitStack() as cleanup:
        life = Heartbeats(broker)
        profile = WorkerInfo(life.id, host, heartbeats.this_machine(), devices)
        life.open()
        cleanup.callback(_leave, broker, profile)
        service = Service(broker, policy)
        cleanup.callback(service.close)
        consumer = _consume(broker, profile, service)
        heartbeats.live_workers(broker)
        print(f"plait: worker {host} is ready at {broker.address}", file=sys.stderr)
        while consumer.is_alive():
            life.beat(service.held_cases)
            heartbeats.register(broker, profile)
            service.tidy()
            consumer.join(BEAT_SECONDS)
        raise PlaitError(f"lost the broker {broker.address}: the connection for its queues ended")


def await_return(broker: Broker) -> None:
    deadline = time.monotonic() + BROKER_WAIT_SECONDS
    while True:
        time.sleep(1)
        try:
            return broker.require_reachable()
        except ArgumentError as error:
            if time.monotonic() > deadline:
                raise PlaitError(str(error)) from None


def _consume(broker: Broker, profile: WorkerInfo, service: Service) -> threading.Thread:
    app = tasks.make_app(broker)
    app.conf.task_queues = [Queue(name, no_declare=True) for name in profile.queues]
    app.conf.task_default_queue = profile.queue()
    tasks.register_tasks(app, service.perform)
    QoS.restore_at_shutdown = False  # With the broker gone, it would dump messages into a file.
    controller = WorkController(
        app,
        hostname=f"{profile.id}@{profile.host}",
        pool_cls="threads",
        concurrency=MAX_HELD_STEPS,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )

    def consume() -> None:
        with suppress(*FAILURES):  # Celery's shutdown talks to the broker, even to a lost one.
            controller.start()

    thread = threading.Thread(target=consume, daemon=True)
    thread.start()
    return thread


def _leave(broker: Broker, profile: WorkerInfo) -> None:
    with suppress(*FAILURES):
        heartbeats.deregister(broker, profile)


def _log_errors_briefly(broker: Broker) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.ERROR)
    handler.setFormatter(OneLine(broker))
    # Celery says that it is shutting down for good, whereas the command waits for the broker.
    handler.addFilter(lambda record: "broker_connection_retry" not in record.getMessage())
    logging.getLogger().addHandler(handler)
    # When it cannot pass a chain on, Celery logs an error, and also warns with a whole traceback.
    logging.captureWarnings(True)

"""The main loop of a `plait worker`, which sends heartbeats beside Celery's consumer."""

import logging
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress

from celery.worker import WorkController
from kombu import Queue
from kombu.transport.virtual import QoS

from plait.errors import PlaitError
from plait.testkit.engines.celery import heartbeats, tasks
from plait.testkit.engines.celery.broker import FAILURES, Broker
from plait.testkit.engines.celery.heartbeats import BEAT_SECONDS, Heartbeats, WorkerInfo
from plait.testkit.engines.celery.service import Service
from plait.testkit.engines.celery.trust import PathPolicy

MAX_HELD_STEPS = 4096  # Each has a thread, made on demand, which mostly waits for its process.
BROKER_WAIT_SECONDS = 30


class OneLine(logging.Formatter):
    def __init__(self, broker: Broker) -> None:
        super().__init__()
        self._broker = broker

    def format(self, record: logging.LogRecord) -> str:
        return f"plait: {self._broker.safe(record.getMessage()).partition(chr(10))[0]:.300}"


class Consumer(WorkController):  # type: ignore[misc]
    """Celery's worker, in a thread. It reconnects by itself, so it ends only for good."""

    def __init__(self, broker: Broker, info: WorkerInfo, service: Service) -> None:
        app = tasks.make_worker_app(broker, service.perform)
        app.conf.task_queues = [Queue(name, no_declare=True) for name in info.queues]
        app.conf.task_default_queue = info.queue()
        QoS.restore_at_shutdown = False  # With the broker gone, it would dump messages into a file.
        super().__init__(
            app,
            hostname=f"{info.id}@{info.host}",
            pool_cls="threads",
            concurrency=MAX_HELD_STEPS,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        self.ended = threading.Event()
        threading.Thread(target=self._consume, daemon=True).start()

    def on_close(self) -> None:
        self.ended.set()  # Celery goes on to wait for the running steps, which may hang.

    def _consume(self) -> None:
        try:
            with suppress(*FAILURES):  # Celery's shutdown talks to the broker, even to a lost one.
                self.start()
        finally:
            self.ended.set()


def serve(broker: Broker, host: str, devices: tuple[int, ...], policy: PathPolicy) -> None:
    """Until Ctrl-C or SIGTERM. Raises PlaitError if the broker stays away, or Celery gives up."""
    _log_errors_briefly(broker)
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as cleanup:
        life = Heartbeats(broker)
        info = WorkerInfo(life.id, host, heartbeats.this_machine(), devices)
        cleanup.callback(_leave, broker, info)
        service = Service(broker, policy)
        cleanup.callback(service.close)
        consumer = Consumer(broker, info, service)
        deadline: float | None = None  # for the return of a lost broker
        while not consumer.ended.is_set():
            try:
                with broker.needed():
                    life.open()
                    _beat(broker, life, info, service)
                    heartbeats.live_workers(broker)  # It clears away what dead workers left.
                    deadline = None
                    _say(f"worker {host} is ready at {broker.address}")
                    while not consumer.ended.wait(BEAT_SECONDS):
                        _beat(broker, life, info, service)
            except PlaitError as error:
                if deadline is None:
                    deadline = time.monotonic() + BROKER_WAIT_SECONDS
                    _say(f"{error}; waiting {BROKER_WAIT_SECONDS} s for it")
                elif time.monotonic() > deadline:
                    raise
                service.drop_steps()
                with suppress(*FAILURES):
                    life.close()
                time.sleep(4 * BEAT_SECONDS)  # So runs see it gone, and issue its cases again.
        raise PlaitError(f"the worker cannot take steps from the broker {broker.address}")


def _beat(broker: Broker, life: Heartbeats, info: WorkerInfo, service: Service) -> None:
    life.beat(service.held_cases)
    heartbeats.register(broker, info)
    service.tidy()


def _say(text: str) -> None:
    print(f"plait: {text}", file=sys.stderr)


def _leave(broker: Broker, info: WorkerInfo) -> None:
    with suppress(*FAILURES):
        heartbeats.deregister(broker, info)


def _log_errors_briefly(broker: Broker) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.ERROR)
    handler.setFormatter(OneLine(broker))
    logging.getLogger().addHandler(handler)
    # When it cannot send a result, Celery logs an error, and also warns with a whole traceback.
    logging.captureWarnings(True)

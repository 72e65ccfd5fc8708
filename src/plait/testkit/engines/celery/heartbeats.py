"""Heartbeats, which tell which workers and runs are alive.

Each holds a subscription, which ends the moment its process does, and renews a key, which expires
if it or its machine only falls silent. Celery's own heartbeats cover no run, and show a killed
worker only after a timeout.
"""

import secrets
from collections.abc import Iterable
from pathlib import Path

import msgspec

from plait.testkit.engines.celery.broker import PREFIX, REPLY_SECONDS, Broker

BEAT_SECONDS = 0.5
SILENCE_SECONDS = 20
WORKERS = f"{PREFIX}:workers"


class WorkerInfo(msgspec.Struct, frozen=True):
    """One life of a `plait worker`. Two may share a host name, but never an id or a folder."""

    id: str
    host: str
    machine: str
    devices: tuple[int, ...]

    def queue(self, device: int | None = None) -> str:
        """The queue of no device is for making data and comparing."""
        suffix = device if device in self.devices else "main"
        return f"{PREFIX}:queue:{self.host}:{self.id}:{suffix}"

    @property
    def queues(self) -> list[str]:
        return [self.queue(device) for device in (None, *self.devices)]


class Heartbeats:
    def __init__(self, broker: Broker) -> None:
        self.id = secrets.token_hex(8)
        self._redis = broker.redis
        self._subscription = broker.redis.pubsub()

    def open(self) -> None:
        self._subscription.subscribe(_key(self.id))
        self._subscription.get_message(timeout=REPLY_SECONDS)

    def beat(self, held_cases: Iterable[str] = ()) -> None:
        self._subscription.get_message()  # It raises if the connection has ended.
        self._redis.set(_key(self.id), " ".join(held_cases), ex=SILENCE_SECONDS)

    def close(self) -> None:
        self._subscription.close()
        self._redis.delete(_key(self.id))


def this_machine() -> str:
    """Host names repeat, and containers on one machine differ in theirs."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def living(broker: Broker, ids: list[str]) -> dict[str, list[str]]:
    """The ids that are alive, each with the cases of which it holds a step."""
    if not ids:
        return {}
    keys = list(map(_key, ids))
    beats, listeners = broker.redis.pipeline(False).mget(keys).pubsub_numsub(*keys).execute()
    return {
        name: beat.decode().split()
        for name, beat, (_, count) in zip(ids, beats, listeners, strict=True)
        if beat is not None and count
    }


def register(broker: Broker, worker: WorkerInfo) -> None:
    broker.redis.hset(WORKERS, worker.id, msgspec.json.encode(worker))


def deregister(broker: Broker, worker: WorkerInfo) -> None:
    keys = (_key(worker.id), *worker.queues)
    broker.redis.pipeline().hdel(WORKERS, worker.id).delete(*keys).execute()


def live_workers(broker: Broker) -> dict[WorkerInfo, list[str]]:
    """The live workers and the cases that they hold. What dead ones left is cleared away."""
    registered = [
        msgspec.json.decode(text, type=WorkerInfo) for text in broker.redis.hvals(WORKERS)
    ]
    alive = living(broker, [worker.id for worker in registered])
    for worker in registered:
        if worker.id not in alive:
            deregister(broker, worker)
    return {worker: alive[worker.id] for worker in registered if worker.id in alive}


def _key(name: str) -> str:
    return f"{PREFIX}:alive:{name}"

"""A case's record in the broker: a hash with the job, running steps and travelling outputs.

It expires unless its run renews it. Deleting it withdraws the case, whatever steps are still queued
or running: Celery's `revoke` can neither stop a thread nor free the outputs. Outputs are no task
results, since a result is one JSON value that is held in memory whole.
"""

import re
from collections.abc import Iterable
from functools import partial
from itertools import count
from pathlib import Path

import msgspec

from plait.errors import PlaitError
from plait.testkit.engines.celery.broker import PREFIX, Broker
from plait.testkit.job import Job
from plait.testkit.pipeline import PipelineStep

KEPT_SECONDS = 60
CHUNK_BYTES = 4 << 20
# A plain HSET would create a withdrawn case's hash again. With WATCH, each of the run's renewals
# would restart a slow upload.
SET_IF_OPEN = """
if redis.call("EXISTS", KEYS[1]) == 0 then return 0 end
redis.call("HSET", KEYS[1], ARGV[1], ARGV[2])
return redis.call("EXPIRE", KEYS[1], ARGV[3])
"""


class WithdrawnError(Exception):
    """The sign that the run has ended, or has issued the case anew."""


class CaseSpec(msgspec.Struct):
    """What all the steps of a case share."""

    job: Job
    grant: tuple[int, int]  # see `trust.Grant`


class CaseRecord:
    def __init__(self, broker: Broker, key: str) -> None:
        if not re.fullmatch(r"[0-9a-f]{16}-[0-9]{1,20}", key):  # It names a folder too.
            raise PlaitError(f"{key!r:.60} is no key of a case")
        self.run = run_of(key)
        self._redis, self._name = broker.redis, _name(key)

    def open(self, spec: CaseSpec) -> None:
        writes = self._redis.pipeline().hset(self._name, "spec", msgspec.json.encode(spec))
        writes.expire(self._name, KEPT_SECONDS).execute()

    def spec(self) -> CaseSpec:
        if (text := self._redis.hget(self._name, "spec")) is None:
            raise WithdrawnError
        return msgspec.json.decode(text, type=CaseSpec)

    def mark(self, step: PipelineStep, is_running: bool) -> None:
        """Read only when a worker is lost. Celery's STARTED state would double the replies."""
        self._add(_mark(step), b"1" if is_running else b"")

    def running(self, steps: list[PipelineStep]) -> list[PipelineStep]:
        return [step for step in steps if self._redis.hget(self._name, _mark(step))]

    def upload(self, path: Path) -> None:
        if (size := path.stat().st_size) > CHUNK_BYTES:
            self._require_room(size)
        with path.open("rb") as file:
            for index, chunk in enumerate(iter(partial(file.read, CHUNK_BYTES), b"")):
                self._add(f"chunk:{path.name}:{index}", chunk)

    def download(self, folder: Path) -> None:
        """Every item that was uploaded."""
        fields = (field.decode() for field in self._redis.hkeys(self._name))
        for item in {field.split(":")[1] for field in fields if field.startswith("chunk:")}:
            if not re.fullmatch(r"\w{1,64}", item):
                raise PlaitError(f"{item!r:.60} is no name of an output")
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / item).open("wb") as file:
                for index in count():
                    if not (chunk := self._redis.hget(self._name, f"chunk:{item}:{index}")):
                        break
                    file.write(chunk)

    def _require_room(self, size: int) -> None:
        """A full Redis refuses everybody's heartbeats, or evicts their keys."""
        memory = self._redis.info("memory")
        if (limit := memory.get("maxmemory")) and memory["used_memory"] + 2 * size > limit:
            raise PlaitError(
                f"the broker has no room for outputs of {size} bytes; its maxmemory is {limit}"
            )

    def _add(self, field: str, value: bytes) -> None:
        if not self._redis.eval(SET_IF_OPEN, 1, self._name, field, value, KEPT_SECONDS):
            raise WithdrawnError


def run_of(key: str) -> str:
    return key.partition("-")[0]


def missing(broker: Broker, keys: list[str]) -> list[str]:
    asks = broker.redis.pipeline(False)
    for key in keys:
        asks.hexists(_name(key), "spec")
    return [key for key, is_there in zip(keys, asks.execute(), strict=True) if not is_there]


def renew(broker: Broker, keys: Iterable[str]) -> None:
    writes = broker.redis.pipeline(False)
    for key in keys:
        writes.expire(_name(key), KEPT_SECONDS)
    writes.execute()


def withdraw(broker: Broker, keys: Iterable[str]) -> None:
    if names := list(map(_name, keys)):
        broker.redis.unlink(*names)


def _mark(step: PipelineStep) -> str:
    return f"running:{msgspec.json.encode(step).decode()}"


def _name(key: str) -> str:
    return f"{PREFIX}:case:{key}"

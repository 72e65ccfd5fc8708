"""All that the broker holds of a case under way: one hash, which expires unless its run renews it.

Nothing can be added to a hash that is gone. So deleting it both frees the case's memory and
withdraws the case, whatever steps are still queued or running.
"""

import re
from collections.abc import Iterable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from plait.errors import PlaitError
from plait.testkit.engines.celery.broker import PREFIX, Broker
from plait.testkit.job import Job
from plait.testkit.pipeline import PipelineStep, StepResult

KEPT_SECONDS = 60
CHUNK_BYTES = 4 << 20
IF_PRESENT = """
if redis.call('EXISTS', KEYS[1]) == 0 then return false end
return redis.call(ARGV[1], KEYS[1], ARGV[2], ARGV[3])
"""
ANNOUNCE_IF_PRESENT = """
if redis.call('EXISTS', KEYS[1]) == 0 then return end
redis.call('RPUSH', KEYS[2], ARGV[1])
redis.call('EXPIRE', KEYS[2], ARGV[2])
"""


class WithdrawnError(Exception):
    """The run has ended, or has issued the case anew."""


class CaseSpec(msgspec.Struct):
    """What is asked. Steps are known by their number, counted through the stages."""

    job: Job
    case: str
    stages: list[list[PipelineStep]]
    grant: tuple[int, int]
    is_trial: bool = False

    @property
    def steps(self) -> list[PipelineStep]:
        return [step for stage in self.stages for step in stage]


class CaseRecord:
    def __init__(self, broker: Broker, key: str) -> None:
        if not re.fullmatch(r"[0-9a-f]{16}-[0-9]{1,20}", key):  # It names a folder too.
            raise PlaitError(f"{key!r:.60} is no key of a case")
        self.key, self.run = key, key.partition("-")[0]
        self._redis, self._name = broker.redis, _name(key)

    def open(self, charge: CaseSpec) -> None:
        writes = self._redis.pipeline().hset(self._name, "charge", msgspec.json.encode(charge))
        writes.expire(self._name, KEPT_SECONDS).execute()

    def charge(self) -> CaseSpec:
        if (text := self._redis.hget(self._name, "charge")) is None:
            raise WithdrawnError
        return msgspec.json.decode(text, type=CaseSpec)

    def step_results(self, steps: int) -> list[StepResult]:
        """Those that the first so many steps have filed."""
        texts = self._fields("report", steps)
        return [msgspec.json.decode(text, type=StepResult) for text in texts if text is not None]

    def file(self, number: int, step_result: StepResult) -> None:
        self._change("HSET", f"report:{number}", msgspec.json.encode(step_result))

    def mark(self, number: int, is_running: bool) -> None:
        self._change("HSET", f"running:{number}", int(is_running))

    def running(self, steps: list[PipelineStep]) -> list[PipelineStep]:
        marks = self._fields("running", len(steps))
        return [step for step, mark in zip(steps, marks, strict=True) if mark == b"1"]

    def tally(self, what: str) -> int:
        return int(self._change("HINCRBY", f"tally:{what}", 1))

    def announce_end(self) -> None:
        """Not if the case is withdrawn: its run may have ended, and deleted the list."""
        keys = self._name, ends_of(self.run)
        self._redis.eval(ANNOUNCE_IF_PRESENT, len(keys), *keys, self.key, KEPT_SECONDS)

    def upload(self, path: Path) -> None:
        if (size := path.stat().st_size) > CHUNK_BYTES:
            self._require_room(size)
        with path.open("rb") as file:
            for index, chunk in enumerate(iter(partial(file.read, CHUNK_BYTES), b"")):
                self._change("HSET", f"chunk:{path.name}:{index}", chunk)
        self._change("HSET", f"item:{self.tally('items')}", path.name)

    def download(self, folder: Path) -> None:
        """Every item that was uploaded."""
        for number in count(1):
            if (name := self._redis.hget(self._name, f"item:{number}")) is None:
                return
            if not re.fullmatch(r"\w{1,64}", item := name.decode()):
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

    def _fields(self, kind: str, steps: int) -> list[bytes | None]:
        names = [f"{kind}:{number}" for number in range(steps)]
        return self._redis.hmget(self._name, names) if names else []

    def _change(self, command: str, field: str, value: bytes | str | int) -> Any:
        if (reply := self._redis.eval(IF_PRESENT, 1, self._name, command, field, value)) is None:
            raise WithdrawnError
        return reply


def ends_of(run: str) -> str:
    """The list of the run's cases that have ended."""
    return f"{PREFIX}:ends:{run}"


def missing(broker: Broker, keys: list[str], renew: bool = False) -> list[str]:
    asks = broker.redis.pipeline(False)
    for name in map(_name, keys):
        asks = asks.expire(name, KEPT_SECONDS) if renew else asks.exists(name)
    return [key for key, is_there in zip(keys, asks.execute(), strict=True) if not is_there]


def withdraw(broker: Broker, keys: Iterable[str]) -> None:
    if names := list(map(_name, keys)):
        broker.redis.unlink(*names)


def _name(key: str) -> str:
    return f"{PREFIX}:case:{key}"

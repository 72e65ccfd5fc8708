"""Coroutines over sockets, on the calling thread.

asyncio would take as long to import as the rest of start-up, and clashes with a notebook's loop.
"""

import math
import select
import types
from collections.abc import Coroutine, Generator
from typing import Any, Protocol, TypeVar

from plait._runtime.net import clock


class Pollable(Protocol):
    def fileno(self) -> int: ...


T = TypeVar("T")
Task = Coroutine[Any, Any, object]
Wait = tuple[Pollable | None, int, float]  # for these events, until this time

READABLE, WRITABLE = select.POLLIN, select.POLLOUT


@types.coroutine
def ready(sock: Pollable, events: int, deadline: float) -> Generator[Wait, bool, None]:
    if not (yield sock, events, deadline):
        raise TimeoutError("timed out")


@types.coroutine
def sleep(seconds: float) -> Generator[Wait, bool, None]:
    yield None, 0, clock.now() + seconds


class Reactor:
    """An event loop for coroutines that wait on sockets."""

    def __init__(self) -> None:
        self._waiting: dict[Task, Wait] = {}
        self._results: dict[Task, Any] = {}

    def spawn(self, task: Task) -> None:
        self._resume(task, None)

    def cancel(self, task: Task) -> None:
        self._waiting.pop(task, None)
        task.close()

    def cancel_all(self) -> None:
        for task in list(self._waiting):
            self.cancel(task)

    def run(self, task: Coroutine[Any, Any, T]) -> T:
        self._results[task] = None
        self.spawn(task)
        while task in self._waiting:
            self.step()
        result: T = self._results.pop(task)
        return result

    def step(self, until: float = math.inf) -> None:
        """Wait for something to happen, and let the tasks that it concerns go on."""
        waits = list(self._waiting.items())
        events: dict[int, int] = {}
        for _, (sock, wanted, deadline) in waits:
            until = min(until, deadline)
            if sock is not None and sock.fileno() >= 0:
                events[sock.fileno()] = events.get(sock.fileno(), 0) | wanted
            elif sock is not None:
                until = 0
        poller = select.poll()
        for fd, wanted in events.items():
            poller.register(fd, wanted)
        seconds = min(max(until - clock.now(), 0), clock.TICK_SECONDS)
        happened = dict(poller.poll(None if math.isinf(until) else seconds * 1000))
        now = clock.now()
        for task, (sock, wanted, deadline) in waits:
            # An error or a closed socket counts as ready: the task finds it when it tries.
            unwanted = (READABLE | WRITABLE) & ~wanted
            is_ready = sock is not None and (
                sock.fileno() < 0 or bool(happened.get(sock.fileno(), 0) & ~unwanted)
            )
            if (is_ready or now >= deadline) and task in self._waiting:
                del self._waiting[task]
                self._resume(task, is_ready)

    def _resume(self, task: Task, value: bool | None) -> None:
        try:
            self._waiting[task] = task.send(value)
        except StopIteration as stop:
            if task in self._results:
                self._results[task] = stop.value

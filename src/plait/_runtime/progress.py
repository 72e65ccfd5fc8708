"""The one thread per process that drives operations while nobody waits for them."""

import threading
import time
from typing import Protocol

from plait import _core

WATCH_SECONDS = 0.04
IDLE_SECONDS = 2.0  # then the thread ends; the next operation starts another


class Pending(Protocol):
    engine: _core.Engine
    must_finish: bool

    def watch_if(self, due: bool) -> None: ...
    def settle_if_done(self) -> bool: ...
    def wait(self) -> object: ...


class ProgressThread:
    """The thread that drives and settles a process's asynchronous work."""

    def __init__(self, native: _core.Process) -> None:
        self._native = native
        self._lock = threading.RLock()
        self._pending: dict[Pending, None] = {}  # in the order of their calls
        self._announced: set[Pending] = set()
        self._thread: threading.Thread | None = None

    def add(self, work: Pending) -> None:
        with self._lock:
            self._pending[work] = None
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._run, name="plait-progress", daemon=True
                )
                self._thread.start()

    def announce(self, work: Pending) -> None:
        """Settle this one as soon as it is done, although that takes Python's lock."""
        with self._lock:
            if work in self._pending:
                self._announced.add(work)
                self._native.set_eager(True)

    def remove(self, work: Pending) -> None:
        with self._lock:
            self._pending.pop(work, None)
            if self._announced:
                self._announced.discard(work)
                self._native.set_eager(bool(self._announced))

    def pending(self) -> list[Pending]:
        with self._lock:
            return list(self._pending)

    def stop(self) -> None:
        with self._lock:
            thread, self._thread = self._thread, None
        if thread is not None and thread is not threading.current_thread():
            self._native.interrupt()
            thread.join()

    def _run(self) -> None:
        watched = busy = time.monotonic()
        while self._thread is threading.current_thread():
            self._native.drive()
            now = time.monotonic()
            due = now - watched > WATCH_SECONDS
            watched = now if due else watched
            busy = now if self._tend(due) else busy
            with self._lock:
                if not self._pending and now - busy > IDLE_SECONDS:
                    self._thread = None

    def _tend(self, due: bool) -> bool:
        works = self.pending()
        for work in {work.engine: work for work in works}.values():
            work.watch_if(due)
        for work in works:
            work.settle_if_done()
        return bool(works)

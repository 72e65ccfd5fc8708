"""The one thread per process that drives operations while nobody waits for them."""

import threading
import time
from collections.abc import Callable

from plait import _core

WATCH_SECONDS = 0.04


class ProgressThread:
    """The thread that drives, watches and settles a process's asynchronous work.

    It stays in the core, and comes to Python only on a tick or when a callback is due.
    """

    def __init__(self, native: _core.Process) -> None:
        self._native = native
        self._lock = threading.RLock()
        self._engines: dict[_core.Engine, Callable[[], None]] = {}
        self._thread: threading.Thread | None = None

    def add(self, engine: _core.Engine, look: Callable[[], None]) -> None:
        """`look` stops the engine if its work is in vain."""
        with self._lock:
            self._engines[engine] = look
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._run, name="plait-progress", daemon=True
                )
                self._thread.start()

    def remove(self, engine: _core.Engine) -> None:
        self._engines.pop(engine, None)

    def stop(self) -> None:
        with self._lock:
            thread, self._thread = self._thread, None
        if thread is not None and thread is not threading.current_thread():
            self._native.interrupt()
            thread.join()

    def _run(self) -> None:
        watched, has_work = time.monotonic(), False
        while self._thread is threading.current_thread():
            self._native.drive(has_work)
            now = time.monotonic()
            due = now - watched > WATCH_SECONDS
            watched = now if due else watched
            has_work = self._tend(due)

    def _tend(self, due: bool) -> bool:
        """Returns whether any work is left."""
        engines = self._engines.copy()
        for engine, look in engines.items():
            if engine.has_works:
                if due or engine.troubled:
                    look()
                engine.settle(due)
        return any(engine.has_works for engine in engines)

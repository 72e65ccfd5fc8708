"""The handle of an operation that was started with `async_op=True`."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from plait import _core
from plait._runtime.endpoint import Endpoint
from plait.errors import PlaitError

T = TypeVar("T")


class Work(Generic[T]):
    """An asynchronous operation. It progresses unattended; leave its arrays alone until done."""

    def __init__(
        self,
        owner: object,
        endpoint: Endpoint,
        operation: _core.Operation,
        finish: Callable[[], T],
        must_finish: bool = True,
        is_refusal: bool = False,
    ) -> None:
        self.engine = endpoint.engine
        self.must_finish = must_finish  # before its communicator closes
        self._endpoint, self._is_refusal = endpoint, is_refusal
        # The owner is kept so that a forgotten communicator does not close under its work.
        self._running: tuple[_core.Operation, Callable[[], T], object] | None
        self._running = (operation, finish, owner)
        self._result: T
        self._error: BaseException | None = None
        self._has_failed_in_engine = False
        self._callbacks: list[Callable[[Work[T]], object]] = []
        self._lock = threading.Lock()
        if not self.settle_if_done():
            endpoint.progress.add(self)

    def done(self) -> bool:
        """Whether it has finished or failed. Never blocks."""
        if (running := self._running) is not None:
            running[0].observe()
        return self.settle_if_done()

    def failed(self) -> bool:
        """Whether it has ended with an error. Unlike `wait`, it does not report that error."""
        return self._error is not None

    def watch_if(self, due: bool) -> None:
        """Look for a reason to fail the engine's work, if that is due or there is trouble."""
        if due or self.engine.troubled:
            self._endpoint.watchdog.look()

    def settle_if_done(self) -> bool:
        running = self._running
        if running is not None and (running[0].done() or self.engine.stopped):
            self._settle()
        return self._running is None

    def wait(self) -> T:
        """Return the result, or raise the error."""
        if (running := self._running) is not None:
            with suppress(PlaitError):  # it has stopped the engine, and settling finds it again
                self.engine.wait(running[0])
            self._settle()
        if self._error is not None:
            self._endpoint.watchdog.has_raised |= self._has_failed_in_engine
            raise self._error
        return self._result

    def add_done_callback(self, callback: "Callable[[Work[T]], object]") -> None:
        """Call `callback(work)` once it is done: now, or on the thread that finds it so."""
        with self._lock:
            waiting = self._running is not None
            if waiting:
                self._callbacks.append(callback)
        if waiting:
            self._endpoint.progress.announce(self)
            self.done()
        else:
            self._call(callback)

    def _settle(self) -> None:
        with self._lock:
            running = self._running
            if running is None:
                return
            operation, finish, _ = running
            if operation.done():
                try:
                    self._result = finish()
                except Exception as error:
                    self._error = error
            else:
                self._error, self._has_failed_in_engine = self._endpoint.watchdog.error(), True
                if self.engine.reason and not self._is_refusal:  # else it was dropped by close
                    self._endpoint.has_lost_work = True
            self._running = None
        self._endpoint.progress.remove(self)
        while self._callbacks:
            self._call(self._callbacks.pop(0))

    def _call(self, callback: "Callable[[Work[T]], object]") -> None:
        try:
            callback(self)
        except BaseException as error:
            if (
                isinstance(error, KeyboardInterrupt)
                and threading.current_thread() is threading.main_thread()
            ):
                raise
            # There is no caller to raise it to, and the thread has other work to do.
            with suppress(BaseException):
                sys.excepthook(type(error), error, error.__traceback__)

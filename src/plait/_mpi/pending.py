"""The states of requests, beside a plain Work. Each has Work's methods that a request calls."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from plait._core import Work
from plait._mpi.constants import ANY_TAG, PROC_NULL
from plait._mpi.error_classes import ERR_REQUEST
from plait._mpi.errors import MpiException
from plait._mpi.status import NO_RECEIPT, Receipt, Status


class Pending:
    """One that is complete from the start, and the base of the others."""

    works: Sequence[Work[Any]] = ()  # if there are any, it is done when all of them are

    def done(self) -> bool:
        return all(work.done() for work in self.works)

    def wait(self) -> Receipt | None:
        for work in self.works:
            work.wait()
        return None

    def cancel(self) -> object:
        return False

    def cancelled(self) -> bool:
        return False


class _FromNoPeer(Pending):
    def wait(self) -> Receipt:
        return PROC_NULL, ANY_TAG, 0, None


SENT, NO_PEER = Pending(), _FromNoPeer()


class Chained(Pending):
    """Works, and something that is left to do on the thread that finds them done."""

    def __init__(
        self, works: Sequence[Work[Any]], then: Callable[[], object] | None = None
    ) -> None:
        self.works, self._then = works, then

    def wait(self) -> None:
        super().wait()
        then, self._then = self._then, None
        if then:
            then()


class Threaded(Pending):
    """A blocking function, on a thread of its own."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._future = Future[None]()

        def run() -> None:
            try:
                function()
                self._future.set_result(None)
            except BaseException as error:
                self._future.set_exception(error)

        threading.Thread(target=run, name="mpi-request", daemon=True).start()

    def done(self) -> bool:
        return self._future.done()

    def wait(self) -> None:
        self._future.result()


class Generalized(Pending):
    """Work of the program's own, which it declares complete."""

    def __init__(self, functions: Sequence[Any], arguments: tuple[Any, ...], named: Any) -> None:
        self._query, self._free, self._cancel = functions
        self._arguments, self._named = arguments, named
        self.complete, self.result = threading.Event(), None
        self._is_cancelled = False

    def done(self) -> bool:
        return self.complete.is_set()

    def wait(self) -> Receipt:
        self.complete.wait()
        if not self._query:
            return NO_RECEIPT
        self._query(status := Status(), *self._arguments, **self._named)
        self._is_cancelled = status.cancelled
        return status.source, status.tag, status.count, None

    def cancel(self) -> None:
        if self._cancel:
            self._cancel(self.done(), *self._arguments, **self._named)

    def cancelled(self) -> bool:
        return self._is_cancelled

    def free(self) -> None:
        if self._free:
            self._free(*self._arguments, **self._named)


class Persistent:
    """A call that can be started again and again. While it runs, `active` is its state."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call
        self.active: Any = None

    def start(self) -> None:
        if self.active is not None:
            raise MpiException(ERR_REQUEST, "the request is started again before it is complete")
        self.active = self._call()

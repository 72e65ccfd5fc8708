"""The handle of a call, as PyTorch knows it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import plait
from plait.torch.errors import translated
from plait.torch.operation import Operation
from plait.torch.tracing import never_compiled


class _Resolving(threading.local):
    depth = 0  # how many futures' callbacks this thread is inside


_resolving = _Resolving()


@never_compiled
class Work(dist.Work):
    def __init__(
        self,
        operation: Operation,
        result: list[torch.Tensor],
        seconds: float | None = None,
        is_collective: bool = True,
    ) -> None:
        """`seconds` stands in for the group's timeout while this is waited for."""
        super().__init__()
        self._operation, self._result = operation, result
        self._seconds, self._is_collective = seconds, is_collective
        self.check: Callable[[], None] | None = None  # raises if a wait would be in vain
        self._lock = threading.RLock()
        self._future: torch.futures.Future[Any] | None = None

    @classmethod
    def of_all(cls, comm: plait.Communicator, parts: Sequence["Work"]) -> "Work":
        operation = Operation(comm, blocking=False)
        operation.works = [work for part in parts for work in part._operation.works]
        operation.afterwards = [part._operation.wait for part in parts]
        whole = cls(operation, [tensor for part in parts for tensor in part._result])

        def check_each() -> None:
            for part in parts:
                if part.check is not None:
                    part.check()

        whole.check = check_each
        return whole

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout and timeout.total_seconds() > 0 and not self._done_within(timeout):
            seconds = timeout.total_seconds()
            raise translated(plait.StallError(f"the wait timed out after {seconds:g} s"))
        try:
            self._finished()
        finally:  # Not so for a future, at which nobody may ever look.
            self._operation.is_error_seen = self._operation.error is not None
        if self.check is not None:
            try:
                self.check()
            except plait.PlaitError as error:
                raise translated(error) from None
        return True

    def is_completed(self) -> bool:
        """Also true if it has failed."""
        if not all(work.done() for work in self._operation.works):
            return False
        self._operation.finish()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> plait.PlaitError | None:
        return self._error() if self.is_completed() else None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._result

    def synchronize(self) -> None:
        self.wait()

    def source_rank(self) -> int:
        self.wait()
        return int(self._operation.works[0].wait())

    _source_rank = source_rank

    def get_future(self) -> torch.futures.Future[Any]:
        with self._lock:
            if self._future is not None:
                return self._future
            done: torch.futures.Future[None] = torch.futures.Future()
            # Only an exception in `then` puts a future into the error state that C++ can see.
            self._future = done.then(lambda _: self._finished())
        if self._is_collective and _resolving.depth:
            # A callback, such as PowerSGD's, may wait for this future on the very thread that would
            # resolve it.
            self._error()
        self._operation.when_done(lambda: _resolve(done))
        return self._future

    def _finished(self) -> list[torch.Tensor]:
        operation = self._operation
        if operation.works or operation.afterwards or operation.error:
            try:
                with self._own_timeout():
                    operation.wait()
            except plait.PlaitError as error:
                raise translated(error) from None
        return self._result

    def _error(self) -> plait.PlaitError | None:
        try:
            self._finished()
        except plait.PlaitError as error:
            return error
        return None

    def _done_within(self, timeout: timedelta) -> bool:
        done = threading.Event()
        self._operation.when_done(done.set)
        return done.wait(min(timeout.total_seconds(), threading.TIMEOUT_MAX))

    @contextmanager
    def _own_timeout(self) -> Iterator[None]:
        comm = self._operation.comm
        if self._seconds is None:
            yield
            return
        usual, comm.timeout = comm.timeout, self._seconds
        try:
            yield
        finally:
            comm.timeout = usual


def _resolve(future: torch.futures.Future[None]) -> None:
    _resolving.depth += 1
    try:
        future.set_result(None)
    finally:
        _resolving.depth -= 1

"""The handle of a call, as PyTorch knows it."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Any

import torch
import torch.distributed as dist

import plait
from plait.torch import futures
from plait.torch.errors import translated
from plait.torch.operation import Operation
from plait.torch.switch_interval import shorten_during_backward
from plait.torch.tracing import never_compiled

_initialise = dist.Work.__init__


@never_compiled
class Work(dist.Work):
    """PyTorch's handle of a call."""

    _seconds: float | None = None
    _is_collective = True
    _future: torch.futures.Future[Any] | None = None
    check: Callable[[], None] | None = None  # raises if a wait would be in vain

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
        caller = sys._getframe().f_back
        if self._future is None:
            shorten_during_backward()
            if self._is_collective and futures.must_be_finished(caller):
                self._error()
            future = self._new_future(futures.needs_type(caller, self._result))
            return vars(self).setdefault("_future", future)  # type: ignore[no-any-return]
        return self._future

    def _new_future(self, is_typed: bool) -> torch.futures.Future[Any]:
        if self.is_completed() and self._error() is None:
            return futures.finished(self._result, is_typed)
        return futures.pending(self._operation.when_done, self._finished, self._result, is_typed)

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


@never_compiled
class PlainWork(Work):
    """The Work of a call that the core has made. It builds nothing that a plain wait can spare."""

    def __init__(
        self, comm: plait.Communicator, work: "plait.Work[Any] | None", result: list[torch.Tensor]
    ) -> None:
        """`work` is None if the call was blocking."""
        _initialise(self)
        self._comm, self._work, self._result = comm, work, result

    @cached_property
    def _operation(self) -> Operation:  # type: ignore[override]
        operation = Operation(self._comm, blocking=False)
        operation.works = [] if self._work is None else [self._work]
        return operation

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout:
            return super().wait(timeout)
        if self._work is not None:
            try:
                self._work.wait()
            except plait.PlaitError as error:
                raise translated(error) from None
        return True

    def is_completed(self) -> bool:
        return self._work is None or self._work.done()

    def _finished(self) -> list[torch.Tensor]:
        self.wait()
        return self._result

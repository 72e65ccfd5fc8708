"""One call of PyTorch's, made of any number of Plait's, and its handle."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

import plait
from plait.torch import tensors
from plait.torch.errors import translated
from plait.torch.tensors import Array


class _Resolving(threading.local):
    depth = 0  # how many futures' callbacks this thread is inside


_resolving = _Resolving()


class Operation:
    """Collects Plait's calls, and what is left to do once they are all done.

    That is done with NumPy, on whichever thread gets there: autograd and inference mode belong to
    a thread, and would refuse some of it.
    """

    def __init__(self, comm: plait.Communicator, blocking: bool) -> None:
        self.comm, self.blocking = comm, blocking
        self.begun = False  # whether the communicator has seen any of it
        self.works: list[plait.Work[Any]] = []
        self.afterwards: list[Callable[[], object]] = []

    def run(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self.begun = True
        if self.blocking and not self.works:
            method(*arguments, **options)
        else:
            self.start(method, *arguments, **options)

    def start(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self.begun = True
        self.works.append(method(*arguments, **options, async_op=True))

    def flat_output(self, tensor: torch.Tensor) -> Array:
        """A tensor that is written, as one axis: its own memory if that is contiguous."""
        array = tensors.view(tensor)
        if array.flags.c_contiguous:
            return array.reshape(-1)
        stand_in = np.empty(array.size, array.dtype)
        self.copy_later(stand_in, [array])
        return stand_in

    def copy_later(self, joined: Array, targets: Sequence[Array]) -> None:
        def copy() -> None:
            start = 0
            for target in targets:
                target[...] = joined[start : start + target.size].reshape(target.shape)
                start += target.size

        self.afterwards.append(copy)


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
        self._lock = threading.RLock()
        self._future: torch.futures.Future[Any] | None = None

    @classmethod
    def of_all(cls, comm: plait.Communicator, parts: Sequence["Work"]) -> "Work":
        operation = Operation(comm, blocking=False)
        operation.works = [work for part in parts for work in part._operation.works]
        operation.afterwards = [part.wait for part in parts]
        return cls(operation, [tensor for part in parts for tensor in part._result])

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout and timeout.total_seconds() > 0 and not self._done_within(timeout):
            seconds = timeout.total_seconds()
            raise translated(plait.StallError(f"the wait timed out after {seconds:g} s"))
        if not (self._operation.works or self._operation.afterwards):
            return True
        try:
            if self._operation.works:
                with self._own_timeout():
                    for work in self._operation.works:
                        work.wait()
        except plait.PlaitError as error:
            raise translated(error) from None
        with self._lock:
            afterwards = self._operation.afterwards
            while afterwards:
                afterwards.pop()()  # last first, so a stand-in is complete before it is copied
        return True

    def is_completed(self) -> bool:
        """Also true if it has failed."""
        if not all(work.done() for work in self._operation.works):
            return False
        self._error()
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
            self._future = done.then(lambda _: self.result())
        if self._is_collective and _resolving.depth:
            # A callback, such as PowerSGD's, may wait for this future on the very thread that would
            # resolve it.
            self._error()
        self._when_done(lambda: _resolve(done))
        return self._future

    def _error(self) -> plait.PlaitError | None:
        try:
            self.wait()
        except plait.PlaitError as error:
            return error
        return None

    def _when_done(self, callback: Callable[[], object]) -> None:
        unfinished = next(
            (work for work in reversed(self._operation.works) if not work.done()), None
        )
        if unfinished is None:
            callback()
        else:
            unfinished.add_done_callback(lambda _: self._when_done(callback))

    def _done_within(self, timeout: timedelta) -> bool:
        done = threading.Event()
        self._when_done(done.set)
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

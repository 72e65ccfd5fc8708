"""One call of PyTorch's, made of any number of Plait's."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np
import torch

import plait
from plait.torch import tensors
from plait.torch.tensors import Array


class Operation:
    """Plait's calls, and what is left to do once they are all done.

    All calls are prepared before the first is made, so that a bad argument cannot leave the ranks
    halfway through. What is left is done with NumPy, on whichever thread gets there: autograd and
    inference mode belong to a thread, and would refuse some of it.
    """

    def __init__(self, comm: plait.Communicator, blocking: bool) -> None:
        self.comm, self.blocking = comm, blocking
        self.works: list[plait.Work[Any]] = []
        self.afterwards: list[Callable[[], object]] = []
        self.checks: list[Callable[[], object]] = []  # They run before anything else that is left.
        self.error: Exception | None = None  # of what was left to do
        self.is_error_seen = False
        self._collectives: list[Callable[..., Any]] = []
        self._messages: list[Callable[..., Any]] = []
        self._lock = threading.RLock()

    def add_collective(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self._collectives.append(partial(method, *arguments, **options))

    def add_message(self, method: Callable[..., Any], array: Array, peer: Any, tag: int) -> None:
        self._messages.append(partial(method, array, peer, tag))

    def flat_output(self, tensor: torch.Tensor) -> Array:
        """A tensor that is written, as one axis: its own memory if that is contiguous."""
        array = tensors.writable(tensor)
        if array.flags.c_contiguous:
            return array.reshape(-1)
        bounce_buffer = np.empty(array.size, array.dtype)
        self.copy_later(bounce_buffer, [array])
        return bounce_buffer

    def copy_later(self, joined: Array, targets: Sequence[Array]) -> None:
        def copy() -> None:
            start = 0
            for target in targets:
                target[...] = joined[start : start + target.size].reshape(target.shape)
                start += target.size

        self.afterwards.append(copy)

    def start(self) -> None:
        """Make the calls. The communicator itself counts a collective that it cannot start."""
        collectives, messages = self._collectives, self._messages
        self._collectives, self._messages = [], []
        self.afterwards += self.checks
        for call in collectives:
            if self.blocking and not messages:
                call()
            else:
                self.works.append(call(async_op=True))
        try:
            for call in messages:
                self.works.append(call(async_op=True))
        except BaseException:
            if collectives:  # The peers' messages would pair with those of a later call.
                self.comm.abort()
            raise

    def wait(self) -> None:
        for work in self.works:
            work.wait()
        self.finish()
        if self.error is not None:
            raise self.error

    def finish(self) -> None:
        """Do what is left, once the calls are done and if they succeeded. `wait` raises."""
        if not self.afterwards or any(work.failed() for work in self.works):
            return
        with self._lock:
            try:
                while self.afterwards:
                    self.afterwards[
                        -1
                    ]()  # last first: a bounce buffer is filled before it is copied
                    self.afterwards.pop()
            except Exception as error:
                self.error = error
                self.afterwards.clear()

    def when_done(self, callback: Callable[[], object]) -> None:
        unfinished = next((work for work in reversed(self.works) if not work.done()), None)
        if unfinished is None:
            callback()
        else:
            unfinished.add_done_callback(lambda _: self.when_done(callback))


class Backlog:
    """A group's asynchronous collectives. They finish unattended, and a barrier follows them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # The progress thread holds a work until it is done, and no tensor should be held longer.
        self._works: WeakSet[plait.Work[Any]] = WeakSet()
        self._unfinished: set[Operation] = set()

    def add(self, operation: Operation) -> None:
        with self._lock:
            self._works.update(operation.works)
            if not operation.afterwards:
                return
            self._unfinished.add(operation)
        operation.when_done(lambda: self._finish(operation))

    def hand_to(self, successor: Operation) -> None:
        """Make an operation end only after all of these, and fail if one has failed unseen."""
        with self._lock:
            works, self._works = list(self._works), WeakSet()
            unfinished, self._unfinished = self._unfinished, set()
        successor.works += [work for work in works if not work.done()]
        successor.afterwards += [each.wait for each in unfinished if not each.is_error_seen]

    def _finish(self, operation: Operation) -> None:
        operation.finish()
        if operation.error is None:
            with self._lock:
                self._unfinished.discard(operation)

"""A reactor on a thread of its own, which other threads can hand work."""

import math
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from plait._runtime.net import sockets
from plait._runtime.net.reactor import READABLE, Reactor, ready


class ReactorThread:
    """Only its own thread may touch `reactor`."""

    def __init__(self, name: str) -> None:
        self.reactor = Reactor()
        self.error: BaseException | None = None  # that has ended the thread
        self._is_stopping = False
        self._requests: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._waker, self._wakeup = map(sockets.adopt, socket.socketpair())
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def call(self, request: Callable[[], object]) -> None:
        self._requests.put(request)
        with suppress(OSError):  # it has been woken already, or the thread has ended
            self._waker.send(b"!", socket.MSG_NOSIGNAL)

    def stop(self) -> None:
        """Carry out the requests so far, and cancel all tasks."""
        self.call(lambda: setattr(self, "_is_stopping", True))
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self) -> None:
        try:
            self.reactor.spawn(self._run_requests())
            while not self._is_stopping:
                self.reactor.step()
        except Exception as error:
            self.error = error
        finally:
            self.reactor.cancel_all()
            self._waker.close()
            self._wakeup.close()

    async def _run_requests(self) -> None:
        while True:
            await ready(self._wakeup, READABLE, math.inf)
            self._wakeup.recv(4096)
            while not self._requests.empty():
                self._requests.get()()

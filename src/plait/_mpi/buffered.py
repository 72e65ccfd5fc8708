"""Buffered sends. Each goes from a copy of its own, so an attached buffer stays unused."""

from collections import deque
from typing import Any

from plait._core import Work
from plait._mpi.error_classes import ERR_BUFFER
from plait._mpi.errors import MpiException
from plait._mpi.memory import BUFFER_AUTOMATIC, buffer
from plait._mpi.pending import SENT, Chained, Pending
from plait._mpi.request import Request, started
from plait._mpi.state import CommState


class Outbox:
    """The unfinished buffered sends of a communicator, or of the process."""

    def __init__(self) -> None:
        self.attached: Any = None
        self._works: deque[Work[Any]] = deque()

    def add(self, work: Work[Any]) -> Pending:
        while self._works and self._works[0].done():
            self._works.popleft()
        if not work.done():
            self._works.append(work)
        return SENT

    def attach(self, buf: Any) -> None:
        if self.attached is not None:
            raise MpiException(ERR_BUFFER, "a buffer is attached already")
        if buf is None or buf is BUFFER_AUTOMATIC:
            self.attached = BUFFER_AUTOMATIC
        elif buffer(buf).readonly:
            raise BufferError("the buffer is not writable")
        else:
            self.attached = buffer(buf)

    def flush(self) -> Request:
        return started(Chained(list(self._works)))

    def detach(self) -> Any:
        self.flush().Wait()
        attached, self.attached = self.attached, None
        return attached


_of_process = Outbox()


def own_outbox(state: CommState) -> Outbox:
    return state.private.setdefault("outbox", Outbox())  # type: ignore[no-any-return]


def send_later(state: CommState, work: Work[Any]) -> Pending:
    """Returns the state of the program's request, which is complete."""
    own = state.private.get("outbox")
    return (own if own and own.attached is not None else _of_process).add(work)


def Attach_buffer(buf: Any) -> None:
    _of_process.attach(buf)


def Detach_buffer() -> Any:
    return _of_process.detach()


def Flush_buffer() -> None:
    _of_process.flush().Wait()


def Iflush_buffer() -> Request:
    return _of_process.flush()

"""MPI.Request and its kinds."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from plait._core import Work, mpi_direct_wait, mpi_load, wait_any
from plait._mpi.constants import UNDEFINED
from plait._mpi.datatype import Datatype
from plait._mpi.error_classes import ERR_REQUEST
from plait._mpi.errors import refusing
from plait._mpi.handle import Handle, checked, constant
from plait._mpi.pending import Generalized, Persistent
from plait._mpi.state import WORLD
from plait._mpi.status import Status
from plait._runtime.process import give_way
from plait.errors import PlaitError

Requests = Sequence["Request"]
Statuses = list[Status] | None

LONGEST_POLL_SECONDS = 0.005
PARTITIONED = "partitioned communication"


class Request(Handle, error_class=ERR_REQUEST):
    """A call that has been started. The lowercase methods also return a received object."""

    __slots__ = ()

    @mpi_direct_wait
    def Wait(self, status: Status | None = None) -> bool:
        _complete(self, status)
        return True

    def wait(self, status: Status | None = None) -> Any:
        return _load(_complete(self, status))

    def Test(self, status: Status | None = None) -> bool:
        return _poll([self]) and self.Wait(status)

    def test(self, status: Status | None = None) -> tuple[bool, Any]:
        return (True, _load(_complete(self, status))) if _poll([self]) else (False, None)

    def Get_status(self, status: Status | None = None) -> bool:
        """Like `Test`, but the request stays as it is."""
        if is_done := _poll([self]):
            _look(self, status)
        return is_done

    @classmethod
    @mpi_direct_wait
    def Waitall(cls, requests: Requests, statuses: Statuses = None) -> bool:
        _each(_complete, requests, statuses)
        return True

    @classmethod
    def waitall(cls, requests: Requests, statuses: Statuses = None) -> list[Any]:
        return list(map(_load, _each(_complete, requests, statuses)))

    @classmethod
    def Testall(cls, requests: Requests, statuses: Statuses = None) -> bool:
        return _poll_all(requests, statuses) and Request.Waitall(requests, statuses)

    @classmethod
    def testall(
        cls, requests: Requests, statuses: Statuses = None
    ) -> tuple[bool, list[Any] | None]:
        is_done = _poll_all(requests, statuses)
        return is_done, Request.waitall(requests, statuses) if is_done else None

    @classmethod
    def Get_status_all(cls, requests: Requests, statuses: Statuses = None) -> bool:
        if is_done := _poll_all(requests, statuses):
            _each(_look, requests, statuses)
        return is_done

    @classmethod
    def Waitany(cls, requests: Requests, status: Status | None = None) -> int:
        return _any(_complete, requests, status, blocks=True)[0]

    @classmethod
    def waitany(cls, requests: Requests, status: Status | None = None) -> tuple[int, Any]:
        index, _, data = _any(_complete, requests, status, blocks=True)
        return index, _load(data)

    @classmethod
    def Testany(cls, requests: Requests, status: Status | None = None) -> tuple[int, bool]:
        return _any(_complete, requests, status)[:2]

    @classmethod
    def testany(cls, requests: Requests, status: Status | None = None) -> tuple[int, bool, Any]:
        index, flag, data = _any(_complete, requests, status)
        return index, flag, _load(data)

    @classmethod
    def Get_status_any(cls, requests: Requests, status: Status | None = None) -> tuple[int, bool]:
        return _any(_look, requests, status)[:2]

    @classmethod
    def Waitsome(cls, requests: Requests, statuses: Statuses = None) -> list[int] | None:
        return _some(_complete, requests, statuses, blocks=True)[0]

    @classmethod
    def waitsome(cls, requests: Requests, statuses: Statuses = None) -> tuple[Any, Any]:
        indices, data = _some(_complete, requests, statuses, blocks=True)
        return indices, data and list(map(_load, data))

    @classmethod
    def Testsome(cls, requests: Requests, statuses: Statuses = None) -> list[int] | None:
        return _some(_complete, requests, statuses)[0]

    @classmethod
    def testsome(cls, requests: Requests, statuses: Statuses = None) -> tuple[Any, Any]:
        indices, data = _some(_complete, requests, statuses)
        return indices, data and list(map(_load, data))

    @classmethod
    def Get_status_some(cls, requests: Requests, statuses: Statuses = None) -> list[int] | None:
        return _some(_look, requests, statuses)[0]

    def Cancel(self) -> None:
        """Withdraw a receive that no message has matched. A send goes on."""
        self._live()
        if (active := _active(self)) is not None:
            active.cancel()

    def Free(self) -> None:
        """The call goes on, unobserved."""
        if isinstance(state := self._live(), Generalized):
            state.free()
        self._state = None

    cancel, get_status, get_status_any = Cancel, Get_status, Get_status_any
    get_status_all, get_status_some = Get_status_all, Get_status_some


class Prequest(Request):
    """A persistent request."""

    __slots__ = ()

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return isinstance(state, Persistent)

    def Start(self) -> None:
        self._live().start()

    @classmethod
    def Startall(cls, requests: Sequence["Prequest"]) -> None:
        for request in requests:
            request._live().start()

    Pready = refusing("Prequest.Pready", PARTITIONED)
    Pready_range = refusing("Prequest.Pready_range", PARTITIONED)
    Pready_list = refusing("Prequest.Pready_list", PARTITIONED)
    Parrived = refusing("Prequest.Parrived", PARTITIONED)


class Grequest(Request):
    """A generalized request, which the program completes."""

    __slots__ = ("_own",)  # It may be completed after it has been freed.
    _own: Generalized

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return isinstance(state, Generalized)

    @classmethod
    def Start(
        cls,
        query_fn: Callable[..., None] | None = None,
        free_fn: Callable[..., None] | None = None,
        cancel_fn: Callable[..., None] | None = None,
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> Self:
        self = cls._of(Generalized((query_fn, free_fn, cancel_fn), args or (), kwargs or {}))
        self._own = self._state
        return self

    def Complete(self) -> None:
        self.complete()

    def complete(self, obj: Any = None) -> None:
        state = getattr(self, "_own", None) or self._live()
        state.result = obj
        state.complete.set()


_new = object.__new__


def started(state: Any) -> Request:
    request = _new(Request)
    request._state = state
    return request


def persistent(call: Callable[..., Any], *arguments: Any) -> Prequest:
    """`call` starts it, and returns its state."""
    return Prequest._of(Persistent(partial(call, *map(_frozen, arguments))))


def _frozen(argument: Any) -> Any:
    """The program may change its lists, and free its datatypes, once the request is made."""
    if type(argument) in (list, tuple):
        return type(argument)(map(_frozen, argument))
    return Datatype(argument) if isinstance(argument, Datatype) else argument


def _active(request: Request) -> Any:
    """Its state, or None if it is null or has not been started."""
    state = checked("a request", request, Request)._state
    return state.active if type(state) is Persistent else state


def _look(request: Request, status: Status | None) -> Any:
    """Wait for it. Returns the data of a received object, if there is one."""
    active = _active(request)
    try:
        receipt = None if active is None else active.wait()
    except (PlaitError, RuntimeError) as error:
        raise WORLD.handled(error) from None
    if status is not None:
        status._take(receipt, active is not None and active.cancelled())
    return active if type(active) is Generalized else receipt and receipt[3]


def _complete(request: Request, status: Status | None) -> Any:
    try:
        return _look(request, status)
    finally:
        if type(state := getattr(request, "_state", None)) is Persistent:
            state.active = None
        elif state is not None:
            Request.Free(request)


def _load(data: Any) -> Any:
    if type(data) is Generalized:
        return data.result
    return None if data is None else mpi_load(data)


def _poll(requests: Requests) -> bool:
    """Whether all are done. If not, a peer that shares this core gets its turn."""
    for request in requests:
        if (active := _active(request)) is not None and not active.done():
            give_way()
            return False
    return True


def _poll_all(requests: Requests, statuses: Statuses) -> bool:
    _extend(statuses, len(requests))
    return _poll(requests)


def _find_done(requests: Requests, blocks: bool, most: int) -> list[int] | None:
    """The indices of up to so many that are done, or None if none is active."""
    actives = [(index, it) for index, it in enumerate(map(_active, requests)) if it is not None]
    pause = 1e-5
    while actives:
        done = []
        for index, active in actives:
            if active.done():
                done.append(index)
                if len(done) == most:
                    break
        if done:
            return done
        if not blocks:
            give_way()
            return done
        parts = [[it] if type(it) is Work else it.works for _, it in actives]
        if not all(parts):
            time.sleep(pause := min(2 * pause, LONGEST_POLL_SECONDS))
        else:
            wait_any([next((work for work in it if not work.done()), it[0]) for it in parts])
    return None


Finisher = Callable[[Request, Status | None], Any]


def _each(finish: Finisher, requests: Requests, statuses: Statuses) -> list[Any]:
    _extend(statuses, len(requests))
    given = iter(statuses or ())
    return [finish(request, next(given, None)) for request in requests]


def _any(
    finish: Finisher, requests: Requests, status: Status | None, blocks: bool = False
) -> tuple[int, bool, Any]:
    done = _find_done(requests, blocks, 1)
    if done is None:
        return UNDEFINED, True, finish(REQUEST_NULL, status)
    return (done[0], True, finish(requests[done[0]], status)) if done else (UNDEFINED, False, None)


def _some(
    finish: Finisher, requests: Requests, statuses: Statuses, blocks: bool = False
) -> tuple[list[int] | None, list[Any] | None]:
    done = _find_done(requests, blocks, len(requests))
    return done, done and _each(finish, [requests[index] for index in done], statuses)


def _extend(statuses: Statuses, length: int) -> None:
    if isinstance(statuses, list):
        statuses += [Status() for _ in range(length - len(statuses))]


REQUEST_NULL = constant("REQUEST_NULL", Request())

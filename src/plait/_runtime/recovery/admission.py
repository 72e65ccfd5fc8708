"""How a new process finds a running job: it waits at rank 0, until `grow` sends it a ticket."""

import math
import socket
import time
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from plait._runtime.bootstrap.locators import HostLocator
from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.bootstrap.rendezvous import Locator
from plait._runtime.net import clock
from plait._runtime.net.authentication import derive
from plait._runtime.net.connection import Connection, ControlMessage, admit, call
from plait._runtime.net.reactor import Reactor, Task
from plait._runtime.net.reactor_thread import ReactorThread
from plait.errors import ArgumentError, StallError

NEWCOMER = -1  # in place of a rank
RETRY_SECONDS = 0.02
# Those that are already waiting get this long to find a listener that has just been opened.
OPENING_SECONDS = 0.1
# A locator through a store says only once that it needs TCP, so it is made anew now and then.
RENEWAL_SECONDS = 1.0


class Ticket(NamedTuple):
    """Where the old and the new ranks hold their rendezvous."""

    size: int
    socket_name: str
    port: int  # 0 if all are on rank 0's machine
    nonce: str


class Newcomer:
    """A process that waits. It keeps its connection for as long as it tries to join."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.has_left = connection, False


class Admission:
    """A job's listener for newcomers. Only rank 0 opens it, at its first `grow`."""

    def __init__(self, locator: Callable[[], Locator]) -> None:
        self._locator = locator
        self.secret = b""  # the job's, once this process is in it
        self._opened: Locator | None = None
        self._waiting: list[Newcomer] = []

    def waiting(self, thread: ReactorThread) -> list[Newcomer]:
        if self._opened is None:
            locator = self._locator()
            locator.secret = self.secret
            # A former rank 0 may still be listening, if it is only stopped.
            if listener := locator.open():
                self._opened = locator
                self._listen(thread, listener)
                time.sleep(OPENING_SECONDS)
        if self._opened is not None:
            with suppress(ArgumentError):  # nor may its port be free yet
                if listener := self._opened.open_to_others({NEWCOMER}, time.monotonic()):
                    self._listen(thread, listener)
        return [newcomer for newcomer in self._waiting if not newcomer.has_left]

    def invite(self, thread: ReactorThread, newcomers: list[Newcomer], ticket: Ticket) -> None:
        async def send(connection: Connection, rank: int) -> None:
            with suppress(OSError):  # the rendezvous finds that it has left
                await connection.send({"rank": rank, "ticket": ticket})

        def send_all() -> None:
            for rank, newcomer in enumerate(newcomers, ticket.size - len(newcomers)):
                thread.reactor.spawn(send(newcomer.connection, rank))
                with suppress(ValueError):
                    self._waiting.remove(newcomer)

        thread.call(send_all)

    def _listen(self, thread: ReactorThread, listener: socket.socket) -> None:
        waiting = self._waiting  # not `self`, whose end is to close the listener

        async def hold(connection: Connection, _: ControlMessage) -> None:
            connection.deadline = math.inf
            waiting.append(newcomer := Newcomer(connection))
            try:
                with suppress(OSError):
                    await connection.receive()
            finally:
                newcomer.has_left = True
                connection.close()
                with suppress(ValueError):
                    waiting.remove(newcomer)

        task: Task = admit(thread.reactor, listener, self.secret, hold, lambda _: None)
        thread.call(lambda: thread.reactor.spawn(task))
        weakref.finalize(self, thread.call, lambda: thread.reactor.cancel(task))

    def await_ticket(self, deadline: float, timeout: float) -> tuple[Connection, int, Ticket]:
        """The newcomer's side. Returns also its connection to rank 0, and its rank."""
        reactor, began = Reactor(), clock.now()
        locator, made_at = self._locator(), began
        while (now := clock.now()) < deadline:
            if now > made_at + RENEWAL_SECONDS:
                locator, made_at = self._locator(), now
            if connection := reactor.run(locator.reach(now - began, deadline)):
                connection.deadline = deadline
                try:
                    reactor.run(connection.send({}))
                    answer = reactor.run(connection.receive())
                    self.secret = locator.secret
                    return connection, answer["rank"], Ticket(*answer["ticket"])
                except OSError:
                    connection.close()
            time.sleep(RETRY_SECONDS)
        raise StallError(
            f"no job admitted this process within the timeout of {timeout:g} s{locator.hint}; "
            "its ranks must call comm.grow()"
        )


class TicketLocator(HostLocator):
    """The way to rank 0 for the holders of a ticket. It listens before any of them has one."""

    def __init__(
        self,
        ticket: Ticket,
        secret: bytes,
        host: str | None = None,
        listeners: Listeners | None = None,
        departed: Callable[[], set[int]] = set,
    ) -> None:
        super().__init__(ticket.socket_name)
        self.secret = derive(secret, bytes.fromhex(ticket.nonce))
        self._address = (host, ticket.port) if host and ticket.port else None
        self._unix = listeners.unix if listeners else None
        self._tcp = listeners.tcp if listeners else None
        self._departed, self._is_deserted = departed, False

    def open(self) -> socket.socket | None:
        return self._unix

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        listener, self._tcp = self._tcp, None
        return listener

    async def reach(self, waited: float, deadline: float) -> Connection | None:
        connection = await super().reach(waited, deadline)
        if self._is_local:
            return connection
        with suppress(OSError):
            if self._address:
                return await call(self._address, self.secret, deadline)
        self._is_deserted = True
        return None

    def departed(self, ranks: Collection[int]) -> set[int]:
        return (self._departed() | ({0} if self._is_deserted else set())).intersection(ranks)

"""A rank's agent: it carries the messages of agreements, and finds out who is dead.

There is one for each call of `init` or `grow`, and it serves all communicators that descend from
that. It shares no link with them, so it works when they have failed. Its ranks are the world's.
"""

import math
import weakref
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, Protocol

from plait import _core
from plait._runtime import process
from plait._runtime.bootstrap.peer_table import Contact, Listeners
from plait._runtime.net import clock, sockets
from plait._runtime.net.authentication import listeners_secret
from plait._runtime.net.connection import Connection, ControlMessage, admit, call
from plait._runtime.net.reactor import READABLE, Task, ready, sleep
from plait._runtime.process import PeerProcess
from plait._runtime.recovery.thread import recovery_thread

# So many ranks on the host notice a death at once. The first that is waiting tells the rest.
WATCHED_NEIGHBOURS = 4
RETRY_SECONDS = 0.002
PROBE_SECONDS = 1.0
REMEMBERED_MESSAGES = 8


class Recipient(Protocol):
    """A communicator, as its agent sees it."""

    def receive(self, sender: int, message: ControlMessage) -> None: ...
    def lose(self, peer: int, is_dead: bool) -> None: ...


class _Outbox:
    """What goes to one peer. Its answers come on a connection that it has opened."""

    def __init__(self) -> None:
        self.connection: Connection | None = None
        # A message outdates the earlier ones on its subject, so these make up for any that is lost.
        self.latest: dict[object, ControlMessage] = {}


class Agent:
    """Only `open` and `close` may be called from another thread than `thread`."""

    def __init__(
        self, rank: int, contacts: Sequence[Contact], secret: bytes, timeout: float
    ) -> None:
        self.rank, self._contacts, self._secret = rank, contacts, secret
        self.timeout = timeout
        self._silence = sockets.silence_limit(timeout)
        self.recipients: weakref.WeakValueDictionary[str, Recipient] = weakref.WeakValueDictionary()
        # Those that a lost rank may still ask. If nobody answered, it would take all for dead.
        self.kept: set[Recipient] = set()
        self.dead: set[int] = set()
        self.heard_at: dict[int, float] = {}
        self._outboxes: dict[int, _Outbox] = {}
        self._lifelines: dict[int, PeerProcess] = {}
        self._watched: set[int] = set()
        self._tasks: weakref.WeakSet[Task] = weakref.WeakSet()
        self._users: list[process.Process] = []

    def start(self, listeners: Listeners, lifelines: dict[int, PeerProcess]) -> None:
        """Begin to answer. Its world has been opened."""
        self.thread = recovery_thread(self._users[0])
        self._lifelines = {peer: each for peer, each in lifelines.items() if peer != self.rank}

        def begin() -> None:
            secret = listeners_secret(self._secret, "agent", self.rank)
            for listener in filter(None, (listeners.unix, listeners.tcp)):
                reactor = self.thread.reactor
                self.spawn(admit(reactor, listener, secret, self._serve, lambda _: None))
            for _ in range(WATCHED_NEIGHBOURS):
                self._watch_another()

        self.thread.call(begin)

    def open(self) -> None:
        self._users.append(process.acquire())

    def close(self) -> None:
        owner = self._users.pop()
        if not self._users and hasattr(self, "thread"):
            self.thread.call(self._end)
        process.release(owner)

    def _end(self) -> None:
        if not self.kept:
            for task in list(self._tasks):
                self.thread.reactor.cancel(task)
            self._lifelines.clear()

    def spawn(self, task: Task) -> None:
        self._tasks.add(task)
        self.thread.reactor.spawn(task)

    def send(self, peer: int, subject: object, message: ControlMessage) -> None:
        if peer in self.dead:
            return
        is_new = peer not in self._outboxes
        outbox = self._outboxes.setdefault(peer, _Outbox())
        outbox.latest.pop(subject, None)
        outbox.latest[subject] = message
        if len(outbox.latest) > REMEMBERED_MESSAGES and outbox.connection:
            del outbox.latest[next(iter(outbox.latest))]
        if is_new:
            self.spawn(self._keep_connected(peer, outbox))
            self._watch(peer)
        elif outbox.connection:
            self._post(outbox.connection, message)

    def _post(self, connection: Connection, message: ControlMessage) -> None:
        async def flush() -> None:
            with suppress(OSError):  # `_keep_connected` deals with it
                await connection.flush()

        if connection.post(message):
            self.spawn(flush())

    async def _keep_connected(self, peer: int, outbox: _Outbox) -> None:
        pause = RETRY_SECONDS
        while peer not in self.dead:
            try:
                if connection := await self._dial(peer):
                    await self._send_until_closed(connection, outbox)
            except OSError as error:
                del self._outboxes[peer]
                # Only a refusal shows that its host answers, and that it does not.
                self._lose(peer, isinstance(error, ConnectionRefusedError))
                return
            await sleep(pause := min(2 * pause, PROBE_SECONDS))

    async def _dial(self, peer: int) -> Connection | None:
        """None if it is to be tried again."""
        socket_name, address = self._contacts[peer]
        if address is None:
            with suppress(BlockingIOError):
                if sock := sockets.try_connect(socket_name):
                    return Connection(sock)
                raise ConnectionRefusedError
            return None
        secret = listeners_secret(self._secret, "agent", peer)
        try:
            connection = await call(address, secret, clock.now() + self._silence)
        except (ConnectionResetError, BrokenPipeError):
            return None
        except TimeoutError:  # The kernel of a process that is only stopped still answers.
            (await sockets.dial(address, clock.now() + PROBE_SECONDS)).close()
            return None
        connection.deadline = math.inf
        sockets.keep_alive(connection.socket, self._silence, also_when_sending=True)
        return connection

    async def _send_until_closed(self, connection: Connection, outbox: _Outbox) -> None:
        outbox.connection = connection
        try:
            for message in ({"rank": self.rank}, *outbox.latest.values()):
                self._post(connection, message)
            # After a bad record, too, a new connection makes up for what was lost.
            with suppress(ConnectionError, _core.TlsError):
                await connection.receive()
        finally:
            outbox.connection = None
            connection.close()

    def _serve(self, connection: Connection, hello: ControlMessage) -> Coroutine[Any, Any, None]:
        task = self._listen(hello["rank"], connection)
        self._tasks.add(task)
        return task

    async def _listen(self, peer: int, connection: Connection) -> None:
        connection.deadline = math.inf
        try:
            while True:
                try:
                    message = await connection.receive()
                except OSError:
                    return
                self.heard_at[peer] = clock.now()
                if (recipient := self.recipients.get(name := message["to"])) is not None:
                    recipient.receive(peer, message)
                elif message["kind"] != "left":
                    self.send(peer, name, {"to": name, "kind": "left"})
        finally:
            connection.close()

    def _watch_another(self) -> None:
        unwatched = self._lifelines.keys() - self._watched
        if unwatched:
            self._watch(min(unwatched, key=lambda peer: (peer < self.rank, peer)))

    def _watch(self, peer: int) -> None:
        async def watch() -> None:
            await ready(self._lifelines[peer], READABLE, math.inf)
            self._lose(peer, True)
            self._watch_another()

        if peer in self._lifelines and peer not in self._watched:
            self._watched.add(peer)
            self.spawn(watch())

    def _lose(self, peer: int, is_dead: bool) -> None:
        if is_dead:
            self.dead.add(peer)
        for reference in self.recipients.valuerefs():
            if (recipient := reference()) is not None:
                recipient.lose(peer, is_dead)

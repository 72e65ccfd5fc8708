"""JSON messages over a connection, and the calling and admitting of those who know a secret."""

import json
import math
import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from plait._runtime.net import clock, sockets
from plait._runtime.net.authentication import authenticate_caller, authenticate_listener
from plait._runtime.net.reactor import READABLE, Reactor, Task, ready, sleep
from plait._runtime.net.stream import Stream
from plait._util.descriptors import SHORTAGES, ShortageError

ControlMessage = dict[str, Any]

MAX_MESSAGE_BYTES = 16 << 20
# A stranger gets this long to prove itself, and beyond this many the oldest makes room.
HANDSHAKE_SECONDS = 10.0
MAX_UNAUTHENTICATED = 128
# Another thread may be about to close some files.
SHORTAGE_SECONDS = 0.25


class Connection(Stream):
    """A stream that carries JSON messages."""

    def post(self, message: ControlMessage) -> bool:
        """Queue a message. Returns whether a `flush` has to be started for it."""
        data = json.dumps(message).encode()
        return self.queue(len(data).to_bytes(4, "little") + data)

    async def send(self, message: ControlMessage, fds: Sequence[int] = ()) -> None:
        self.post(message)
        await self.flush(fds)

    async def receive(self) -> ControlMessage:
        length = int.from_bytes(await self.read(4), "little")
        try:
            message = json.loads(await self.read(length)) if length <= MAX_MESSAGE_BYTES else None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise ConnectionError("not a message of Plait's")
        return message


async def call(
    address: sockets.Address, secret: bytes, deadline: float, from_port: int = 0
) -> Connection:
    """A TCP connection to someone who knows the secret."""
    connection = Connection(await sockets.dial(address, deadline, from_port), deadline)
    try:
        await authenticate_listener(connection, secret)
    except BaseException:
        connection.close()
        raise
    return connection


def _give_up(shortage: ShortageError) -> None:
    raise shortage


async def admit(
    reactor: Reactor,
    listener: socket.socket,
    secret: bytes,
    serve: Callable[[Connection, ControlMessage], Coroutine[Any, Any, None]],
    on_shortage: Callable[[ShortageError], None] = _give_up,
) -> None:
    """Hand each caller who has proved itself to `serve`, with its first message."""
    # The kernel vouches at once for a caller on a Unix socket, so only on TCP are any dropped.
    is_tcp = listener.family != socket.AF_UNIX
    patience = HANDSHAKE_SECONDS if is_tcp else math.inf
    short_since = math.inf
    unauthenticated: dict[Connection, Task] = {}

    async def greet(connection: Connection) -> None:
        hello = None
        try:
            await authenticate_caller(connection, secret)
            hello = await connection.receive()
        except OSError:
            return
        except ShortageError as shortage:  # no room for the descriptors that the caller has sent
            on_shortage(shortage)
            return
        finally:
            del unauthenticated[connection]
            if hello is None:
                connection.close()
        reactor.spawn(serve(connection, hello))

    with listener:
        while True:
            await ready(listener, READABLE, math.inf)
            try:
                sock = sockets.adopt(listener.accept()[0])
                connection = Connection(sock, clock.now() + patience)
            except OSError as error:  # it has gone again, or we have no descriptor to spare
                if error.errno in SHORTAGES:
                    short_since = min(short_since, clock.now())
                    if clock.now() > short_since + SHORTAGE_SECONDS:
                        if is_tcp and unauthenticated:
                            reactor.cancel(next(iter(unauthenticated.values())))
                        else:
                            on_shortage(ShortageError(code=error.errno))
                await sleep(0.01)
                continue
            short_since = math.inf
            if is_tcp and len(unauthenticated) >= MAX_UNAUTHENTICATED:
                reactor.cancel(next(iter(unauthenticated.values())))
            unauthenticated[connection] = greet(connection)
            reactor.spawn(unauthenticated[connection])

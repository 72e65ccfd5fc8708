"""JSON messages over a connection, and the check of who is at its other end."""

import errno
import hmac
import json
import math
import os
import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from plait._runtime.net import clock, sockets
from plait._runtime.net.reactor import READABLE, WRITABLE, Reactor, Task, ready, sleep
from plait._util.descriptors import SHORTAGES, ShortageError

ControlMessage = dict[str, Any]

MAX_MESSAGE_BYTES = 16 << 20
MAX_FDS = 200  # in one message; the kernel takes 253
# A stranger gets this long to prove itself, and beyond this many the oldest makes room.
HANDSHAKE_SECONDS = 10.0
MAX_UNAUTHENTICATED = 128
# Another thread may be about to close some files.
SHORTAGE_SECONDS = 0.25

GREETING = b"plait\0\0\1"
NONCE_BYTES = PROOF_BYTES = 32


class WrongSecretError(ConnectionError):
    """The other end speaks our protocol, but does not share our secret."""


class Connection:
    """A socket that carries JSON messages. It reads no byte beyond one, so it can be handed on."""

    def __init__(self, sock: socket.socket, deadline: float = math.inf) -> None:
        self.socket, self.deadline = sock, deadline
        self.is_unix = sock.family == socket.AF_UNIX
        self.fds: list[int] = []  # all that have arrived; they are closed with the connection
        self._unsent = bytearray()
        if not self.is_unix:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        self.socket.close()
        while self.fds:
            os.close(self.fds.pop())

    def post(self, message: ControlMessage) -> bool:
        """Queue a message. Returns whether a `flush` has to be started for it."""
        data, was_idle = json.dumps(message).encode(), not self._unsent
        self._unsent += len(data).to_bytes(4, "little") + data
        return was_idle

    async def flush(self, fds: Sequence[int] = ()) -> None:
        while self._unsent:
            try:
                if fds:
                    sent, fds = socket.send_fds(self.socket, [self._unsent], fds), ()
                else:
                    sent = self.socket.send(self._unsent, socket.MSG_NOSIGNAL)
                del self._unsent[:sent]
            except BlockingIOError:
                await ready(self.socket, WRITABLE, self.deadline)
            except OSError as error:
                if error.errno != errno.ETOOMANYREFS:
                    raise
                # All of the user's descriptors in flight count against this process's limit.
                if clock.now() > self.deadline:
                    raise ShortageError from None
                await sleep(0.01)

    async def send(self, message: ControlMessage, fds: Sequence[int] = ()) -> None:
        self.post(message)
        await self.flush(fds)

    async def receive(self) -> ControlMessage:
        length = int.from_bytes(await self._read(4), "little")
        try:
            message = json.loads(await self._read(length)) if length <= MAX_MESSAGE_BYTES else None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise ConnectionError("not a message of Plait's")
        return message

    async def client_handshake(self, secret: bytes) -> None:
        """Prove to the listener that we know the secret, and have it prove the same."""
        challenge = await self._read(len(GREETING) + NONCE_BYTES)
        if not challenge.startswith(GREETING):
            raise ConnectionError("something else than Plait is listening there")
        nonce = os.urandom(NONCE_BYTES)
        await self._write(nonce + derive(secret, b"dial", challenge, nonce))
        _verify(await self._read(PROOF_BYTES), derive(secret, b"accept", challenge, nonce))

    async def server_handshake(self, secret: bytes) -> None:
        """The listener's half of the handshake. On a Unix socket the kernel vouches instead."""
        if self.is_unix:
            if not sockets.is_same_user(self.socket):
                raise ConnectionError("another user's process")
            return
        challenge = GREETING + os.urandom(NONCE_BYTES)
        await self._write(challenge)
        nonce = await self._read(NONCE_BYTES)
        try:
            _verify(await self._read(PROOF_BYTES), derive(secret, b"dial", challenge, nonce))
        except WrongSecretError:
            await self._write(bytes(PROOF_BYTES))
            raise
        await self._write(derive(secret, b"accept", challenge, nonce))

    async def _write(self, data: bytes) -> None:
        self._unsent += data
        await self.flush()

    async def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            try:
                part, fds, flags, _ = socket.recv_fds(self.socket, size - len(data), MAX_FDS)
            except BlockingIOError:
                await ready(self.socket, READABLE, self.deadline)
                continue
            self.fds += fds
            for fd in fds:
                os.set_inheritable(fd, False)
            if flags & socket.MSG_CTRUNC:
                raise ShortageError
            if not part:
                raise ConnectionResetError("the connection was closed")
            data += part
        return bytes(data)


async def call(address: sockets.Address, secret: bytes, deadline: float) -> Connection:
    """A TCP connection to someone who knows the secret."""
    connection = Connection(await sockets.dial(address, deadline), deadline)
    try:
        await connection.client_handshake(secret)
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
            await connection.server_handshake(secret)
            hello = await connection.receive()
        except OSError:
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


def derive(secret: bytes, *parts: bytes) -> bytes:
    return hmac.digest(secret, b"".join(parts), "sha256")


def _verify(proof: bytes, expected: bytes) -> None:
    if not hmac.compare_digest(proof, expected):
        raise WrongSecretError("the other end has another secret")

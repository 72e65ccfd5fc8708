"""Bytes and descriptors over a socket, plain or through TLS."""

import errno
import math
import os
import socket
from collections.abc import Sequence
from contextlib import suppress

from plait import _core
from plait._runtime.net import clock
from plait._runtime.net.reactor import READABLE, WRITABLE, ready, sleep
from plait._util.descriptors import ShortageError

MAX_FDS = 200  # in one message; the kernel takes 253


class Stream:
    """It reads no byte beyond those asked for, or beyond their record, so it can be handed on.

    A bad record raises `_core.TlsError`. That is an OSError, but no ConnectionError: it does not
    show that the peer has gone.
    """

    def __init__(self, sock: socket.socket, deadline: float = math.inf) -> None:
        self.socket, self.deadline = sock, deadline
        self.is_unix = sock.family == socket.AF_UNIX
        self.tls: _core.TlsSession | None = None
        self.fds: list[int] = []  # all that have arrived; they are closed with the stream
        self._unsent = bytearray()
        if not self.is_unix:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        self.socket.close()
        while self.fds:
            os.close(self.fds.pop())

    def queue(self, data: bytes) -> bool:
        """Returns whether a `flush` has to be started for it."""
        was_idle = not self._unsent
        if self.tls:
            with suppress(_core.TlsError):  # after a bad record, which its reader reports
                self.tls.encrypt(data)
            data = self.tls.take_outgoing()
        self._unsent += data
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

    async def write(self, data: bytes) -> None:
        self.queue(data)
        await self.flush()

    async def peek(self) -> bytes:
        """The socket's next byte, which stays unread. It is empty at the end."""
        await ready(self.socket, READABLE, self.deadline)
        return self.socket.recv(1, socket.MSG_PEEK)

    async def read(self, size: int) -> bytes:
        if self.tls is None:
            return await self._read_socket(size)
        data = bytearray()
        while len(data) < size:
            try:
                part = self.tls.decrypt(size - len(data))
            except _core.TlsError:
                self.send_alert(self.tls)
                raise
            if part:
                data += part
            else:
                self.tls.feed(await self._read_socket(self.tls.missing_bytes))
        return bytes(data)

    def send_alert(self, tls: _core.TlsSession) -> None:
        """Tell the other end why TLS has failed, lest it take the closing for this rank's end."""
        self._unsent += tls.take_outgoing()
        with suppress(OSError):
            del self._unsent[: self.socket.send(self._unsent, socket.MSG_NOSIGNAL)]

    async def _read_socket(self, size: int) -> bytes:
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

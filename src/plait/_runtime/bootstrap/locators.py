"""The ways to find a rendezvous's leader. Its Unix socket is always tried before TCP."""

import errno
import json
import os
import socket
from collections.abc import Collection, Sequence
from typing import Any

from plait._runtime.net import clock, sockets
from plait._runtime.net.authentication import WrongSecretError
from plait._runtime.net.connection import Connection, ControlMessage, call
from plait.errors import ArgumentError

LEADER_KEY = "plait/leader"
# Ranks on the leader's host mostly arrive within this time, and then nobody needs TCP.
LOCAL_SECONDS = 0.05
NO_TOKEN_SECONDS = 2.0
DIAL_SECONDS = 5.0


class HostLocator:
    """A Unix socket alone."""

    secret = b""
    hint = warning = ""
    grace = 1.0

    def __init__(self, socket_name: str) -> None:
        self._socket_name = socket_name
        self._is_local = False  # at the last attempt, even if the leader's backlog was full

    def open(self) -> socket.socket | None:
        try:
            return sockets.listen_at(self._socket_name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return None

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        return None

    async def reach(self, waited: float, deadline: float) -> Connection | None:
        try:
            sock = sockets.try_connect(self._socket_name)
        except BlockingIOError:
            self._is_local = True
            return None
        self._is_local = sock is not None
        return None if sock is None else Connection(sock)

    def departed(self, ranks: Collection[int]) -> set[int]:
        return set()


class ListenerLocator(HostLocator):
    """The locator after the address exchange, when each rank has a Unix socket of its own."""

    grace = 5.0  # A rank that has not departed is known to be on its way.

    def __init__(
        self, socket_names: Sequence[str], leader: int, own_listener: socket.socket
    ) -> None:
        super().__init__(socket_names[leader])
        self._socket_names, self._own_listener = socket_names, own_listener

    def open(self) -> socket.socket | None:
        return self._own_listener

    def departed(self, ranks: Collection[int]) -> set[int]:
        return {rank for rank in ranks if sockets.is_deserted(self._socket_names[rank])}


class AddressLocator(HostLocator):
    """The address and port of rank 0, for a job that may span hosts. TCP needs the token."""

    def __init__(self, socket_name: str, address: sockets.Address, token: str | None) -> None:
        super().__init__(socket_name)
        self._address, self.secret = address, (token or "").encode()
        self._opened = self._checked = False
        self._advice = f"ranks on other hosts than {address[0]} need the same PLAIT_TOKEN as rank 0"
        self.hint = f" at {address[0]}, port {address[1]}; {self._advice}"

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        if self._opened or not (self.secret and missing and waited > LOCAL_SECONDS):
            return None
        listener, self._opened = sockets.listen_on("", self._address[1]), True
        return listener

    async def reach(self, waited: float, deadline: float) -> Connection | None:
        connection = await super().reach(waited, deadline)
        if self._is_local or waited < LOCAL_SECONDS:
            return connection
        if self.secret:
            try:
                return await call(self._address, self.secret, _soon(deadline))
            except WrongSecretError:
                raise ArgumentError(f"PLAIT_TOKEN is not rank 0's; {self._advice}") from None
            except OSError:
                return None
        if waited > NO_TOKEN_SECONDS and not self._checked:
            self._checked = True
            if sockets.is_elsewhere(self._address[0]):
                raise ArgumentError(f"PLAIT_TOKEN is not set; {self._advice}")
        return None


class StoreLocator(HostLocator):
    """A locator through any key-value store, where the leader leaves the job's secret.

    It listens on TCP only when a rank says that it cannot reach the Unix socket. A store may still
    hold the record of an earlier rendezvous. That is harmless: its leader stopped listening before
    anyone could start the next, so readers try again until the record is replaced.
    """

    def __init__(self, store: Any, rank: int, interface: str | None, key: str = LEADER_KEY) -> None:
        can_write = hasattr(store, "set") or hasattr(store, "__setitem__")
        if not (can_write and hasattr(store, "get")):
            raise ArgumentError(
                f"store is of type {type(store).__name__}; "
                "allowed: an object with set(key, value) and get(key), or a mapping"
            )
        super().__init__(sockets.fresh_socket_name())
        self._store, self._rank, self._interface, self._key = store, rank, interface, key
        self.secret = os.urandom(32)
        self._record: ControlMessage = {"place": self._socket_name}
        self._looked = 0.0
        self._asked: str | None = None

    def open(self) -> socket.socket | None:
        listener = super().open()
        self._record["secret"] = self.secret.hex()
        # The leader may read its own rank's answer, and a store's `get` may block until it has one.
        self._write(f"plait/{self._socket_name}/{self._rank}", {"far": False})
        self._write(self._key, self._record)
        return listener

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        if "port" in self._record or waited < self._looked + LOCAL_SECONDS:
            return None
        self._looked = waited
        answers = (self._read(f"plait/{self._socket_name}/{rank}") for rank in sorted(missing))
        remote = next((answer for answer in answers if answer and answer["far"]), None)
        if remote is None:
            return None
        listener = sockets.listen_on("", 0)
        host = (
            self._own_address()
            or (remote["address"] and sockets.address_towards(remote["address"]))
            or socket.gethostname()
        )
        self._record |= {"host": host, "port": listener.getsockname()[1]}
        self._write(self._key, self._record)
        return listener

    async def reach(self, waited: float, deadline: float) -> Connection | None:
        record = self._read(self._key)
        if record is None:
            return None
        self._socket_name, self.secret = record["place"], bytes.fromhex(record["secret"])
        connection = await super().reach(waited, deadline)
        if self._asked != self._socket_name:
            # A local rank answers too, since the leader's `get` may block until it does.
            self._asked = self._socket_name
            is_remote = not self._is_local
            answer = {"far": is_remote, "address": self._own_address() if is_remote else None}
            self._write(f"plait/{self._socket_name}/{self._rank}", answer)
        if self._is_local or "port" not in record:
            return connection
        self.hint = (
            f" at {record['host']}, port {record['port']}; PLAIT_INTERFACE picks its address"
        )
        try:
            return await call((record["host"], record["port"]), self.secret, _soon(deadline))
        except OSError:
            return None

    def _own_address(self) -> str | None:
        """That of the interface asked for, or else the one that reaches the store."""
        if self._interface:
            return self._interface
        store = self._store
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        host = getattr(store, "host", None)
        return sockets.address_towards(host) if isinstance(host, str) else None

    def _write(self, key: str, message: ControlMessage) -> None:
        write = self._store.set if hasattr(self._store, "set") else self._store.__setitem__
        write(key, json.dumps(message).encode())

    def _read(self, key: str) -> ControlMessage | None:
        # PyTorch's `get` blocks, and heeds neither our deadline nor Ctrl-C.
        if hasattr(self._store, "check") and not self._store.check([key]):
            return None
        try:
            text = self._store.get(key)
        except (KeyError, FileNotFoundError):
            return None
        return json.loads(text) if text else None


def _soon(deadline: float) -> float:
    return min(deadline + 1, clock.now() + DIAL_SECONDS)

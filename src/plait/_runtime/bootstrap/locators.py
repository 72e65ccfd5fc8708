"""The ways to find a meeting's leader. Its Unix socket is always tried before TCP."""

import errno
import json
import os
import socket
from collections.abc import Collection, Sequence
from typing import Any

from plait._runtime.net import clock, sockets
from plait._runtime.net.connection import Card, Channel, WrongSecretError, call
from plait.errors import ArgumentError

NOTE_KEY = "plait/leader"
# Ranks on the leader's host mostly arrive within this time, and then nobody needs TCP.
LOCAL_SECONDS = 0.05
NO_TOKEN_SECONDS = 2.0
DIAL_SECONDS = 5.0


class HostVenue:
    """A Unix socket alone."""

    secret = b""
    hint = doubt = ""

    def __init__(self, place: str) -> None:
        self._place = place
        self._is_near = False  # at the last attempt, even if the leader's backlog was full

    def open(self) -> socket.socket | None:
        try:
            return sockets.listen_at(self._place)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return None

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        return None

    async def reach(self, waited: float, deadline: float) -> Channel | None:
        try:
            sock = sockets.knock(self._place)
        except BlockingIOError:
            self._is_near = True
            return None
        self._is_near = sock is not None
        return None if sock is None else Channel(sock)

    def departed(self, ranks: Collection[int]) -> set[int]:
        return set()


class DoorVenue(HostVenue):
    """After the roll call, when every rank listens at its place until this meeting is over."""

    def __init__(self, places: Sequence[str], leader: int, own_door: socket.socket) -> None:
        super().__init__(places[leader])
        self._places, self._own_door = places, own_door

    def open(self) -> socket.socket | None:
        return self._own_door

    def departed(self, ranks: Collection[int]) -> set[int]:
        return {rank for rank in ranks if sockets.is_deserted(self._places[rank])}


class AddressVenue(HostVenue):
    """The address and port of rank 0, for a job that may span hosts. TCP needs the token."""

    def __init__(self, place: str, address: sockets.Address, token: str | None) -> None:
        super().__init__(place)
        self._address, self.secret = address, (token or "").encode()
        self._opened = self._checked = False
        self._advice = f"ranks on other hosts than {address[0]} need the same PLAIT_TOKEN as rank 0"
        self.hint = f" at {address[0]}, port {address[1]}; {self._advice}"

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        if self._opened or not (self.secret and missing and waited > LOCAL_SECONDS):
            return None
        self._opened = True
        return sockets.listen_on("", self._address[1])

    async def reach(self, waited: float, deadline: float) -> Channel | None:
        channel = await super().reach(waited, deadline)
        if self._is_near or waited < LOCAL_SECONDS:
            return channel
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


class StoreVenue(HostVenue):
    """Any key-value store. The leader leaves a note there, with the job's secret.

    It listens on TCP only when a rank says that it cannot reach the Unix socket. A store may still
    hold the note of an earlier meeting. That is harmless: its leader stopped listening before
    anyone could start the next, so readers try again until the note is replaced.
    """

    def __init__(self, store: Any, rank: int, interface: str | None) -> None:
        can_write = hasattr(store, "set") or hasattr(store, "__setitem__")
        if not (can_write and hasattr(store, "get")):
            raise ArgumentError(
                f"store is of type {type(store).__name__}; "
                "allowed: an object with set(key, value) and get(key), or a mapping"
            )
        super().__init__(sockets.fresh_place())
        self._store, self._rank, self._interface = store, rank, interface
        self.secret = os.urandom(32)
        self._note: Card = {"place": self._place, "secret": self.secret.hex()}
        self._looked = 0.0
        self._asked: str | None = None

    def open(self) -> socket.socket | None:
        listener = super().open()
        self._write(NOTE_KEY, self._note)
        return listener

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        if "port" in self._note or waited < self._looked + LOCAL_SECONDS:
            return None
        self._looked = waited
        answers = (self._read(f"plait/{self._place}/{rank}") for rank in sorted(missing))
        far = next((answer for answer in answers if answer and answer["far"]), None)
        if far is None:
            return None
        listener = sockets.listen_on("", 0)
        host = (
            self._own_address()
            or (far["address"] and sockets.address_towards(far["address"]))
            or socket.gethostname()
        )
        self._note |= {"host": host, "port": listener.getsockname()[1]}
        self._write(NOTE_KEY, self._note)
        return listener

    async def reach(self, waited: float, deadline: float) -> Channel | None:
        note = self._read(NOTE_KEY)
        if note is None:
            return None
        self._place, self.secret = note["place"], bytes.fromhex(note["secret"])
        channel = await super().reach(waited, deadline)
        if self._asked != self._place:
            # A near rank answers too, since the leader's `get` may block until it does.
            self._asked = self._place
            is_far = not self._is_near
            answer = {"far": is_far, "address": self._own_address() if is_far else None}
            self._write(f"plait/{self._place}/{self._rank}", answer)
        if self._is_near or "port" not in note:
            return channel
        self.hint = f" at {note['host']}, port {note['port']}; PLAIT_INTERFACE picks its address"
        try:
            return await call((note["host"], note["port"]), self.secret, _soon(deadline))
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

    def _write(self, key: str, card: Card) -> None:
        write = self._store.set if hasattr(self._store, "set") else self._store.__setitem__
        write(key, json.dumps(card).encode())

    def _read(self, key: str) -> Card | None:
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

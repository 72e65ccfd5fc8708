"""The ranks of one host meet at a Unix socket of their leader, and swap descriptors.

The socket is in the abstract namespace and all memory is memfd, so a killed job leaves nothing.
"""

import errno
import json
import math
import os
import select
import socket
import struct
import time
from _blake2 import blake2b
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from plait import errors
from plait.errors import MismatchError, PeerLostError, PlaitError, StallError
from plait.runtime.wording import contrast, name_ranks

PROTOCOL = 1
MESSAGE_BYTES = 1 << 17
FDS_PER_MESSAGE = 200  # the kernel takes 253
# After an error the leader stays a little for latecomers, so that they hear the cause too.
GRACE_SECONDS = 1.0

Card = dict[str, Any]


class Guest(NamedTuple):
    card: Card
    fds: list[int]


class Welcome(NamedTuple):
    """What the leader tells all ranks."""

    terms: Card
    fds: list[int]


class Meeting:
    """Closes every socket and descriptor that it has received, on leaving its `with` block."""

    def __init__(self, rank: int, size: int, timeout: float, agreed: dict[str, str]) -> None:
        self._rank, self._size, self._timeout = rank, size, timeout
        self._agreed = {"version": str(PROTOCOL), "size": str(size), **agreed}
        self._deadline = time.monotonic() + timeout
        self.cleanup = ExitStack()

    def __enter__(self) -> "Meeting":
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def lead(self, place: str, own: Guest, decide: Callable[[list[Guest]], Welcome]) -> Welcome:
        """Gather all guests, and give each what `decide` makes of them."""
        if self._size == 1:
            return decide([own])
        listener = self._socket()
        try:
            listener.bind(_address(place))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return self.attend(lambda: place, own)  # the other rank 0 will report us
        listener.listen(socket.SOMAXCONN)
        links: dict[socket.socket, Guest] = {}
        try:
            # Closed before anyone is answered, so that nobody takes it for the next meeting's.
            with listener:
                self._gather(listener, links)
            guests = sorted(links.values(), key=lambda guest: guest.card["rank"])
            welcome = decide([own, *guests])
        except PlaitError as error:
            for link in links:
                with suppress(OSError):
                    _send(link, {"error": type(error).__name__, "message": str(error)})
            raise
        for link in links:
            # A rank that is lost now is reported by the first call that needs it.
            with suppress(OSError):
                self._hand_over(link, welcome)
        return welcome

    def attend(self, find_place: Callable[[], str | None], own: Guest) -> Welcome:
        link = self._connect(find_place)
        seconds = self._deadline - time.monotonic()
        hello = {"rank": self._rank, "agreed": self._agreed, "seconds": seconds}
        try:
            self._limit(link)
            _send(link, own.card | hello, own.fds)
            answer = self._receive(link)
            if "error" in answer.card:
                raise getattr(errors, answer.card["error"])(answer.card["message"])
            fds: list[int] = []
            while len(fds) < answer.card["fds"]:
                fds += self._receive(link).fds
                _send(link, {})
            return Welcome(answer.card["terms"], fds)
        except PlaitError:
            raise
        except TimeoutError:
            raise StallError(f"rank 0 did not answer at start-up {self._within}") from None
        except ConnectionError:
            raise PeerLostError("rank 0 left during start-up") from None

    @property
    def _within(self) -> str:
        return f"within the timeout of {self._timeout:g} s"

    def _gather(self, listener: socket.socket, links: dict[socket.socket, Guest]) -> None:
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        connected: dict[int, socket.socket] = {}
        fault: PlaitError | None = None
        while len(links) < self._size - 1 and (left := self._deadline - time.monotonic()) > 0:
            for fd, _ in poller.poll(min(left, 60) * 1000):
                if fd == listener.fileno():
                    link = self.cleanup.enter_context(listener.accept()[0])
                    if _same_user(link):
                        connected[link.fileno()] = link
                        poller.register(link, select.POLLIN)
                    else:
                        link.close()
                elif not self._greet(connected[fd], links):
                    poller.unregister(fd)
                    if guest := links.get(connected[fd]):
                        fault = PeerLostError(f"rank {guest.card['rank']} left during start-up")
            if fault := fault or self._conflict(links):
                self._deadline = min(self._deadline, time.monotonic() + GRACE_SECONDS)
        if fault := self._conflict(links) or fault:
            raise fault
        if missing := self._missing(links):
            raise StallError(f"{name_ranks(missing)} did not join {self._within}")

    def _greet(self, link: socket.socket, links: dict[socket.socket, Guest]) -> bool:
        """Read a hello. False if the link has closed, or is not a rank's."""
        try:
            guest = self._receive(link)
            if link in links or not {"rank", "agreed", "seconds"} <= guest.card.keys():
                return False
        except (ConnectionError, ValueError, AttributeError):
            return False
        links[link] = guest
        self._deadline = min(self._deadline, time.monotonic() + guest.card["seconds"])
        return True

    def _missing(self, links: dict[socket.socket, Guest]) -> set[int]:
        return set(range(1, self._size)) - {guest.card["rank"] for guest in links.values()}

    def _conflict(self, links: dict[socket.socket, Guest]) -> MismatchError | None:
        agreed = {0: self._agreed}
        for card, _ in links.values():
            if card["rank"] in agreed:
                missing = self._missing(links)
                absent = f", and none as {name_ranks(missing)}" if missing else ""
                return MismatchError(f"two processes joined as rank {card['rank']}{absent}")
            agreed[card["rank"]] = card["agreed"]
        for name, own in self._agreed.items():
            if any(settings.get(name) != own for settings in agreed.values()):
                values = {rank: f"{name} {settings.get(name)}" for rank, settings in agreed.items()}
                return MismatchError(f"ranks must start with the same {name}: {contrast(values)}")
        return None

    def _hand_over(self, link: socket.socket, welcome: Welcome) -> None:
        self._limit(link)
        _send(link, {"terms": welcome.terms, "fds": len(welcome.fds)})
        for start in range(0, len(welcome.fds), FDS_PER_MESSAGE):
            _send(link, {}, welcome.fds[start : start + FDS_PER_MESSAGE])
            self._receive(link)  # descriptors in flight count against the user's limit

    def _connect(self, find_place: Callable[[], str | None]) -> socket.socket:
        link = self._socket()
        pause = 0.0002
        while (place := find_place()) is None or link.connect_ex(_address(place)):
            if time.monotonic() > self._deadline:
                raise StallError(f"rank 0 did not join {self._within}")
            time.sleep(pause)
            pause = min(pause * 1.1, 0.05)
        if not _same_user(link):
            raise PlaitError("another user's process is listening where rank 0 should be")
        return link

    def _socket(self) -> socket.socket:
        return self.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))

    def _limit(self, link: socket.socket) -> None:
        seconds = max(self._deadline - time.monotonic(), 0) + 2 * GRACE_SECONDS
        link.settimeout(None if math.isinf(seconds) else min(seconds, 1e8))

    def _receive(self, link: socket.socket) -> Guest:
        data, fds, flags, _ = socket.recv_fds(link, MESSAGE_BYTES, FDS_PER_MESSAGE)
        for fd in fds:
            self.cleanup.callback(os.close, fd)
            os.set_inheritable(fd, False)
        if flags & socket.MSG_CTRUNC:
            raise PlaitError(f"rank {self._rank} has too many open files; raise `ulimit -n`")
        if not data:
            raise ConnectionResetError
        return Guest(json.loads(data), fds)


def fresh_place() -> str:
    return os.urandom(16).hex()


def _address(place: str) -> str:
    return f"\0plait-{os.geteuid()}-{blake2b(place.encode(), digest_size=16).hexdigest()}"


def _same_user(link: socket.socket) -> bool:
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())


def _send(link: socket.socket, card: Card, fds: list[int] | None = None) -> None:
    socket.send_fds(link, [json.dumps(card).encode()], fds or [])

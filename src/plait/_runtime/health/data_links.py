"""The opening of a communicator's data links to other hosts, and of further lanes for them."""

import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import NamedTuple

from plait import _core
from plait._runtime.net import sockets
from plait._runtime.net.connection import HANDSHAKE_SECONDS, Connection, ControlMessage
from plait._runtime.net.reactor import Task
from plait._runtime.settings import Settings

# Of one process. So many flows fill any network, and the number of descriptors stays bounded.
MAX_STRIPED_LINKS = 32

_striped_links = threading.Semaphore(MAX_STRIPED_LINKS)

Answered = tuple[Connection, ControlMessage]


class Network(NamedTuple):
    """What the links need of the control plane."""

    ask: Callable[[int, ControlMessage, float, int], Awaitable[Answered]]
    dial: Callable[[int, ControlMessage], Awaitable[Answered | None]]  # until the peer is lost
    probe: Callable[[int], Awaitable[None]]
    spawn: Callable[[Task], None]
    requests: int  # the socket to which the engine sends the ranks whose links want lanes


class DataLinks:
    """It belongs to the control plane's thread. When two ranks dial at once, the lower one wins."""

    def __init__(
        self, rank: int, engine: _core.Engine, settings: Settings, network: Network
    ) -> None:
        self._rank, self._engine, self._settings, self._network = rank, engine, settings, network
        self.linked: set[int] = set()
        self._dialling: set[int] = set()
        self._first_ports: dict[int, int] = {}  # from which each link was dialled
        self._striped: set[int] = set()
        self._dialling_lanes: set[int] = set()

    async def open(self, peer: int) -> None:
        if peer in self.linked or peer in self._dialling:
            return
        self._dialling.add(peer)
        hello = {"purpose": "data", "card": self._engine.card(peer).hex()}
        if not self._engine.stopped and (answered := await self._network.dial(peer, hello)):
            connection, answer = answered
            self._first_ports[peer] = connection.socket.getsockname()[1]
            self._attach(peer, connection, 0, answer["card"])

    async def accept(self, peer: int, connection: Connection, hello: ControlMessage) -> None:
        taken = peer in self.linked or (peer in self._dialling and self._rank < peer)
        card, port = self._engine.card(peer), connection.socket.getpeername()[1]
        accepted = not (taken or self._engine.stopped)  # a stopped engine has no card
        await connection.send({"accepted": accepted, "card": card.hex()})
        if accepted:
            self._first_ports[peer] = port
            self._attach(peer, connection, 0, hello["card"])

    async def open_lanes(self, peer: int) -> None:
        if peer in self._striped or not self._reserve(peer):
            return
        self._dialling_lanes.add(peer)
        if await self._open_lane(peer, 1):
            for lane in range(2, _core.MAX_LANES):
                self._network.spawn(self._open_lane(peer, lane))

    async def _open_lane(self, peer: int, lane: int) -> bool:
        """A link does without a lane that cannot be had."""
        # Some networks choose a path by a port's low bits, and Linux picks only even ports.
        port = self._first_ports[peer] + lane
        with suppress(OSError):
            hello = {"purpose": "lane", "lane": lane}
            connection, answer = await self._network.ask(peer, hello, HANDSHAKE_SECONDS, port)
            with closing(connection):
                if answer["accepted"]:
                    await connection.send({})
                    self._attach(peer, connection, lane)
                    return True
        return False

    async def accept_lane(self, peer: int, connection: Connection, hello: ControlMessage) -> None:
        has_won = peer in self._dialling_lanes and self._rank < peer
        accepted = peer in self.linked and not has_won and self._reserve(peer)
        await connection.send({"accepted": accepted})
        if not accepted:
            return
        connection.deadline = math.inf
        sockets.keep_alive(connection.socket, self._silence(), also_when_sending=False)
        try:
            await connection.receive()
        except OSError:  # the peer may already have written to it
            await self._network.probe(peer)
        else:
            self._attach(peer, connection, hello["lane"])

    def close(self) -> None:
        for _ in self._striped:
            _striped_links.release()

    def _reserve(self, peer: int) -> bool:
        if peer not in self._striped and _striped_links.acquire(blocking=False):
            self._striped.add(peer)
        return peer in self._striped

    def _silence(self) -> int:
        return sockets.silence_limit(self._settings.timeout)

    def _attach(self, peer: int, connection: Connection, lane: int, card: str = "") -> None:
        # A rank that is slow to read fills the window, which must not count as silence.
        sockets.keep_alive(connection.socket, self._silence(), also_when_sending=False)
        is_loopback = connection.tls is None
        if not is_loopback:
            sockets.avoid_pacing(connection.socket)
        self.linked.add(peer)
        fd = connection.socket.detach()
        if self._settings.transport == "ofi":
            self._engine.attach_fabric(peer, fd, bytes.fromhex(card))
            return
        requests = None if is_loopback or lane else self._network.requests
        # Without encryption, too, it was TLS that said who is there.
        tls = connection.tls if self._settings.encryption == "on" else None
        self._engine.attach(peer, fd, tls, lane, requests)

"""The control plane: it opens a communicator's TCP links, and passes status reports on."""

import math
import queue
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from plait import _core
from plait._runtime.bootstrap.peer_table import PeerTable
from plait._runtime.bootstrap.rendezvous import (
    ASK_SECONDS,
    LONGEST_ASK_SECONDS,
    cut_link,
    left_early,
)
from plait._runtime.health.data_links import Answered, DataLinks, Network
from plait._runtime.health.gossip import Gossip, neighbours
from plait._runtime.health.status import State, StatusReport, own_report
from plait._runtime.net import clock, sockets
from plait._runtime.net.authentication import WrongSecretError, listeners_secret
from plait._runtime.net.connection import HANDSHAKE_SECONDS, Connection, ControlMessage, admit, call
from plait._runtime.net.reactor import READABLE, Reactor, Task, ready, sleep
from plait._runtime.settings import Settings
from plait._util.text import name_ranks
from plait.errors import PeerLostError, StallError, decode, encode

PROBE_SECONDS = 1.0
LAST_REPORT_SECONDS = 1.0
# Ranks mostly leave together, and then the gaps in the ring need no repair.
REPAIR_SECONDS = 0.1
BOTH_ALIVE = OSError("both ranks are alive")
# What wakes the thread: from the engine, the rank whose link wants lanes, and otherwise NO_RANK.
WAKE_UP, NO_RANK = struct.Struct("i"), -1


class ControlPlane:
    """A communicator's control connections to other hosts, and the thread that keeps them."""

    def __init__(
        self,
        rank: int,
        peer_table: PeerTable,
        listener: socket.socket,
        engine: _core.Engine,
        settings: Settings,
    ) -> None:
        self._rank, self._peer_table, self._engine = rank, peer_table, engine
        self._timeout = settings.timeout
        self._silence = sockets.silence_limit(settings.timeout)
        hosts = peer_table.topology.hosts
        self.gossip = Gossip(len(hosts))
        self._unrequested = {peer for peer, host in enumerate(hosts) if host != hosts[rank]}
        # These belong to the thread.
        self._reactor = Reactor()
        self._control: dict[Connection, int] = {}  # two ranks may have dialled each other
        self._next = (rank + 1) % len(hosts)  # on the ring of those that remain
        self._unconnected = neighbours(rank, len(hosts))
        self._probed: set[int] = set()
        self._ended_in_silence: set[int] = set()
        self._due: bool | None = None  # a report, and whether it is to ask for the others'

        self._requests: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._waker, wakeup = map(sockets.adopt, socket.socketpair())
        network = Network(
            self._ask, self._dial, self._probe, self._reactor.spawn, self._waker.fileno()
        )
        self._links = DataLinks(rank, engine, settings, network)
        self._connected = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(listener, wakeup), name="plait-network", daemon=True
        )
        self._thread.start()

    def connect_neighbours(self) -> None:
        deadline = clock.now() + self._timeout
        while not self._connected.wait(clock.TICK_SECONDS):
            if clock.now() > deadline:
                raise StallError(
                    f"{name_ranks(self._unconnected)} did not connect to rank {self._rank}",
                    ranks=self._unconnected,
                )
        # A neighbour can start and close, and that news can arrive before its answer does.
        reports = self.gossip.reports
        lost = {peer for peer in list(self._unconnected) if reports[peer].state != State.CLOSED}
        if lost and self.gossip.cut:
            raise decode(self.gossip.cut, self._rank)
        if lost:
            raise left_early(set(self.gossip.vanished_at) or lost)

    def connect(self, peers: Iterable[int]) -> None:
        for peer in self._unrequested.intersection(peers):
            self._unrequested.discard(peer)
            self._start(self._links.open, peer)

    def publish(self, asks: bool = False) -> None:
        self._request(lambda: self._schedule_report(asks))

    def probe(self, peer: int) -> None:
        """Find out why a connection has ended."""
        self._start(self._probe, peer)

    def finish(self) -> None:
        """The engine has stopped: tell the others why, and close."""
        self._request(lambda: None)
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _start(self, task: Callable[[int], Task], peer: int) -> None:
        self._request(lambda: self._reactor.spawn(task(peer)))

    def _request(self, request: Callable[[], object]) -> None:
        self._requests.put(request)
        with suppress(OSError):  # it has been woken already, or the thread has ended
            self._waker.send(WAKE_UP.pack(NO_RANK), socket.MSG_NOSIGNAL)

    def _run(self, listener: socket.socket, wakeup: socket.socket) -> None:
        reactor = self._reactor
        try:
            reactor.spawn(self._run_requests(wakeup))
            reactor.spawn(admit(reactor, listener, self._secret_of(self._rank), self._serve))
            for peer in list(self._unconnected):
                reactor.spawn(self._open_control(peer) if peer < self._rank else self._expect(peer))
            while not self._engine.stopped:
                reactor.step()
                self._report_if_due()
        except Exception as error:
            self._engine.stop(
                encode(
                    PeerLostError(
                        f"rank {self._rank} lost its network: {error!r}", ranks=[self._rank]
                    )
                )
            )
        try:
            self._schedule_report(False)
            self._report_if_due()
            for connection in list(self._control):
                connection.deadline = clock.now() + LAST_REPORT_SECONDS
                reactor.run(self._flush(connection))
        finally:
            reactor.cancel_all()
            self._links.close()
            for sock in (self._waker, wakeup):
                sock.close()
            self._connected.set()

    async def _run_requests(self, wakeup: socket.socket) -> None:
        while True:
            await ready(wakeup, READABLE, math.inf)
            for (peer,) in WAKE_UP.iter_unpack(wakeup.recv(4096)):
                if peer != NO_RANK:
                    self._reactor.spawn(self._links.open_lanes(peer))
            while not self._requests.empty():
                self._requests.get()()

    def _schedule_report(self, asks: bool) -> None:
        self._due = asks or bool(self._due)

    def _report_if_due(self) -> None:
        if self._due is not None:
            asks, self._due = self._due, None
            self._spread(self._news(asks))

    def _news(self, asks: bool = False) -> ControlMessage:
        report = own_report(self._engine, self._rank, self._timeout)
        version = self.gossip.reports[self._rank].version + 1
        return {
            "report": report._replace(version=version, linked=tuple(self._links.linked), asks=asks)
        }

    def _spread(self, news: ControlMessage, source: Connection | None = None) -> None:
        if not self.gossip.learn(news):
            return
        for connection in list(self._control):
            if connection is not source:
                self._tell(connection, news)
        report = StatusReport(*news["report"]) if "report" in news else None
        if report and report.asks and report.rank != self._rank:
            self._schedule_report(False)
        if "died" in news:
            self._engine.note_death()
        if "cut" in news or (report and report.state == State.FAILED):
            self._engine.raise_alarm()
        self._note_if_connected()

    def _note_if_connected(self) -> None:
        """Even after a loss the other neighbours are awaited, or they would blame this rank."""
        if self.gossip.cut or all(map(self._has_left, self._unconnected)):
            self._connected.set()

    def _tell(self, connection: Connection, news: ControlMessage) -> None:
        if connection.post(news):
            self._reactor.spawn(self._flush(connection))

    async def _flush(self, connection: Connection) -> None:
        with suppress(OSError):  # the reader of this connection deals with it
            await connection.flush()

    async def _serve(self, connection: Connection, hello: ControlMessage) -> None:
        peer, purpose = hello["rank"], hello["purpose"]
        try:
            if purpose == "probe":
                self._spread(news := self._news())
                await connection.send(news)
                if not self._engine.stopped:
                    self._give_up(peer, BOTH_ALIVE)
            elif purpose == "control":
                await connection.send({"accepted": True})
                await self._listen(peer, connection)
            elif purpose == "data":
                await self._links.accept(peer, connection, hello)
            else:
                await self._links.accept_lane(peer, connection, hello)
        except OSError:
            pass  # the caller tries again, or is found to have gone
        finally:
            connection.close()

    def _secret_of(self, rank: int) -> bytes:
        return listeners_secret(self._peer_table.secret, "links", rank)

    async def _ask(
        self,
        peer: int,
        hello: ControlMessage,
        seconds: float = HANDSHAKE_SECONDS,
        from_port: int = 0,
    ) -> Answered:
        address = self._peer_table.addresses[peer]
        assert address is not None
        connection = await call(address, self._secret_of(peer), clock.now() + seconds, from_port)
        try:
            if hello["purpose"] in ("data", "lane"):  # the peer counts on it once it has answered
                connection.deadline = math.inf
            await connection.send({"rank": self._rank, **hello})
            return connection, await connection.receive()
        except BaseException:
            connection.close()
            raise

    async def _dial(self, peer: int, hello: ControlMessage) -> Answered | None:
        try:
            connection, answer = await self._keep_asking(peer, hello)
        except OSError as error:
            self._give_up(peer, error)
            return None
        if answer["accepted"]:
            return connection, answer
        connection.close()
        return None

    async def _keep_asking(self, peer: int, hello: ControlMessage) -> Answered:
        """A peer that is busy or stopped is tried for as long as the communicator lasts."""
        while True:
            with suppress(TimeoutError, ConnectionResetError, BrokenPipeError):
                return await self._ask(peer, hello)
            await sleep(0.02)

    async def _expect(self, peer: int) -> None:
        """A neighbour that is to dial this rank has a listener for as long as it lives."""
        address, pause = self._peer_table.addresses[peer], ASK_SECONDS
        assert address is not None
        await sleep(pause)
        while peer in self._unconnected and not self._has_left(peer):
            try:
                (await sockets.dial(address, clock.now() + PROBE_SECONDS)).close()
            except OSError as error:
                if isinstance(error, ConnectionRefusedError) and peer in self._unconnected:
                    self._give_up(peer, error)
            await sleep(pause := min(2 * pause, LONGEST_ASK_SECONDS))

    async def _repair_ring(self, lost: int) -> None:
        """Connect to the next rank that remains, so that news still reaches all."""
        await sleep(REPAIR_SECONDS)
        while self._next == lost:
            peer = self._next = (lost + 1) % len(self.gossip.reports)
            if peer == self._rank or peer in self._control.values():
                return
            if not self._has_left(peer):
                with suppress(OSError):
                    connection, _ = await self._keep_asking(peer, {"purpose": "control"})
                    self._reactor.spawn(self._listen(peer, connection))
                    return
                self.gossip.out_of_touch |= {peer}
            lost = peer

    async def _open_control(self, peer: int) -> None:
        if answered := await self._dial(peer, {"purpose": "control"}):
            await self._listen(peer, answered[0])

    async def _listen(self, peer: int, connection: Connection) -> None:
        connection.deadline = math.inf
        self._control[connection] = peer
        for news in self.gossip.all_news():
            self._tell(connection, news)
        is_first_neighbour = peer in self._unconnected
        self._unconnected.discard(peer)
        self._note_if_connected()
        try:
            sockets.keep_alive(connection.socket, self._silence, also_when_sending=True)
            while True:
                self._spread(await connection.receive(), connection)
        except ConnectionError as error:
            # A rank that leaves in good order first tells these, but a reset may destroy that.
            if is_first_neighbour and isinstance(error, ConnectionResetError) and not error.errno:
                self._ended_in_silence.add(peer)
        except OSError as error:
            self._give_up(peer, error)
        finally:
            del self._control[connection]
            connection.close()
        await self._probe(peer)
        self._tell_if_dead(peer)
        await self._repair_ring(peer)

    async def _probe(self, peer: int) -> None:
        if peer in self._probed or self._has_left(peer):
            return
        self._probed.add(peer)
        try:
            connection, news = await self._ask(peer, {"purpose": "probe"}, PROBE_SECONDS)
        except OSError as error:
            self._give_up(peer, error)
            return
        connection.close()
        self._spread(news)
        self._give_up(peer, BOTH_ALIVE)

    def _tell_if_dead(self, peer: int) -> None:
        """Then nobody need wait for its last report."""
        if peer in self._ended_in_silence and peer in self.gossip.vanished_at:
            self._spread({"died": peer})

    def _has_left(self, peer: int) -> bool:
        return self.gossip.reports[peer].state >= State.CLOSED or peer in self.gossip.vanished_at

    def _give_up(self, peer: int, error: OSError) -> None:
        if self._has_left(peer):
            return
        # Its host answers, and it does not. A secret also seems wrong if a byte was changed.
        if isinstance(error, ConnectionError) and not isinstance(error, WrongSecretError):
            self._spread({"vanished": peer})
            self._tell_if_dead(peer)
        else:
            self._spread({"cut": encode(cut_link(self._rank, peer, error.strerror or error))})

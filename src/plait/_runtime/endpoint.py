"""One rank's end of a communicator: how it is set up, and how it ends."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from plait import _core
from plait._runtime import process
from plait._runtime.bootstrap.locators import ListenerLocator
from plait._runtime.bootstrap.peer_table import Listeners, PeerTable
from plait._runtime.bootstrap.rendezvous import Payload, Rendezvous
from plait._runtime.health.lateness import Lateness
from plait._runtime.health.peers import Peers
from plait._runtime.health.status import State
from plait._runtime.health.watchdog import Watchdog, first_failure
from plait._runtime.hooks import ClosedHooks, EngineHooks
from plait._runtime.lineage import Lineage
from plait._runtime.planning.store import FEW_RANKS, PlanStore
from plait._runtime.process import PeerProcess
from plait._runtime.settings import Settings
from plait._runtime.transports import make_engine
from plait._system import memfd_create
from plait._util import hardware
from plait._util.descriptors import naming_shortage
from plait._util.text import name_ranks
from plait.errors import PeerLostError, PlaitError, StallError, decode, encode

# After a loss at start-up, ranks on other hosts get this long to find the one that went first.
LINGER_SECONDS = 0.6

_open: "weakref.WeakSet[Endpoint]" = weakref.WeakSet()


class Loan(NamedTuple):
    """The memory of a child communicator on one host: a segment in its first member's heap."""

    parent: "Endpoint"
    members: list[int]  # as ranks of the parent
    offset: int


class Endpoint:
    """The state behind a Communicator: its engine, planner, watchdog and connections."""

    def __init__(
        self,
        rank: int,
        peer_table: PeerTable,
        settings: Settings,
        origin: Listeners | Loan,
        lineage: Lineage,
    ) -> None:
        """Share memory with the ranks on this host, and connect to the rest."""
        topology = peer_table.topology
        self.rank, self.size = rank, topology.ranks
        self.peer_table, self.settings = peer_table, settings
        self.lineage, self.membership = lineage, lineage.membership
        self.planner = self.lineage.planner(rank, topology)
        self._closing = threading.Lock()
        self._earlier_exception = vars(sys).get("last_value")
        self.process = process.acquire()
        self.allocate, self.lend = self.process.native.allocate, self.process.native.lend
        try:
            if isinstance(origin, Loan):
                self._start(*self._borrow_memory(origin))
            else:
                self._meet(origin)
        except BaseException:
            self.lineage = self.lineage._replace(store=None)  # the traceback may live long
            process.release(self.process)
            raise
        watchdog = self.watchdog
        self.membership.open(lambda: watchdog.timeout, self.engine.note_death)
        _open.add(self)

    @property
    def timeout(self) -> float:
        return self.watchdog.timeout

    @property
    def is_closed(self) -> bool:
        return self._closing.locked()

    @property
    def lifelines(self) -> dict[int, PeerProcess]:
        return self._peers.local

    def _start(self, engine: _core.Engine, local: dict[int, PeerProcess]) -> None:
        rank, settings = self.rank, self.settings
        self.engine = engine
        self._peers = Peers(engine, rank, self.size, local, settings.timeout)
        lateness = Lateness(self.process, rank, self._peers.connect)
        self.watchdog = Watchdog(engine, rank, self._peers, lateness, settings.timeout)
        with _telling_peers(rank, engine.stop):
            self.process.serve(self.size, self.peer_table.topology.crowding > 1)
            if settings.log == "info":
                from plait._runtime.call_log import CallLog

                engine.log = CallLog(rank, self.size)
            if settings.trace:
                from plait._trace.file import start

                name, world_ranks, *_ = self.lineage
                start(engine, settings.trace, name, rank, world_ranks, _core.OPERATIONS)
        engine.hooks = EngineHooks(
            engine,
            self.planner,
            self.lineage.store,
            self.watchdog,
            self._peers,
            self.process.progress,
        )

    def _meet(self, listeners: Listeners) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(listeners.close)
            try:
                self._start(*self._share_memory(listeners))
            except PeerLostError:
                time.sleep(LINGER_SECONDS * self.peer_table.topology.spans_hosts)
                raise
            on_failure.callback(self._let_go_of_peers)
            with _telling_peers(self.rank, self.watchdog.stop):
                self._connect_other_hosts(listeners)
            on_failure.pop_all()

    def _borrow_memory(self, loan: Loan) -> tuple[_core.Engine, dict[int, PeerProcess]]:
        parent, members, offset = loan
        known = parent._peers.local  # read first: it is emptied only after the engine has stopped
        engine = _core.Engine(
            parent.engine,
            self.process.native,
            self.rank,
            self.planner.layout,
            members,
            offset,
            self.peer_table.topology.crowding > 1,
            self.settings.threads,
        )
        return engine, {rank: known[member] for rank, member in enumerate(members)}

    def _share_memory(self, listeners: Listeners) -> tuple[_core.Engine, dict[int, PeerProcess]]:
        hosts, layout = self.peer_table.topology.hosts, self.planner.layout
        local = [peer for peer, host in enumerate(hosts) if host == hosts[self.rank]]
        locator = ListenerLocator(self.peer_table.socket_names, local[0], listeners.unix)
        with (
            listeners.unix,
            Rendezvous(locator, self.rank, local, self.settings.timeout, {}) as rendezvous,
        ):

            def share(payloads: list[Payload]) -> Payload:
                segment = memfd_create("plait-staging")
                rendezvous.callback(os.close, segment)
                os.ftruncate(segment, layout.bytes)
                message = {"identities": [payload.message["identity"] for payload in payloads]}
                fds = [segment, *(fd for payload in payloads for fd in payload.fds)]
                # A child keeps its parent's plan store, where its siblings' plans are too.
                if self.size > FEW_RANKS and not self.lineage.store:
                    fds.append(memfd_create("plait-plans"))
                    rendezvous.callback(os.close, fds[-1])
                return Payload(message, fds)

            native = self.process.native
            own = Payload({"identity": self.process.identity}, [native.heap_fd])
            message, (segment, *fds) = rendezvous.exchange(own, share)
            if len(fds) > len(local):
                with naming_shortage(f"rank {self.rank}"):
                    self.lineage = self.lineage._replace(store=PlanStore(fds.pop()))
            heaps = dict(zip(local, fds, strict=True))
            engine = make_engine(
                native,
                self.rank,
                layout,
                segment,
                [heaps.get(peer, -1) for peer in range(self.size)],
                self.peer_table.topology,
                self.settings,
            )
            if len(hardware.numa_nodes()) > 1:  # else it would only cost time and memory
                engine.touch_staging()
            with _telling_peers(self.rank, engine.stop):
                # No rank begins before all have. The heaps are closed before the lifelines come.
                own = Payload({}, [self.process.lifeline.fileno()])
                lifelines = rendezvous.exchange(
                    own, lambda all: Payload({}, [p.fds[0] for p in all])
                ).fds
                watched = {}
                for peer, identity, fd in zip(local, message["identities"], lifelines, strict=True):
                    watched[peer] = self.process.peer(identity, fd)
                    rendezvous.discard(fd)
        return engine, watched

    def _connect_other_hosts(self, listeners: Listeners) -> None:
        if not self.peer_table.topology.spans_hosts or listeners.tcp is None:
            listeners.close()
            return
        from plait._runtime.health.control_plane import ControlPlane

        control_plane = ControlPlane(
            self.rank, self.peer_table, listeners.tcp, self.engine, self.settings
        )
        self._peers.control_plane = control_plane
        control_plane.connect_neighbours()

    def close(self) -> None:
        """Finish what peers may be waiting for, and leave. Raises if some of that was lost."""
        if not self._closing.acquire(blocking=False):
            return
        try:
            self.engine.announce_closing()
            self.flush()
            self._await_delivery()
        finally:
            self._release()
        if self.engine.has_lost_work and not self.engine.has_raised:
            raise self.watchdog.error()

    def flush(self) -> None:
        """Wait for the pending work that peers need."""
        for work in self.engine.works():
            if work._must_finish and not self.engine.stopped:
                self._peers.publish()
                work.wait()

    def announce_closing(self) -> None:
        """Tell the peers that this rank will make no further call."""
        self.engine.announce_closing()
        self._peers.publish()

    def await_closing_peers(self) -> None:
        """Until all have announced it, or are gone. Raises if one has failed."""
        began, pause = time.monotonic(), 1e-4
        while not self.engine.stopped:
            gone = self._peers.exited() | self._peers.out_of_touch()
            if error := self.failure():
                raise error
            if all(each.state != State.OPEN or each.rank in gone for each in self._peers.reports()):
                return
            # Whoever still waits for this rank does so in vain.
            self.process.native.report_blocked(True, time.monotonic() - began)
            time.sleep(pause := min(2 * pause, 0.02))

    def failure(self) -> PlaitError | None:
        """That of this rank or of a peer, as far as it is known."""
        reports = self._peers.reports()
        if self.engine.stopped:
            return self.watchdog.error() if self.engine.reason else None
        return first_failure(reports)

    def require_peers(self) -> None:
        """For a wait that the engine knows nothing of."""
        if error := self.failure():
            raise error
        if died := self._peers.exited():
            raise PeerLostError(f"{name_ranks(died)} died or exited", ranks=died)

    def _await_delivery(self) -> None:
        """Closing a socket could destroy bytes that the peer's kernel has yet to get."""
        stalled, pause = 0.0, 0.0005
        while (control_plane := self._peers.control_plane) and (
            peers := (snapshot := self.engine.snapshot()).unacknowledged_links
        ):
            if control_plane.gossip.cut:
                raise decode(control_plane.gossip.cut, self.rank)
            if stalled > self.watchdog.timeout:
                raise StallError(
                    f"{name_ranks(peers)} did not take rank {self.rank}'s last bytes", ranks=peers
                )
            time.sleep(pause := min(2 * pause, 0.05))
            # Pauses are added up, so that time spent suspended does not count.
            stalled = 0.0 if set(peers) & set(snapshot.active_links) else stalled + pause

    def abort(self, how: str) -> None:
        """Leave at once. Peers get a PeerLostError."""
        self.watchdog.fail(PeerLostError(f"rank {self.rank} {how}", ranks=[self.rank]))
        self.engine.has_raised = True  # the program has given up its work
        self.close()

    def finalize(self) -> None:
        """Close a communicator that was forgotten."""
        exception = vars(sys).get("last_value")
        try:
            if exception is not self._earlier_exception and not threading.main_thread().is_alive():
                self.abort(f"raised {exception!r}")
            else:
                self.close()
        except PlaitError as error:
            print(f"plait: rank {self.rank} left with work unfinished: {error}", file=sys.stderr)

    def disown(self) -> None:
        self._closing.acquire(blocking=False)
        self.engine.disown()
        if self.lineage.store:
            self.lineage.store.close()
        self._peers.control_plane = None
        self.watchdog.closed_because = (
            "a communicator cannot be used in a forked child; call plait.init() there for a new one"
        )

    def _release(self) -> None:
        self.watchdog.stop("")
        self.engine.settle(True)
        self.process.progress.remove(self.engine)
        self._let_go_of_peers()
        _open.discard(self)
        self.membership.close()
        # The origin may hold the launcher's store, or a listener.
        self.lineage = self.lineage._replace(origin=None, store=None)
        process.release(self.process)

    def _let_go_of_peers(self) -> None:
        self._peers.local = {}
        self.engine.hooks = ClosedHooks(self.watchdog.error())
        self.engine.release()


@contextmanager
def _telling_peers(rank: int, stop: Callable[[str], None]) -> Iterator[None]:
    """Some may be through with their start-up when this rank's fails."""
    try:
        yield
    except PeerLostError as error:
        stop(encode(error))
        raise
    except BaseException as error:
        stop(encode(PeerLostError(f"rank {rank} failed to start: {error!r}", ranks=[rank])))
        raise


def finalize_all() -> None:
    for endpoint in list(_open):
        endpoint.finalize()


def _disown_all() -> None:
    for endpoint in list(_open):
        endpoint.disown()
    _open.clear()


os.register_at_fork(after_in_child=_disown_all)

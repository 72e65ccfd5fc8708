"""One rank's end of a communicator: how it is set up, and how it ends."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from plait import _core
from plait.algorithms.topology import Topology
from plait.errors import PeerLostError, PlaitError
from plait.runtime import machine, process
from plait.runtime.planner import Planner
from plait.runtime.rendezvous import Guest, Meeting, Welcome
from plait.runtime.settings import Settings
from plait.runtime.watch import Watch

ALL_PIPES_BYTES = 2 << 20  # into one rank
MIN_PIPE_BYTES, MAX_PIPE_BYTES = 16 << 10, 256 << 10

_open: "weakref.WeakSet[Endpoint]" = weakref.WeakSet()


class Endpoint:
    def __init__(
        self,
        rank: int,
        size: int,
        settings: Settings,
        find_place: Callable[[], str | None],
        crowded: bool = False,
    ) -> None:
        """Meet the other ranks. `crowded` says that they are known to outnumber their cores."""
        self.rank, self.size, self.settings = rank, size, settings
        self._closing = threading.Lock()
        self._earlier_exception = getattr(sys, "last_value", None)
        with (
            ExitStack() as on_failure,
            Meeting(rank, size, settings.timeout, settings.shared()) as meeting,
        ):
            self._process = process.acquire()
            on_failure.callback(process.release, self._process)
            pidfd = os.pidfd_open(os.getpid())
            meeting.cleanup.callback(os.close, pidfd)
            card = {
                "identity": self._process.identity,
                "cpus": sorted(os.sched_getaffinity(0)),
                "crowded": crowded,
            }
            own = Guest(card, [self._process.native.heap_fd, pidfd])
            if rank:
                welcome = meeting.attend(find_place, own)
            else:
                place = find_place() or ""
                welcome = meeting.lead(place, own, lambda all: self._decide(all, meeting))
            self._start(welcome)
            on_failure.pop_all()
        _open.add(self)

    def _layout(self) -> _core.Layout:
        pipe_bytes = 1 << (ALL_PIPES_BYTES // self.size).bit_length() - 1
        return _core.Layout(
            ranks=self.size,
            flags=max(1024, 4 * self.size),
            half_bytes=self.settings.buffer_size // 8192 * 4096,
            pipe_bytes=min(max(pipe_bytes, MIN_PIPE_BYTES), MAX_PIPE_BYTES),
        )

    def _decide(self, guests: list[Guest], meeting: Meeting) -> Welcome:
        segment = os.memfd_create("plait-staging")
        meeting.cleanup.callback(os.close, segment)
        os.ftruncate(segment, self._layout().bytes)
        cpus = set().union(*(guest.card["cpus"] for guest in guests))
        crowded = len(guests) > len(cpus) or any(guest.card["crowded"] for guest in guests)
        terms = {
            "identities": [guest.card["identity"] for guest in guests],
            "crowded": crowded,
            # A round's chunks should stay in cache, unless each step costs a switch of process.
            "chunk_bytes": machine.cache_bytes() // (1 if crowded else 8),
        }
        return Welcome(terms, [segment, *(fd for guest in guests for fd in guest.fds)])

    def _start(self, welcome: Welcome) -> None:
        terms, (segment, *fds) = welcome
        layout = self._layout()
        self.crowded: bool = terms["crowded"]
        self.progress = self._process.progress
        self.allocate = self._process.native.allocate
        self.planner = Planner(self.rank, Topology.one_host(self.size), self.settings, layout)
        self.engine = _core.Engine(
            self._process.native, self.rank, layout, segment, fds[0::2], self.crowded
        )
        peers = list(map(self._process.peer, terms["identities"], fds[1::2]))
        self.watch = self.engine.watch = Watch(self.engine, self.rank, peers, self.settings.timeout)

    def connect(self, peers: Iterable[int]) -> None:
        """Have the data links to these ranks opened, where they are needed."""

    def publish(self) -> None:
        """Tell ranks on other hosts where this one is."""

    def close(self) -> None:
        """Finish what peers may be waiting for, and leave. Raises if some of that was lost."""
        if not self._closing.acquire(blocking=False):
            return
        try:
            self.engine.announce_closing()
            for work in self.progress.pending():
                if work.engine is self.engine and work.must_finish and not self.engine.stopped:
                    work.wait()
        finally:
            self._release()

    def abort(self, how: str) -> None:
        """Leave at once. Peers get a PeerLostError."""
        self.watch.fail(PeerLostError(f"rank {self.rank} {how}"))
        self.close()

    def finalize(self) -> None:
        """Close a communicator that was forgotten."""
        exception = getattr(sys, "last_value", None)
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
        self.watch.closed_because = (
            "a communicator cannot be used in a forked child; call plait.init() there for a new one"
        )

    def _release(self) -> None:
        self.engine.stop("")
        for work in self.progress.pending():
            work.done()
        self.watch.peers = []
        self.engine.watch = _raiser(self.watch.error())  # also undoes their cycle
        _open.discard(self)
        process.release(self._process)


def _raiser(error: PlaitError) -> Callable[[], None]:
    kind, message = type(error), str(error)

    def refuse() -> None:
        raise kind(message)

    return refuse


def finalize_all() -> None:
    for endpoint in list(_open):
        endpoint.finalize()


def _disown_all() -> None:
    for endpoint in list(_open):
        endpoint.disown()
    _open.clear()


os.register_at_fork(after_in_child=_disown_all)

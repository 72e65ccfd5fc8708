"""What the communicators of one process share, for as long as any of them is open."""

import os
import select
import threading
import weakref
from typing import Protocol

from plait import _core
from plait._runtime.progress import ProgressThread
from plait._system import Lifeline

HEARTBEAT_SECONDS = 1.0


class PeerProcess:
    """A peer on this host, watched by its lifeline: a forked child would keep its sockets open."""

    def __init__(self, lifeline: int) -> None:
        self._lifeline = os.dup(lifeline)
        self.close = weakref.finalize(self, os.close, self._lifeline)
        self.close.atexit = False  # communicators still look at it while they close

    def fileno(self) -> int:
        return self._lifeline


def exited(processes: dict[int, PeerProcess]) -> set[int]:
    """The ranks whose processes have ended, in one system call."""
    poller = select.poll()
    for process in processes.values():
        poller.register(process, select.POLLIN)
    ended = dict(poller.poll(0))
    return {rank for rank, process in processes.items() if process.fileno() in ended}


class Stoppable(Protocol):
    def stop(self) -> None: ...


class Process:
    """The heap, threads and peers that a process's communicators share."""

    def __init__(self) -> None:
        self.identity = os.urandom(8).hex()
        self.native = _core.Process()
        self.lifeline = Lifeline()
        self.progress = ProgressThread(self.native)
        self.peers: weakref.WeakValueDictionary[str, PeerProcess] = weakref.WeakValueDictionary()
        self.threads: dict[str, Stoppable] = {}  # of the layers above, by name
        self.lock = threading.Lock()
        self.users = 0
        self.most_ranks = 1  # of any of its communicators
        self.is_crowded = False  # there are more ranks than cores

    def serve(self, ranks: int, is_crowded: bool) -> None:
        """Start the heartbeats, unless there is no peer to hear them."""
        self.most_ranks = max(self.most_ranks, ranks)
        self.is_crowded |= is_crowded
        if ranks > 1:
            self.native.start_service(HEARTBEAT_SECONDS)

    def peer(self, identity: str, lifeline: int) -> PeerProcess:
        """One descriptor per peer, however many communicators it is in."""
        with _lock:
            known = self.peers.get(identity)
            return known or self.peers.setdefault(identity, PeerProcess(lifeline))


_lock = threading.RLock()  # garbage collection may close a communicator at any point
_current: Process | None = None


def acquire() -> Process:
    global _current
    with _lock:
        process = _current = _current or Process()
        process.users += 1
        return process


def release(process: Process) -> None:
    global _current
    with _lock:
        process.users -= 1
        if process.users:
            return
        if _current is process:
            _current = None
    for thread in (process.progress, *process.threads.values()):
        thread.stop()
    process.native.disown()
    process.lifeline.close()


def give_way() -> None:
    """For a caller that polls, and may be keeping a peer from its core."""
    if _current is not None and _current.is_crowded:
        os.sched_yield()


def _forget_in_child() -> None:
    global _current, _lock
    _lock = threading.RLock()
    if _current is not None:
        _current.native.disown()
        for peer in list(_current.peers.values()):
            peer.close()
    _current = None


os.register_at_fork(after_in_child=_forget_in_child)

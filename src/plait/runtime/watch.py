"""Decides, on every tick of a wait, whether the wait is in vain, and says why."""

import time
from collections.abc import Sequence
from enum import IntEnum

from plait import _core, errors
from plait.errors import MismatchError, PeerLostError, PlaitError, StallError
from plait.runtime import mismatch, signature
from plait.runtime.process import PeerProcess
from plait.runtime.signature import Fields
from plait.runtime.wording import name_ranks

ANY_PEER = -1
# How long a mismatch waits for ranks that have yet to arrive, to know who is in the majority.
CENSUS_SECONDS = 0.4
# A rank whose wait has not ticked for this long is not waiting, but busy or stopped.
SILENT_SECONDS = 0.3
# Two ranks that are both closing will post nothing more. This covers what they have posted.
CLOSING_SECONDS = 1.0

Statuses = Sequence[_core.PeerStatus]


class State(IntEnum):
    OPEN = 0
    CLOSING = 1
    CLOSED = 2
    FAILED = 3


class Watch:
    def __init__(
        self, engine: _core.Engine, rank: int, peers: Sequence[PeerProcess], timeout: float
    ) -> None:
        self._engine, self._rank, self._timeout = engine, rank, timeout
        self._size = len(peers)
        self.peers = peers
        self.closed_because = "the communicator is closed"

    def __call__(self) -> None:
        if not self._engine.stopped and (error := self._diagnose()):
            self.fail(error)
        if self._engine.stopped:
            raise self.error()

    def fail(self, error: PlaitError) -> None:
        """Stop the engine. Peers get the same error."""
        self._engine.stop(f"{type(error).__name__}\n{error}".encode(errors="replace").decode())

    def error(self) -> PlaitError:
        """Why the engine has stopped."""
        reason = self._engine.reason
        return _decode(reason) if reason else PlaitError(self.closed_because)

    def _statuses(self) -> Statuses:
        """Empty if another thread has just stopped the engine."""
        statuses = [status for peer in range(self._size) if (status := self._engine.status(peer))]
        return statuses if len(statuses) == self._size else []

    def _diagnose(self) -> PlaitError | None:
        # In this order: what a peer did before it went is then visible in what is read later.
        exited = {rank for rank, peer in enumerate(self.peers) if peer.has_exited()}
        statuses = self._statuses()
        snapshot = self._engine.snapshot()
        if not statuses:
            return None
        if snapshot.fault:
            return PlaitError(f"rank {self._rank} failed: {snapshot.fault}")
        if snapshot.misfit:
            return MismatchError(mismatch.explain_message(self._rank, snapshot.misfit))
        collective = snapshot.collective
        return (
            (self._mismatch(collective, statuses) if collective else None)
            or _failure(statuses)
            or self._loss(snapshot, statuses, exited)
            or self._stall(snapshot, statuses)
        )

    def _mismatch(self, call: _core.PendingCollective, statuses: Statuses) -> PlaitError | None:
        def arrived() -> dict[int, tuple[int, bytes] | None]:
            return {
                peer: self._engine.record(peer, call.sequence)
                for peer, status in enumerate(statuses)
                if status.entered >= call.sequence or peer == self._rank
            }

        signatures = {record and record[0] for record in arrived().values()}
        if len(signatures) <= 1 and not call.disagreement:
            return None
        deadline = time.monotonic() + CENSUS_SECONDS
        while statuses := self._statuses():
            failure = _failure(statuses)
            if isinstance(failure, MismatchError):
                return failure
            if len(records := arrived()) == self._size or time.monotonic() > deadline:
                # Only refused calls let a rank run so far ahead that its record is gone.
                calls: dict[int, Fields] = {
                    peer: signature.decode(record[1]) if record else {"refused": "a bad argument"}
                    for peer, record in records.items()
                }
                return MismatchError(
                    mismatch.explain_collective(call.sequence, self._rank, calls, call.disagreement)
                )
            time.sleep(0.005)
        return None

    def _loss(
        self, snapshot: _core.Snapshot, statuses: Statuses, exited: set[int]
    ) -> PlaitError | None:
        closed = {rank for rank, status in enumerate(statuses) if status.state == State.CLOSED}
        gone, died = exited | closed, exited - closed

        def lost(ranks: set[int], what: str) -> PeerLostError:
            if ranks & died:
                return PeerLostError(f"{name_ranks(ranks & died)} died or exited before {what}")
            return PeerLostError(
                f"{name_ranks(ranks)} exited or closed the communicator before {what}"
            )

        if (call := snapshot.collective) and (
            needed := {rank for rank in gone if statuses[rank].finished < call.sequence}
        ):
            return lost(needed, f"finishing {self._describe_call(self._rank, call.sequence)}")
        closing = {rank for rank, status in enumerate(statuses) if status.state == State.CLOSING}
        for message in snapshot.messages:
            if not message.stalled_seconds:
                continue  # what the peer sent before it went may still be arriving
            what = f"{'receiving' if message.sends else 'sending'} a message with tag {message.tag}"
            if message.peer == ANY_PEER and (died or len(gone) == self._size - 1 > 0):
                return lost(gone, what)
            both_closing = {self._rank, message.peer} <= closing
            if message.peer in gone or (both_closing and message.stalled_seconds > CLOSING_SECONDS):
                return lost({message.peer}, what)
        return None

    def _stall(self, snapshot: _core.Snapshot, statuses: Statuses) -> PlaitError | None:
        call = snapshot.collective
        message = max(snapshot.messages, key=lambda each: each.stalled_seconds, default=None)
        others = [rank for rank in range(self._size) if rank != self._rank]
        silent = {
            rank
            for rank in others
            if statuses[rank].seconds_since_wait > min(SILENT_SECONDS, self._timeout / 2)
        }
        if call and not (message and message.stalled_seconds > self._timeout):
            seconds, what = call.stalled_seconds, self._describe_call(self._rank, call.sequence)
            awaited = (
                [rank for rank in others if statuses[rank].entered < call.sequence]
                or [rank for rank in silent if statuses[rank].finished < call.sequence]
                or call.awaited
            )
        elif message:
            seconds = message.stalled_seconds
            what = f"{'send' if message.sends else 'recv'}(tag {message.tag})"
            awaited = others if message.peer == ANY_PEER else [message.peer]
        else:
            return None
        awaited = awaited or [self._rank]
        self._engine.announce_waiting(awaited[0])
        if seconds <= self._timeout:
            return None
        blame = self._blame(awaited, statuses, silent)
        return StallError(f"no progress for {self._timeout:g} s in {what}: {blame}")

    def _blame(self, awaited: list[int], statuses: Statuses, silent: set[int]) -> str:
        """Follow who waits for whom, to the ranks that wait for nobody."""
        culprits, waiting = set(), {self._rank}
        for rank in awaited:
            while rank not in silent and rank not in waiting:
                waiting.add(rank)
                rank = statuses[rank].waited_for
            if rank in silent:
                culprits.add(rank)
        if waiting == {self._rank} and not culprits:
            return f"rank {self._rank} waits for itself"
        cause = "did not take part" if culprits else "wait for each other"
        last_calls = "; ".join(
            f"rank {rank} was last in {self._describe_call(rank, statuses[rank].entered)}"
            if statuses[rank].entered
            else f"rank {rank} has made no collective call"
            for rank in sorted(culprits or waiting)[:4]
        )
        return f"{name_ranks(culprits or waiting)} {cause} ({last_calls})"

    def _describe_call(self, rank: int, sequence: int) -> str:
        record = self._engine.record(rank, sequence)
        details = f", {signature.describe(signature.decode(record[1]))}" if record else ""
        return f"collective call {sequence}{details}"


def _failure(statuses: Statuses) -> PlaitError | None:
    failed = (status for status in statuses if status.state == State.FAILED)
    return next((_decode(status.reason.decode(errors="replace")) for status in failed), None)


def _decode(reason: str) -> PlaitError:
    kind, _, message = reason.partition("\n")
    error: PlaitError = getattr(errors, kind, PlaitError)(message)
    return error

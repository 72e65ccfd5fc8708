"""The watchdog: it decides whether a wait can still end, and if not, says why."""

import math
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from plait import _core
from plait._core import ANY_PEER
from plait._runtime import signature
from plait._runtime.bootstrap.rendezvous import cut_link
from plait._runtime.health import mismatch
from plait._runtime.health.lateness import Lateness, has_other_threads
from plait._runtime.health.peers import Peers
from plait._runtime.health.stall import Stall, Waiter, explain_stall, find_stalls, follow_waits
from plait._runtime.health.status import State, StatusReport
from plait._runtime.settings import Patience
from plait._runtime.signature import Fields
from plait._util.text import name_ranks
from plait.errors import (
    FailedCall,
    MismatchError,
    PeerLostError,
    PlaitError,
    StallError,
    decode,
    encode,
)

# How long a mismatch waits for ranks that have yet to arrive, to know who is in the majority.
STRAGGLER_SECONDS = 0.4
# After so long in one call, a rank tells those on other hosts what it has passed.
PUBLISH_SECONDS = 0.09
# Two ranks that are both closing will post nothing more. This covers what they have posted.
CLOSING_SECONDS = 1.0

Reports = Sequence[StatusReport]


class Watchdog:
    """A communicator's check on its pending work. The engine calls it on each tick of a wait."""

    def __init__(
        self, engine: _core.Engine, rank: int, peers: Peers, lateness: Lateness, timeout: float
    ) -> None:
        self._engine, self._rank, self._peers, self.timeout = engine, rank, peers, timeout
        self._lateness, self._has_told_of_lateness = lateness, False
        self._published, self._excused_until = 0, 0.0
        self._ended_links: set[int] = set()
        self.closed_because = "the communicator is closed"
        # By MPI's rules a wait has no limit but the user's, and a rank that is closing waits for
        # the others. Only a wait that can never end fails.
        self.follows_mpi = False

    def __call__(self, refused: bool = False) -> None:
        """`refused` says that the engine has turned down new work, because a peer has failed."""
        self.look(refused)
        if self._engine.stopped:
            self._engine.has_raised = True
            raise self.error()

    def look(self, refused: bool = False) -> None:
        """Stop the engine if its work is in vain."""
        if not self._engine.stopped and (error := self._diagnose(refused)):
            self.fail(error)
        if self._engine.stopped:
            self.stop("")

    def fail(self, error: PlaitError) -> None:
        """Peers get the same error."""
        self.stop(encode(error))

    def stop(self, reason: str) -> None:
        self._engine.stop(reason)
        if self._peers.control_plane is not None:
            self._peers.control_plane.finish()

    def error(self) -> PlaitError:
        """Why the engine has stopped."""
        reason = self._engine.reason
        return decode(reason, self._rank) if reason else PlaitError(self.closed_because)

    def _diagnose(self, refused: bool) -> PlaitError | None:
        # In this order: what a peer did before it went is then visible in what is read later.
        exited, out_of_touch = self._peers.exited(), self._peers.out_of_touch()
        reports = self._peers.reports()
        snapshot = self._engine.snapshot()
        if snapshot.fault:
            return PlaitError(f"rank {self._rank} failed: {snapshot.fault}", ranks=[self._rank])
        if snapshot.message_mismatch:
            return mismatch.message_mismatch(self._rank, snapshot.message_mismatch)
        for peer, cause in snapshot.failed_links:
            return cut_link(self._rank, peer, cause)
        call = snapshot.collective
        if control_plane := self._peers.control_plane:
            if control_plane.gossip.cut:
                return decode(control_plane.gossip.cut, self._rank)
            for peer in snapshot.ended_links:
                if peer not in exited and reports[peer].state < State.CLOSED:
                    control_plane.probe(peer)
            # Since the last tick, the executor has taken all that came before those ends.
            drained, self._ended_links = self._ended_links, set(snapshot.ended_links)
            for peer in drained:
                if call and peer in call.awaited and reports[peer].finished >= call.sequence:
                    return cut_link(self._rank, peer, "its last data is lost")
            if call and call.stalled_seconds > PUBLISH_SECONDS and call.sequence > self._published:
                self._published = call.sequence
                control_plane.publish()
        return (
            (self._mismatch(call, reports) if call else None)
            # A rank that failed after this call does not keep the others from finishing it.
            or first_failure(reports, call.sequence if call and not refused else None)
            or self._loss(snapshot, reports, exited, out_of_touch)
            or self._stall(snapshot, reports)
        )

    def _mismatch(self, call: _core.PendingCollective, reports: Reports) -> PlaitError | None:
        def arrived() -> dict[int, tuple[int, bytes] | None]:
            found = (
                (report, self._peers.record(report, call.sequence))
                for report in reports
                if report.entered >= call.sequence or report.rank == self._rank
            )
            # A rank on another host takes its records with it when it leaves.
            return {
                report.rank: record
                for report, record in found
                if record or report.rank in self._peers.local or report.state < State.CLOSED
            }

        if (
            len({record and record[0] for record in arrived().values()}) < 2
            and not call.call_mismatch
        ):
            return None
        if self._peers.control_plane is not None:
            self._peers.control_plane.publish(asks=True)
        deadline = time.monotonic() + STRAGGLER_SECONDS
        while True:
            reports = self._peers.reports()
            records = arrived()
            if self._engine.stopped:
                return None
            if isinstance(failure := first_failure(reports), MismatchError):
                return failure
            if len(records) == len(reports) or time.monotonic() > deadline:
                break
            time.sleep(0.005)
        # Only refused calls let a rank run so far ahead that its record is gone.
        calls: dict[int, Fields] = {
            peer: signature.decode(record[1]) if record else {"refused": "a bad argument"}
            for peer, record in records.items()
        }
        return mismatch.collective_mismatch(call.sequence, self._rank, calls, call.call_mismatch)

    def _loss(
        self,
        snapshot: _core.Snapshot,
        reports: Reports,
        exited: set[int],
        out_of_touch: frozenset[int],
    ) -> PlaitError | None:
        left = {report.rank for report in reports if report.state >= State.CLOSED}
        gone, died = exited | left, exited - left
        closing = {report.rank for report in reports if report.state == State.CLOSING}
        how_left = "finalized MPI or freed" if self.follows_mpi else "exited or closed"

        def finalized(wait: _core.PendingWait) -> set[int]:
            is_overdue = self.follows_mpi and wait.stalled_seconds > CLOSING_SECONDS
            return closing - {self._rank, *snapshot.active_links} if is_overdue else set()

        def lost(ranks: set[int], what: str, call: FailedCall) -> PeerLostError:
            how = "died or exited" if ranks & died else f"{how_left} the communicator"
            named = ranks & died or ranks
            return PeerLostError(f"{name_ranks(named)} {how} before {what}", ranks=named, call=call)

        if (call := snapshot.collective) and call.stalled_seconds:
            needed = {
                rank for rank in gone | finalized(call) if reports[rank].finished < call.sequence
            }
            if needed:
                own = reports[self._rank]
                what = f"finishing {self._describe(own, call.sequence)}"
                return lost(needed, what, self._call(None, own))
        gone |= out_of_touch
        # What a rank on another host sent before it left may still be on its way.
        gone -= {
            report.rank
            for report in reports
            if report.rank in left
            and self._rank in report.linked
            and report.rank not in snapshot.ended_links
        }
        arriving = gone.intersection(snapshot.active_links)
        for message in snapshot.messages:
            senders = gone if message.peer == ANY_PEER else {message.peer}
            if not message.stalled_seconds or senders & arriving:
                continue
            if not (message.sends or senders & died or self._is_needed(message)):
                continue  # the program may have no more use for it
            what = f"{'receiving' if message.sends else 'sending'} a message with {_tag(message)}"
            silent = gone | finalized(message)
            if message.peer == ANY_PEER and (died or len(silent) == len(reports) - 1 > 0):
                return lost(silent, what, self._call(message, reports[self._rank]))
            both_closing = {self._rank, message.peer} <= closing
            if message.peer in silent or (
                both_closing and message.stalled_seconds > CLOSING_SECONDS
            ):
                return lost({message.peer}, what, self._call(message, reports[self._rank]))
        return None

    def _is_needed(self, receive: _core.PendingMessage) -> bool:
        if not self.follows_mpi:
            return receive.is_observed
        # A program may test a receive and cancel it later, or send to itself from another thread.
        is_awaited = receive.waiter != Waiter.NONE and not receive.is_one_of_several
        return is_awaited and (receive.peer != ANY_PEER or not has_other_threads())

    def _stall(self, snapshot: _core.Snapshot, reports: Reports) -> PlaitError | None:
        stalls = find_stalls(self._rank, snapshot, reports)
        if stalls:
            shown = max(stalls, key=lambda each: (each.waiter != Waiter.NONE, each.seconds))
            self._engine.announce_waiting(shown.awaited[0], shown.is_on_slow_link)
        if self.follows_mpi and isinstance(self.timeout, Patience):
            stall = self._lateness.deadlocked(stalls, snapshot)
            return stall and self._stall_error(*self._asked_again(snapshot, stall), "deadlock")
        hopeless = self._lateness.hopeless(stalls, snapshot, self.timeout)
        overdue = [each for each in stalls if each.seconds > self.timeout]
        if not isinstance(self.timeout, Patience):
            return self._time_out(snapshot, overdue[0]) if overdue else None
        if hopeless:
            return self._stall_error(
                *self._asked_again(snapshot, hopeless),
                ending="; this is more than lateness, "
                "as a rank is stopped or the waits form a cycle",
            )
        if overdue and not self._has_told_of_lateness:
            self._has_told_of_lateness = True
            self._tell_of_lateness(*self._asked_again(snapshot, overdue[0]))
        self._has_told_of_lateness = bool(overdue)
        return None

    def _asked_again(self, snapshot: _core.Snapshot, stall: Stall) -> tuple[Stall, Reports]:
        reports = self._peers.fresh_reports()
        if stall.message is None:
            stall = find_stalls(self._rank, snapshot, reports)[0]
        return stall, reports

    def _time_out(self, snapshot: _core.Snapshot, stall: Stall) -> PlaitError | None:
        if time.monotonic() < self._excused_until:
            return None
        stall, reports = self._asked_again(snapshot, stall)
        # Bytes on a slow link are progress, also for the ranks that wait further down the chain.
        chain = set.union(*follow_waits(self._rank, stall.awaited, reports)) - {self._rank}
        involved = range(len(reports)) if stall.all_have_entered else chain
        quiet = min((reports[rank].seconds_since_flow for rank in involved), default=math.inf)
        if quiet < self.timeout:
            self._excused_until = time.monotonic() + self.timeout - quiet
            return None
        return self._stall_error(stall, reports)

    def _stall_error(
        self, stall: Stall, reports: Reports, opening: str = "", ending: str = ""
    ) -> PlaitError:
        own = reports[self._rank]

        def last_call(rank: int) -> str:
            # A rank on another host may have said nothing, but was in each call we finished.
            witness = reports[rank] if reports[rank].entered >= own.finished else own
            sequence = max(reports[rank].entered, own.finished)
            if not sequence:
                return f"rank {rank} has made no collective call"
            return f"rank {rank} was last seen in {self._describe(witness, sequence)}"

        cause, ranks = explain_stall(self._rank, stall.awaited, reports, last_call)
        opening = opening or f"no progress within the timeout of {self.timeout:g} s"
        return first_failure(reports) or StallError(
            f"{opening} in {self._operation(stall, own)}: {cause}{ending}",
            ranks=ranks,
            call=self._call(stall.message, own),
        )

    def _tell_of_lateness(self, stall: Stall, reports: Reports) -> None:
        late = follow_waits(self._rank, stall.awaited, reports)[0] or stall.awaited
        with suppress(OSError, ValueError):  # a closed stream is no reason to fail
            print(
                f"plait: rank {self._rank} has waited {self.timeout:g} s for {name_ranks(late)} in "
                f"{self._operation(stall, reports[self._rank])}, and goes on waiting\n",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def _operation(self, stall: Stall, own: StatusReport) -> str:
        if message := stall.message:
            return f"{'send' if message.sends else 'recv'}({_tag(message)})"
        return self._describe(own, own.entered)

    def _call(self, message: _core.PendingMessage | None, own: StatusReport) -> FailedCall:
        """That of the message, or else this rank's present collective."""
        if message:
            return FailedCall("send" if message.sends else "recv")
        record = self._peers.record(own, own.entered)
        return FailedCall(signature.decode(record[1])["operation"] if record else "", own.entered)

    def _describe(self, report: StatusReport, sequence: int) -> str:
        record = self._peers.record(report, sequence)
        details = f", {signature.describe(signature.decode(record[1]))}" if record else ""
        return f"collective call {sequence}{details}"


def _tag(message: _core.PendingMessage) -> str:
    if message.serves_collective:
        return "part of a collective"
    return "any tag" if message.is_any_tag else f"tag {message.tag}"


def first_failure(reports: Reports, before_finishing: int | None = None) -> PlaitError | None:
    for report in reports:
        in_time = before_finishing is None or report.finished < before_finishing
        if report.state == State.FAILED and in_time:
            return decode(report.reason, report.rank)
    return None

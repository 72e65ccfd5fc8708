"""Who holds up an operation that does not move."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from plait import _core
from plait._core import ANY_PEER
from plait._runtime.health.status import StatusReport
from plait._util.text import name_ranks

MAX_DESCRIBED = 4


class Waiter(IntEnum):
    """The thread that is blocked on an operation; see csrc/core/engine/request.hpp."""

    NONE = 0
    OTHER_THREAD = 1
    MAIN_THREAD = 2


class Stall(NamedTuple):
    """An unfinished operation, and how long it has not moved."""

    seconds: float
    waiter: int
    is_on_slow_link: bool
    message: _core.PendingMessage | None  # else it is the collective
    awaited: list[int]
    neighbours: list[int]  # the ranks whose bytes it waits for
    all_have_entered: bool = False
    is_one_of_several: bool = False  # in `wait_any`


def find_stalls(
    rank: int, snapshot: _core.Snapshot, reports: Sequence[StatusReport]
) -> list[Stall]:
    """A receive that nobody waits on is no stall: its message may be due much later, or never."""
    stalls = []
    others = [report for report in reports if report.rank != rank]
    if call := snapshot.collective:
        missing = [report.rank for report in others if report.entered < call.sequence]
        unfinished = [report for report in others if report.finished < call.sequence]
        busy = [report.rank for report in unfinished if report.waits_for is None]
        awaited = missing or busy or call.awaited or [rank]
        facts = call.stalled_seconds, call.waiter, call.is_on_slow_link
        stalls.append(
            Stall(*facts, None, awaited, call.awaited, not missing, call.is_one_of_several)
        )
    longest = {
        (message.peer, message.waiter): message
        for message in sorted(snapshot.messages, key=lambda message: message.stalled_seconds)
        if message.sends or message.waiter != Waiter.NONE
    }
    for (peer, waiter), message in longest.items():
        awaited = [report.rank for report in others] or [rank] if peer == ANY_PEER else [peer]
        facts = message.stalled_seconds, waiter, message.is_on_slow_link
        stalls.append(Stall(*facts, message, awaited, awaited, False, message.is_one_of_several))
    return stalls


def follow_waits(
    rank: int, awaited: list[int], reports: Sequence[StatusReport]
) -> tuple[set[int], set[int]]:
    """Follow who waits for whom. Returns the ranks that wait for nobody, and those on the way."""
    culprits, waiting = set(), {rank}
    unvisited = list(awaited)
    while unvisited:
        report = reports[unvisited.pop()]
        if report.rank in waiting:
            continue
        if report.waits_for is None:
            culprits.add(report.rank)
            continue
        waiting.add(report.rank)
        unvisited.append(report.waits_for)
        if report.entered > report.finished:  # a collective waits for all who have not come
            unvisited += [other.rank for other in reports if other.entered < report.entered]
    return culprits, waiting


def explain_stall(
    rank: int, awaited: list[int], reports: Sequence[StatusReport], last_call: Callable[[int], str]
) -> tuple[str, list[int]]:
    """The cause in words, and the ranks that it names."""
    culprits, waiting = follow_waits(rank, awaited, reports)
    if waiting == {rank} and not culprits:
        return f"rank {rank} waits for itself", [rank]
    named = sorted(culprits or waiting)
    cause = "did not take part" if culprits else "wait for each other"
    return (
        f"{name_ranks(named)} {cause} ({'; '.join(map(last_call, named[:MAX_DESCRIBED]))})",
        named,
    )

"""Who holds up an operation that does not move."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from plait import _core
from plait.runtime.net.gossip import Report
from plait.runtime.wording import name_ranks

ANY_PEER = -1
MAX_DESCRIBED = 4


class Holdup(NamedTuple):
    seconds: float
    message: _core.PendingMessage | None  # else it is the collective
    awaited: list[int]


def longest_holdup(
    rank: int, snapshot: _core.Snapshot, reports: Sequence[Report], timeout: float
) -> Holdup | None:
    call = snapshot.collective
    message = max(snapshot.messages, key=lambda each: each.stalled_seconds, default=None)
    others = [report for report in reports if report.rank != rank]
    if call and not (message and message.stalled_seconds > timeout):
        unfinished = [report for report in others if report.finished < call.sequence]
        awaited = (
            [report.rank for report in others if report.entered < call.sequence]
            or [report.rank for report in unfinished if report.waits_for is None]
            or call.awaited
        )
        return Holdup(call.stalled_seconds, None, awaited or [rank])
    if message is None:
        return None
    awaited = [report.rank for report in others] if message.peer == ANY_PEER else [message.peer]
    return Holdup(message.stalled_seconds, message, awaited or [rank])


def blame(
    rank: int, awaited: list[int], reports: Sequence[Report], last_call: Callable[[int], str]
) -> str:
    """Follow who waits for whom, to the ranks that wait for nobody."""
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
    if waiting == {rank} and not culprits:
        return f"rank {rank} waits for itself"
    named = sorted(culprits or waiting)
    cause = "did not take part" if culprits else "wait for each other"
    return f"{name_ranks(named)} {cause} ({'; '.join(map(last_call, named[:MAX_DESCRIBED]))})"

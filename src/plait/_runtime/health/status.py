"""What a rank says of itself: through shared memory on its host, and by report to the others."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from plait import _core

# A rank whose wait has not ticked for this long is not waiting, but busy or stopped.
SILENT_SECONDS = 0.3


class State(IntEnum):
    OPEN = 0
    CLOSING = 1
    CLOSED = 2
    FAILED = 3


class StatusReport(NamedTuple):
    """A rank's state, its latest calls and the rank that it waits for."""

    rank: int
    version: int = 0
    state: int = 0
    reason: str = ""
    entered: int = 0
    finished: int = 0
    waits_for: int | None = None
    records: Sequence[tuple[int, int, str]] = ()  # sequence, signature and description
    linked: Sequence[int] = ()  # the ranks that it has data links with
    asks: bool = False  # all are to report
    seconds_since_flow: float = 1e9  # since its wait was last for bytes on a slow link


def own_report(engine: _core.Engine, rank: int, timeout: float) -> StatusReport:
    report = local_report(engine, rank, timeout)
    # No rank gets further than one call ahead, unless by calls that it refuses.
    records = [
        (n, engine.record(rank, n)) for n in range(max(report.entered - 1, 1), report.entered + 1)
    ]
    return report._replace(
        records=tuple((n, record[0], record[1].decode()) for n, record in records if record)
    )


def local_report(engine: _core.Engine, rank: int, timeout: float) -> StatusReport:
    """The status of a rank on this host, without its records."""
    status = engine.status(rank)
    if status is None:  # another thread has just stopped the engine
        return StatusReport(rank)
    is_waiting = status.seconds_since_wait < min(SILENT_SECONDS, timeout / 2)
    return StatusReport(
        rank,
        state=status.state,
        reason=status.reason.decode(errors="replace"),
        entered=status.entered,
        finished=status.finished,
        waits_for=status.waited_for if is_waiting else None,
        seconds_since_flow=status.seconds_since_flow,
    )

"""What `plait trace` prints about a job: who kept whom waiting, and what never finished."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from plait._trace.jobs import Group, Job, Timeline
from plait._trace.ring import ANY_TAG, START
from plait._trace.waits import JobWaits, Waits
from plait._trace.wording import describe_operation, duration
from plait._util.text import counted, listed, name_ranks

MAX_LINES = 10  # Of each kind.


@dataclass
class Delay:
    """What one rank lost to another, in microseconds."""

    total: float = 0
    calls: int = 0
    longest: float = 0
    longest_call: str = ""


def summarize(job: Job, waits: JobWaits) -> Iterator[str]:
    ranks = {rank for group in job.groups for rank in group.world_ranks}
    calls = sum(int((~each.is_wait[each.firsts]).sum()) for _, each in job.timelines())
    yield (
        f"Job {job.name}, started {datetime.fromtimestamp(job.start / 1e9):%Y-%m-%d %H:%M:%S}: "
        f"{counted(len(ranks), 'rank')}, {counted(len(job.groups), 'communicator')}, "
        f"{counted(calls, 'call')} in {duration(job.last_time())}"
    )
    delays = _find_delays(job, waits)
    yield from ("", *_rank_table(job, delays))
    for title, lines in (
        ("Who kept whom waiting", _delay_lines(delays)),
        ("Never finished", _unfinished(job, waits)),
        ("Gaps in the trace", _gaps(job)),
    ):
        if shown := list(lines):
            yield from ("", f"{title}:", *(f"  {line}" for line in shown))


def _at_most(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:MAX_LINES]
    if len(lines) > MAX_LINES:
        yield f"and {len(lines) - MAX_LINES} more"


def _find_delays(job: Job, waits: JobWaits) -> dict[tuple[int, int], Delay]:
    """By the world ranks of the culprit and of the one who waited."""
    delays: dict[tuple[int, int], Delay] = defaultdict(Delay)
    for group, timeline in job.timelines():
        times, culprits, _ = waits[group.name][timeline.owner.rank]
        for culprit in np.unique(culprits[times > 0]):
            events = np.flatnonzero((culprits == culprit) & (times > 0))
            delay = delays[group.world_ranks[culprit], timeline.world_rank]
            delay.total += times[events].sum()
            delay.calls += len(events)
            longest = events[times[events].argmax()]
            if times[longest] > delay.longest:
                call = describe_operation(timeline, timeline.operation[longest])
                delay.longest, delay.longest_call = times[longest], f"{call} of {group.name}"
    return delays


def _rank_table(job: Job, delays: dict[tuple[int, int], Delay]) -> Iterator[str]:
    blocked, waited, caused = (defaultdict[int, float](float) for _ in range(3))
    for _, timeline in job.timelines():
        events = timeline.firsts
        events = events[timeline.finished[events] & (timeline.events["phase"][events] != START)]
        blocked[timeline.world_rank] += (timeline.end - timeline.begin)[events].sum()
    for (culprit, rank), delay in delays.items():
        caused[culprit] += delay.total
        waited[rank] += delay.total
    ranks = sorted(blocked, key=lambda rank: (-caused[rank], rank))
    headings = "rank", "kept others waiting", "waited for others", "blocked in all"
    rows: list[Iterable[str]] = [headings]
    for rank in ranks[:MAX_LINES]:
        rows.append([str(rank), *(duration(times[rank]) for times in (caused, waited, blocked))])
    for row in rows:
        yield "".join(cell.rjust(len(name) + 2) for cell, name in zip(row, headings, strict=True))
    if len(ranks) > MAX_LINES:
        yield f"  and {len(ranks) - MAX_LINES} more"


def _delay_lines(delays: dict[tuple[int, int], Delay]) -> Iterator[str]:
    lines = [
        f"rank {culprit} kept rank {rank} waiting for {duration(delay.total)} in "
        f"{counted(delay.calls, 'call')}, longest in {delay.longest_call} "
        f"({duration(delay.longest)})"
        for (culprit, rank), delay in sorted(delays.items(), key=lambda item: -item[1].total)
    ]
    return _at_most(lines)


def _unfinished(job: Job, waits: JobWaits) -> Iterator[str]:
    """One line for each rank and communicator: its blocking call, or else its oldest."""
    lines = []
    for group in job.groups:
        reached = {rank: _last_sequence(each) for rank, each in group.timelines.items()}
        for rank, timeline in group.timelines.items():
            pending = timeline.firsts[~timeline.finished[timeline.firsts]]
            if not len(pending):
                continue
            first = pending[np.argmax(timeline.events["phase"][pending] != START)]
            call = describe_operation(timeline, first)
            line = f"rank {timeline.world_rank}: {call} of {group.name}"
            if timeline.is_collective[first]:
                sequence = timeline.events["number"][first]
                absent = [group.world_ranks[each] for each in reached if reached[each] < sequence]
                line += f", which {name_ranks(absent)} never called" if absent else ""
            else:
                line += _without_partner(group, timeline, first, waits[group.name][rank])
            more = f" (and {counted(len(pending) - 1, 'other call')})" if len(pending) > 1 else ""
            lines.append(line + more)
    return _at_most(lines)


def _last_sequence(timeline: Timeline) -> float:
    """Infinite if it has been overwritten, so that the rank is not said to be absent."""
    numbers = timeline.events["number"][timeline.is_collective]
    return np.inf if timeline.lost and not len(numbers) else int(numbers.max(initial=0))


def _without_partner(group: Group, timeline: Timeline, operation: int, waits: Waits) -> str:
    absent = set()
    for event in timeline.members(operation):
        peer = group.timelines.get(timeline.events["peer"][event])
        if waits.unmatched[event] and peer and _is_certain(timeline) and _is_certain(peer):
            absent.add(peer.world_rank)
    return f", which {name_ranks(absent)} never matched" if absent else ""


def _is_certain(timeline: Timeline) -> bool:
    """Whether all its messages are known: none is lost, or still open to any rank or tag."""
    events = timeline.events[~timeline.finished & ~timeline.is_collective]
    return not timeline.lost and not ((events["peer"] < 0) | (events["flags"] & ANY_TAG > 0)).any()


def _gaps(job: Job) -> Iterator[str]:
    missing, wrapped, last_time = [], [], job.last_time()
    for group in job.groups:
        absent = [
            each for rank, each in enumerate(group.world_ranks) if rank not in group.timelines
        ]
        if absent:
            missing.append(
                f"{group.name} has no file of {name_ranks(absent)}, "
                "so waits for them are missed or blamed on others"
            )
        if rings := [each for each in group.timelines.values() if each.lost]:
            whole = max(each.begin.min(initial=last_time) for each in rings)
            wrapped.append(
                f"the ring of {name_ranks(each.world_rank for each in rings)} has wrapped in "
                f"{group.name}: the first {duration(whole)} lack "
                f"{counted(sum(each.lost for each in rings), 'event')}"
            )
    yield from (*_at_most(missing), *_at_most(wrapped))
    if len(job.hosts) > 1:
        yield (
            f"the clocks of {len(job.hosts)} hosts are compared ({listed(job.hosts)}), "
            "so a wait across hosts is wrong by as much as they differ"
        )

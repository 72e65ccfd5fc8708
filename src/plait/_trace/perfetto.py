"""Writes jobs as Chrome trace JSON, which Perfetto opens.

A rank is a process there, and each of its communicators a thread with the blocking calls and waits.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from plait._trace.jobs import Job, Timeline
from plait._trace.ring import CANCELLED, START, WAIT
from plait._trace.waits import JobWaits, Waits
from plait._trace.wording import describe_operation
from plait._util.files import write_json_rows

FORMAT, VERSION = "plait-perfetto", 1

Row = dict[str, Any]


def write_perfetto(path: Path, jobs: Sequence[Job], waits: Sequence[JobWaits]) -> None:
    head = {"displayTimeUnit": "ns", "metadata": {"format": FORMAT, "version": VERSION}}
    write_json_rows(path, head, "traceEvents", map(msgspec.json.encode, _rows(jobs, waits)))


def _rows(jobs: Sequence[Job], waits: Sequence[JobWaits]) -> Iterator[Row]:
    ids = count(1)  # Perfetto wants those of processes and threads to differ.
    for job, job_waits in zip(jobs, waits, strict=True):
        offset, last_time = (job.start - jobs[0].start) / 1000, job.last_time()
        pids = {}
        for rank in sorted({each.world_rank for _, each in job.timelines()}):
            pids[rank] = next(ids)
            name = f"rank {rank}" if len(jobs) == 1 else f"rank {rank} of job {job.name}"
            yield {"ph": "M", "name": "process_name", "pid": pids[rank], "args": {"name": name}}
        for group, timeline in job.timelines():
            pid = pids[timeline.world_rank]
            # Slices of one thread must not overlap, but the calls of a rank's threads can.
            free_from: dict[int, float] = {}
            own_waits = job_waits[group.name][timeline.owner.rank]
            for is_async, begin, end, row in _slices(timeline, own_waits, last_time):
                row |= {"pid": pid, "ts": round(offset + begin, 3)}
                if is_async:
                    row |= {"cat": group.name, "tid": pid, "id2": {"local": hex(next(ids))}}
                    yield row | {"ph": "b"}
                    yield row | {"ph": "e", "ts": round(offset + end, 3), "args": {}}
                    continue
                tid = next((tid for tid, time in free_from.items() if time <= begin), None)
                if tid is None:
                    tid = next(ids)
                    track = {"pid": pid, "tid": tid, "args": {"name": group.name}}
                    yield {"ph": "M", "name": "thread_name", **track}
                free_from[tid] = end
                length = round(round(offset + end, 3) - row["ts"], 3)
                yield row | {"ph": "X", "tid": tid, "dur": length}


def _slices(
    timeline: Timeline, waits: Waits, last_time: float
) -> Iterator[tuple[bool, float, float, Row]]:
    """Whether it is asynchronous, its begin and end, and its name and details."""
    events, operations = timeline.events.tolist(), timeline.operation.tolist()
    begins, ends = timeline.begin.tolist(), timeline.end.tolist()
    waited, is_collective = waits.microseconds.tolist(), timeline.is_collective.tolist()
    names, world_ranks = timeline.owner.operations, timeline.owner.world_ranks
    for index in sorted(timeline.firsts.tolist(), key=begins.__getitem__):
        phase, operation = events[index][6], operations[index]
        name, details = "an overwritten call", dict[str, object]()
        if operation >= 0:
            _, end, number, size, root, code, _, flags = events[operation]
            name = names[code]
            if is_collective[operation]:
                details = {"sequence": number, "bytes": size}
                details |= {"root": world_ranks[root]} if root >= 0 else {}
            else:
                members = timeline.members(operation)
                name = name if len(members) == 1 else "batch_send_recv"
                details["call"] = describe_operation(timeline, operation)
                details["bytes"] = sum(events[member][3] for member in members)
            if flags & CANCELLED:
                name += " (cancelled)"
            elif not end and phase != WAIT:
                name += " (never finished)"
        if waited[index]:
            details["waited for rank"] = world_ranks[waits.culprit[index]]
            details["waited (us)"] = round(waited[index], 3)
        row = {"name": f"wait for {name}" if phase == WAIT else name, "args": details}
        yield phase == START, begins[index], min(ends[index], last_time), row

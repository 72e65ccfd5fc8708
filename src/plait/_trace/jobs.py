"""Sorts a folder's files into jobs and communicators, and puts each job's events on one clock."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._trace.file import SUFFIX
from plait._trace.ring import SAME_OPERATION, WAIT, DamageError, Ring, read_ring
from plait.errors import ArgumentError

Times = NDArray[np.float64]  # Microseconds since the job's start.
Indexes = NDArray[np.intp]
MESSAGES = ("send", "recv", "probe")


class Timeline:
    """One rank's events on one communicator. An operation is known by its first event."""

    def __init__(self, ring: Ring, clock: "Clock") -> None:
        self.owner, self.events, self.lost = ring.owner, ring.events, ring.lost
        self.world_rank = self.owner.world_ranks[self.owner.rank]
        self.begin = clock.convert(self.events["begin"])
        self.finished = self.events["end"] != 0
        end = np.maximum(self.begin, clock.convert(self.events["end"]))
        self.end: Times = np.where(self.finished, end, np.inf)
        self.is_wait = self.events["phase"] == WAIT
        self.is_collective = ~self.is_wait & ~self.is_any(*MESSAGES)
        is_first = self.events["flags"] & SAME_OPERATION == 0
        is_first[:1] = True
        self.firsts: Indexes = np.flatnonzero(is_first)
        # The operation that an event belongs to or waits for, or -1 if that was overwritten.
        own = self.firsts[np.cumsum(is_first) - 1]
        awaited = np.maximum(self.events["number"] - self.lost, -1)
        self.operation: Indexes = np.where(self.is_wait, awaited, own)

    def is_any(self, *names: str) -> NDArray[np.bool_]:
        codes = [code for code, name in enumerate(self.owner.operations) if name in names]
        found: NDArray[np.bool_] = np.isin(self.events["operation"], codes) & ~self.is_wait
        return found

    def name(self, event: int) -> str:
        return self.owner.operations[int(self.events["operation"][event])]

    def members(self, operation: int) -> range:
        """The events of an operation: several for a batch of messages."""
        after = np.searchsorted(self.firsts, operation, "right")
        return range(operation, self.firsts[after] if after < len(self.firsts) else len(self.begin))


@dataclass
class Group:
    """A communicator, and the timelines of those of its ranks whose files were read."""

    name: str  # "world", and a step for each split.
    world_ranks: list[int]
    timelines: dict[int, Timeline]  # By rank in the communicator.


@dataclass
class Job:
    """The communicators that descend from one call of `init`."""

    name: str
    start: int  # Nanoseconds since 1970.
    groups: list[Group]
    hosts: list[str]  # One for each clock.

    def timelines(self) -> Iterator[tuple[Group, Timeline]]:
        return ((group, each) for group in self.groups for each in group.timelines.values())

    def last_time(self) -> float:
        times = (np.where(each.finished, each.end, each.begin) for _, each in self.timelines())
        return float(max(each.max(initial=0) for each in times))


class Clock(NamedTuple):
    """Converts a host's ticks. All its ranks share one, so that no rounding reorders them."""

    ticks: int
    microseconds: float  # At those ticks.
    microseconds_per_tick: float

    @classmethod
    def of_host(cls, rings: Sequence[Ring], start: int) -> "Clock":
        samples = [sample for ring in rings for sample in ring.samples]
        first, last = min(samples), max(samples)
        rate = abs(last.nanoseconds - first.nanoseconds) / max(1, last.ticks - first.ticks)
        return cls(first.ticks, (first.nanoseconds - start) / 1000, rate / 1000)

    def convert(self, ticks: NDArray[Any]) -> Times:
        elapsed = ticks.astype(np.int64) - self.ticks
        return self.microseconds + elapsed * self.microseconds_per_tick


def read_jobs(folder: Path, job: str | None = None) -> tuple[list[Job], list[str]]:
    """The jobs, the oldest first, and a line for each file that had to be left out."""
    paths = sorted(path for path in folder.iterdir() if path.suffix == SUFFIX)
    if not paths:
        raise ArgumentError(f"{folder} has no trace; to record one, set PLAIT_TRACE={folder}")
    if job is not None:
        names = sorted({path.name.partition("-")[0] for path in paths})
        if job not in names:
            raise ArgumentError(f"--job is {job!r}; allowed: {', '.join(names)}")
        paths = [path for path in paths if path.name.startswith(f"{job}-")]
    by_job: dict[str, dict[str, dict[int, Ring]]] = defaultdict(lambda: defaultdict(dict))
    damage = []
    for path in paths:
        try:
            ring = read_ring(path)
            name = ring.owner.communicator
            _join(by_job[name.partition("/")[0]][name], ring)
        except DamageError as error:
            damage.append(f"{path} is left out: {error}")
        except OSError as error:
            damage.append(f"{path} is left out: {error.strerror}")
    jobs = [_make_job(name, groups) for name, groups in by_job.items()]
    return sorted(jobs, key=lambda job: job.start), damage


def _join(rings: dict[int, Ring], ring: Ring) -> None:
    rank, other = ring.owner.rank, next(iter(rings.values()), ring)
    if rank in rings:
        raise DamageError(f"{rings[rank].path.name} is of the same rank and communicator")
    if other.owner.world_ranks != ring.owner.world_ranks:
        raise DamageError(f"{other.path.name} gives their communicator other ranks")
    rings[rank] = ring


def _make_job(name: str, communicators: dict[str, dict[int, Ring]]) -> Job:
    by_boot: dict[str, list[Ring]] = defaultdict(list)
    for rings in communicators.values():
        for ring in rings.values():
            by_boot[ring.owner.boot].append(ring)
    start = min(ring.samples[0].nanoseconds for rings in by_boot.values() for ring in rings)
    clocks = {boot: Clock.of_host(rings, start) for boot, rings in by_boot.items()}
    groups = []
    for communicator, rings in sorted(communicators.items()):
        timelines = {
            rank: Timeline(ring, clocks[ring.owner.boot]) for rank, ring in sorted(rings.items())
        }
        world_ranks = next(iter(rings.values())).owner.world_ranks
        groups.append(Group("world" + communicator.removeprefix(name), world_ranks, timelines))
    return Job(name, start, groups, sorted(rings[0].owner.host for rings in by_boot.values()))

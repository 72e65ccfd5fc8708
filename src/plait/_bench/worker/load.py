"""Measures what else took a rank's cores while it was timed."""

import os
import time
from pathlib import Path
from typing import NamedTuple


class Load(NamedTuple):
    """Shares of the time that passed, from 0 to 1."""

    other_processes: float = 0.0  # Their CPU time on the ranks' cores.
    steal: float = 0.0  # The hypervisor ran something else on those cores.
    run_queue_wait: float = 0.0  # A rank could have run, but had no core.


class Usage(NamedTuple):
    """Counters in seconds, as one rank sees them, or the differences between two readings."""

    elapsed: float
    busy: float  # Of the cores, in any process.
    steal: float
    own: float  # This process's CPU time.
    run_queue_wait: float

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))


def tick_seconds() -> float:
    return 1 / os.sysconf("SC_CLK_TCK")


def read_usage(cores: set[int]) -> Usage:
    names = {f"cpu{core}" for core in cores}
    busy = steal = 0
    for name, *ticks in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            busy += sum(map(int, ticks[:3]))  # Not interrupts, which the ranks' own traffic causes.
            steal += int(ticks[7])
    try:
        wait = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except FileNotFoundError:  # A kernel without CONFIG_SCHED_INFO.
        wait = 0.0
    own = time.process_time()
    # To wait for the library's own threads is part of its cost.
    wait -= own - time.thread_time()
    return Usage(time.monotonic(), busy * tick_seconds(), steal * tick_seconds(), own, wait)


def find_load(by_rank: list[Usage], cores: int, crowded: bool) -> Load:
    """`crowded` ranks outnumber the cores, and so wait for each other."""
    longest = max(by_rank, key=lambda usage: usage.elapsed)
    rounding = tick_seconds() * cores  # The kernel counts each core's time in whole ticks.
    others = longest.busy - sum(usage.own for usage in by_rank)
    shares = (
        (others - rounding) / cores / longest.elapsed,
        (longest.steal - rounding) / cores / longest.elapsed,
        0.0 if crowded else max(usage.run_queue_wait / usage.elapsed for usage in by_rank),
    )
    return Load(*(min(1.0, max(0.0, share)) for share in shares))

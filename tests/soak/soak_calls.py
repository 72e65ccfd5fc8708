"""A long run of mixed calls, which must all be right and must leave the process as it was."""

import ctypes
import gc
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from process_checks import eventually
from soak_cases import KINDS, Case

import plait

# For each class of sizes: its bounds in bytes, its share of a deck's cases and that of its calls.
SIZES = {
    "small": (0, 2 << 10, 0.75, 0.9849),
    "medium": (2 << 10, 128 << 10, 0.21, 0.015),
    "large": (128 << 10, 8 << 20, 0.04, 0.0001),
}
HUGE_BYTES = (33 << 20, 40 << 20)
ASYNC_SHARE, SPLIT_SHARE, MOST_PENDING = 0.01, 0.15, 3
# Plait remembers 4,096 calls and 256 plans, and C's allocator keeps some of what is freed.
GROWTH = {"resident KiB": 40 << 10, "mappings": 40, "threads": 1}


class Deck(NamedTuple):
    """How much is drawn at a time."""

    cases: int = 160
    calls: int = 400_000
    huge_every: int = 3  # one deck in so many has a case above 32 MiB; 0 for none


def join(transport, rank, timeout):
    """Mixed hosts hold every other rank."""
    if transport == "mixed":
        return plait.init(timeout, host=str(rank % 2))
    return plait.init(timeout, transport=transport)


def draw(comms, seed, deck, huge):
    """The cases with their classes, and the order in which to play them."""
    rng, cases, order = np.random.default_rng(seed), [], []

    def add(name, size, calls, kind=None):
        comm = comms[rng.random() < SPLIT_SHARE and not kind]
        order.extend([len(cases)] * max(2, round(calls)))
        cases.append((name, comm and Case(comm, [*seed, len(cases)], int(size), kind)))

    for name, (low, high, of_cases, of_calls) in SIZES.items():
        count = max(1, int(deck.cases * of_cases))
        for size in np.exp(rng.uniform(np.log(low + 0.8), np.log(high), count)):
            # A multiple of 8 leaves the smallest arrays of most dtypes an element or more.
            add(name, size * 8 if size < 8 else size, deck.calls * of_calls / count)
    if huge:
        kinds = [kind for kind in KINDS if kind != "barrier"]
        add("huge", rng.integers(*HUGE_BYTES), 2, kinds[rng.integers(len(kinds))])
    rng.shuffle(order)
    return cases, order, (rng.random(len(order)) < ASYNC_SHARE).tolist()


def play(comms, seed, deck, huge=False):
    """Make and verify a deck's calls, some on the second communicator. Returns their counts."""
    named, order, is_async = draw(comms, seed, deck, huge)
    cases = [case if case and case.call else None for _, case in named]
    pending, asynchronous = {}, 0
    for number, starts_work in zip(order, is_async, strict=True):
        if (case := cases[number]) is None:
            continue
        if pending and (case in pending or len(pending) > MOST_PENDING or number % 8 == 0):
            while pending:
                earlier, work = pending.popitem()
                earlier.verify(work.wait())
        case.load()
        if starts_work:
            pending[case] = case.call(async_op=True)
            asynchronous += 1
        else:
            case.verify(case.call())
    for case, work in pending.items():
        case.verify(work.wait())

    made = Counter({"async": asynchronous})
    for number, calls in Counter(order).items():
        if case := cases[number]:
            case.verify_margins()
            made.update(dict.fromkeys(("calls", named[number][0], case.kind), calls))
    return made


def holdings():
    """What this process has of the system's."""
    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    maps = Path("/proc/self/maps").read_text().splitlines()
    descriptors = [link for link in list(Path("/proc/self/fd").iterdir()) if link.is_symlink()]
    heaps = [link for link in descriptors if "plait-heap" in str(link.readlink())]
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident KiB": pages * os.sysconf("SC_PAGE_SIZE") >> 10,
        "descriptors": len(descriptors),
        "threads": len(list(Path("/proc/self/task").iterdir())),
        "mappings": len(maps),
        "shared mappings": sum("plait-" in line and "memfd:" in line for line in maps),
        "heap KiB": sum(link.stat().st_blocks for link in heaps) // 2,
    }


def leaks(before, after, allowed):
    return [
        f"{name} went from {before[name]} to {after[name]}"
        for name in before
        if after[name] > before[name] + allowed.get(name, 0)
    ]


def remains(unused):
    """What has not come back, now that every communicator is closed."""
    # A joined thread takes a moment to leave the kernel's list. An idle one would stay for 2 s.
    eventually(lambda: len(list(Path("/proc/self/task").iterdir())) <= unused["threads"], 1.5)
    # The allocator keeps arenas and stacks for later threads, so these two do not come back.
    return leaks(unused, holdings(), {"resident KiB": np.inf, "mappings": np.inf})


def run_rank(spawned, transport, seed, calls, deck, seconds):
    """Play decks until every rank has made `calls` calls, or the time is up."""
    rank, started = spawned.rank, time.monotonic()
    spawned.close()
    unused, made, history = holdings(), Counter(), []
    with join(transport, rank, timeout=60) as comm:
        comm.all_to_all(np.zeros(comm.size))  # opens every data link
        done = False
        while not done:
            number = len(history)
            rng = np.random.default_rng([seed, number])
            colors, keys = rng.choice([0, 0, 0, 1, None], comm.size), rng.permutation(comm.size)
            part = comm.split(colors[rank], keys[rank])
            huge = deck.huge_every and (number + 1) % deck.huge_every == 0
            made += play((comm, part), [seed, number], deck, huge)
            if part:
                part.close()
            comm.barrier()  # the last rank to close a group frees its memory
            history.append(holdings())
            enough = made["calls"] >= calls or time.monotonic() - started > seconds
            done = comm.all_reduce(enough, "min")
    faults = leaks(history[0], history[-1], GROWTH)
    faults += [f"after close, {each}" for each in remains(unused)]
    return {"made": made, "history": history, "faults": faults}


def soak_calls(transport, ranks, seed, calls, deck, seconds=np.inf):
    """Each rank's counts of calls, its holdings after each deck, and its leaks."""
    return plait.spawn(run_rank, ranks, transport, seed, calls, deck, seconds)

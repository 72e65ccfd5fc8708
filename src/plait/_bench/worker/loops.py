"""Times the rows of `plait bench calls`. A call is too short to time alone, so a loop is timed."""

from collections.abc import Callable
from itertools import cycle, islice
from time import perf_counter_ns
from typing import Any

from .library import Library
from .rows import STEPS, Operands, Row, Step, count_wrong

# Unless told how many calls to time, a loop takes about this long, and all loops that long.
LOOP_NANOSECONDS = 2_000_000
ROW_NANOSECONDS = 60_000_000
MIN_LOOPS, MAX_LOOPS = 3, 50
MIN_CALLS = 4

Loop = Callable[[Operands, list[Step]], Any]


def measure_row(
    library: Library, loop: Loop, row: Row, warmup: int, iterations: int | None, checks: int
) -> tuple[list[float], int]:
    """This rank's nanoseconds per call in each loop, and how many of its values were wrong."""
    rank, ranks = library.rank, library.size
    all_steps = cycle(row.steps(rank, ranks))
    operands, wrong = Operands(rank, ranks, seed=0), 0

    def run(calls: int, operands: Operands) -> float:
        nonlocal wrong
        steps = list(islice(all_steps, calls))
        operands.out.fill(-1)  # Never a right value, so an unwritten element shows.
        library.barrier()
        start = perf_counter_ns()
        result = loop(operands, steps)
        elapsed = perf_counter_ns() - start
        library.barrier()  # So that no rank's checking takes a core from another's last call.
        wrong += count_wrong(result, row.expected(operands, steps[-1]))
        return elapsed / calls

    if warmup:
        run(warmup, operands)
    if iterations:
        times = [run(iterations, operands)]
    else:
        calls = MIN_CALLS
        while True:
            # The best of several, or a first call's planning or one pause would shorten the loops.
            nanoseconds = calls * library.largest(min(run(calls, operands) for _ in range(3)))
            if calls >= STEPS or nanoseconds >= LOOP_NANOSECONDS:
                break
            calls *= 4
        loops = int(ROW_NANOSECONDS / nanoseconds)
        times = [run(calls, operands) for _ in range(min(MAX_LOOPS, max(MIN_LOOPS, loops)))]
    # New values catch what the timed calls cannot: stale data from the call before.
    for seed in range(1, checks + 1):
        run(1, Operands(rank, ranks, seed))
    return times, wrong

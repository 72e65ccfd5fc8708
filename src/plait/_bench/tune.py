"""Measures which algorithm is fastest at each size, on the communicator that it is given."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isqrt, prod
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from plait import Communicator
from plait._runtime.planning.tuning_table import Choices
from plait.algorithms.catalog import ALGORITHMS, PAIRWISE
from plait.plan.collective import JOINING, ROOTED, SPLITTING

# gather and scatter have only one staged algorithm that serves every call.
TUNED = [
    name for name in ALGORITHMS if len({*PAIRWISE.get(name, ALGORITHMS[name])} - {"direct"}) > 1
]
ELEMENT = np.dtype(np.float32)
SAMPLE_SECONDS = 0.01
MIN_CALLS, MAX_CALLS = 3, 200
# A gain below this is noise, and no reason to leave the algorithm of the size before.
WORTH_CHANGING = 0.97


class Measurement(NamedTuple):
    """The time of each algorithm for one collective and size."""

    collective: str
    block_bytes: int
    seconds: dict[str, float]  # by algorithm


def measure(
    comm: Communicator, collective: str, sizes: Sequence[int], rounds: int
) -> Iterator[Measurement]:
    """`sizes` are those of the largest array. All ranks get the same figures."""
    names = _distinct_algorithms(comm, collective)
    blocks = comm.size if collective in JOINING | SPLITTING else 1
    counts = {max(1, size // blocks // ELEMENT.itemsize) for size in sizes}
    for count in [0] if collective == "barrier" else sorted(counts):
        call = _prepare(comm, collective, count)
        calls = {name: partial(call, algorithm=name) for name in names}
        for each in calls.values():
            each()  # builds and proves the plan
        # Taking turns spreads a passing disturbance over all the candidates.
        samples = [{name: _time(comm, calls[name]) for name in names} for _ in range(rounds)]
        seconds = {name: median(sample[name] for sample in samples) for name in names}
        yield Measurement(collective, count * ELEMENT.itemsize, seconds)


def best_choices(measurements: Sequence[Measurement]) -> Choices:
    """The algorithm changes midway, on a logarithmic scale, between two measured sizes."""
    choices: Choices = {}
    for collective in dict.fromkeys(each.collective for each in measurements):
        series = [each for each in measurements if each.collective == collective]
        if collective in PAIRWISE:
            # No rank knows all sizes of such a call, so one algorithm must serve them all.
            names = series[0].seconds
            overall = {name: prod(each.seconds[name] for each in series) for name in names}
            series = [Measurement(collective, 0, overall)]
        rows: list[tuple[int, str]] = []
        size_before = 0
        for _, size, seconds in series:
            best = min(seconds, key=seconds.__getitem__)
            if not rows or seconds[best] < WORTH_CHANGING * seconds[rows[-1][1]]:
                rows.append((isqrt(size_before * size), best))
            size_before = size
        choices[collective] = rows
    return choices


def _distinct_algorithms(comm: Communicator, collective: str) -> list[str]:
    """On some topologies several algorithms are one plan."""
    by_digest: dict[str, str] = {}
    for name in PAIRWISE.get(collective, ALGORITHMS[collective]):
        if name != "direct":
            by_digest.setdefault(
                comm._endpoint.planner.selector.plan(collective, name).digest, name
            )
    return list(by_digest.values())


def _prepare(comm: Communicator, collective: str, count: int) -> Callable[..., object]:
    if collective == "barrier":
        return comm.barrier
    inputs = comm.size if collective in SPLITTING else 1
    outputs = comm.size if collective in JOINING else 1
    # Written once, so that the pages exist; and zeros stay zeros however often they are summed.
    x, out = (np.full(blocks * count, 0, ELEMENT) for blocks in (inputs, outputs))
    method = getattr(comm, collective)
    if collective in ROOTED:
        return partial(method, x, 0)
    return partial(method, x) if collective == "all_reduce" else partial(method, x, out=out)


def _time(comm: Communicator, call: Callable[[], object]) -> float:
    """Seconds per call on the slowest rank."""

    def timed(calls: int) -> float:
        comm.barrier()
        start = perf_counter()
        for _ in range(calls):
            call()
        return float(comm.all_reduce((perf_counter() - start) / calls, "max"))

    first = timed(MIN_CALLS)
    calls = min(MAX_CALLS, int(SAMPLE_SECONDS / first))
    return timed(calls) if calls > MIN_CALLS else first

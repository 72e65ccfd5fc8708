"""A benchmark's figures, computed from its samples. The JSON file is this structure."""

from collections.abc import Sequence
from statistics import geometric_mean, median

import msgspec

from plait._bench.cases import bus_factor, size_in_bytes
from plait._bench.machine import describe_machine
from plait._bench.rounds import Sample, Workload
from plait._bench.targets import Target

FASTEST_MPI = "fastest MPI"


class Timing(msgspec.Struct):
    """One library's figures for one case, over all rounds."""

    time_us: float
    rounds_us: list[float]
    algbw: float  # GB/s
    busbw: float
    wrong: int


class Cell(msgspec.Struct):
    """All libraries' figures for one case."""

    size: int
    count: int
    dtype: str
    op: str | None
    root: int | None
    in_place: bool
    timings: dict[str, Timing]  # By library.
    speedups: dict[str, float]  # By peer: above 1, Plait is faster.


class BenchReport(msgspec.Struct, kw_only=True):
    """The figures of a whole benchmark, as its JSON file has them."""

    format: str = "plait-bench"
    version: int = 1
    operation: str
    ranks: int
    rounds: int
    algorithm: str | None
    shared: bool
    transport: str
    simulated_hosts: int | None
    cores: list[list[int]]
    machine: dict[str, str | int]
    libraries: dict[str, str]  # Their versions, Plait's first.
    cells: list[Cell]
    mean_speedups: dict[str, dict[str, float]]  # Geometric, by placement and peer.
    wrong: int


def placement(cell: Cell) -> str:
    return "in-place" if cell.in_place else "out-of-place"


def by_placement(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(placement(cell), []).append(cell)
    return groups


def find_speedups(timings: dict[str, Timing], targets: Sequence[Target]) -> dict[str, float]:
    """Ratios are taken within a round, so that a drift in the machine's speed cancels out."""
    ours, *peers = targets
    speedups = {}
    for peer in peers:
        pairs = zip(timings[peer.name].rounds_us, timings[ours.name].rounds_us, strict=True)
        speedups[peer.name] = median(theirs / own for theirs, own in pairs)
    over_mpi = [speedups[peer.name] for peer in peers if peer.kind == "mpi"]
    if len(over_mpi) > 1:
        speedups[FASTEST_MPI] = min(over_mpi)
    return speedups


def make_report(
    workload: Workload, targets: Sequence[Target], samples: dict[str, list[list[Sample]]]
) -> BenchReport:
    cells = []
    factor = bus_factor(workload.operation, workload.ranks)
    for index, case in enumerate(workload.cases):
        size = size_in_bytes(case, workload.ranks)
        timings = {}
        for name, rounds in samples.items():
            times = [cases[index].microseconds for cases in rounds]
            wrong = sum(cases[index].wrong for cases in rounds)
            bandwidth = size / median(times) / 1000
            timings[name] = Timing(median(times), times, bandwidth, bandwidth * factor, wrong)
        _, count, dtype, op, root, in_place = case
        speedups = find_speedups(timings, targets)
        cells.append(Cell(size, count, dtype, op, root, in_place, timings, speedups))
    return BenchReport(
        operation=workload.operation,
        ranks=workload.ranks,
        rounds=len(samples[targets[0].name]),
        algorithm=workload.plan_file or workload.algorithm,
        shared=workload.shared,
        transport=targets[0].network.transport,
        simulated_hosts=targets[0].network.hosts,
        cores=workload.cores,
        machine=describe_machine(),
        libraries={target.name: target.version for target in targets},
        cells=cells,
        mean_speedups={
            name: {
                peer: geometric_mean(cell.speedups[peer] for cell in group)
                for peer in group[0].speedups
            }
            for name, group in by_placement(cells).items()
        },
        wrong=sum(timing.wrong for cell in cells for timing in cell.timings.values()),
    )

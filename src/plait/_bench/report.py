"""A benchmark's figures, computed from its samples. The JSON file is this structure."""

from collections.abc import Sequence
from statistics import geometric_mean, median

import msgspec

from plait._bench.cases import SWEEP, bus_factor, size_in_bytes
from plait._bench.comparison import MachineLoad, Summary, find_speedups, judge_load, summarize
from plait._bench.machine import describe_machine
from plait._bench.rounds import Turn, Workload
from plait._bench.targets import Target
from plait._bench.worker.case import BenchCase
from plait._util.sizes import format_size


class Timing(msgspec.Struct):
    """One library's figures for one case, over all rounds."""

    time_us: float
    rounds_us: list[float]
    algbw: float  # GB/s
    busbw: float
    wrong: int


class Cell(msgspec.Struct):
    """All libraries' figures for one case."""

    operation: str
    shared: bool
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
    tensors: bool
    transport: str
    simulated_hosts: int | None
    cores: list[list[int]]
    machine: dict[str, str | int]
    libraries: dict[str, str]  # Their versions, Plait's first.
    cells: list[Cell]
    mean_speedups: dict[str, dict[str, float]]  # Geometric, by placement and peer.
    summaries: dict[str, Summary]  # By group of cells.
    load: MachineLoad | None
    wrong: int


def placement(cell: Cell) -> str:
    return "in-place" if cell.in_place else "out-of-place"


def by_placement(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(placement(cell), []).append(cell)
    return groups


def name_operation(cell: Cell) -> str:
    return f"{cell.operation}, {'shared' if cell.shared else 'ordinary'} arrays"


def summarize_cells(
    operation: str, cells: Sequence[Cell], targets: Sequence[Target]
) -> dict[str, Summary]:
    if operation == SWEEP:
        groups = {"all operations, ordinary arrays": [cell for cell in cells if not cell.shared]}
        for cell in cells:
            if cell.operation == "all_reduce":
                groups.setdefault(name_operation(cell), []).append(cell)
    else:
        groups = {name_operation(cells[0]): list(cells)}
    summaries = {}
    for name, group in groups.items():
        speedups = [(name_cell(cell, group), cell.speedups) for cell in group]
        if summary := summarize(speedups, targets):
            summaries[name] = summary
    return summaries


def name_cell(cell: Cell, group: Sequence[Cell]) -> str:
    """Its operation and size, and whatever else tells it from the others."""

    def traits(cell: Cell) -> tuple[str, ...]:
        return cell.dtype, str(cell.op), f"root {cell.root}", placement(cell)

    others = zip(*(traits(each) for each in group if each.operation == cell.operation), strict=True)
    own = [trait for trait, all in zip(traits(cell), others, strict=True) if len(set(all)) > 1]
    return ", ".join([f"{cell.operation} at {format_size(cell.size)}", *own])


def make_report(
    operation: str, workload: Workload, targets: Sequence[Target], turns: dict[str, list[Turn]]
) -> BenchReport:
    cells = []
    for index, case in enumerate(workload.cases):
        assert isinstance(case, BenchCase)
        size = size_in_bytes(case, workload.ranks)
        factor = bus_factor(case.operation, workload.ranks)
        timings = {}
        for name, rounds in turns.items():
            times = [turn.samples[index].microseconds for turn in rounds]
            wrong = sum(turn.samples[index].wrong for turn in rounds)
            bandwidth = size / median(times) / 1000
            timings[name] = Timing(median(times), times, bandwidth, bandwidth * factor, wrong)
        name, count, dtype, op, root, in_place, shared = case
        speedups = find_speedups({peer: each.time_us for peer, each in timings.items()}, targets)
        cells.append(Cell(name, shared, size, count, dtype, op, root, in_place, timings, speedups))
    return BenchReport(
        operation=operation,
        ranks=workload.ranks,
        rounds=len(turns[targets[0].name]),
        algorithm=workload.plan_file or workload.algorithm,
        shared=all(cell.shared for cell in cells),
        tensors=workload.tensors,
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
        summaries=summarize_cells(operation, cells, targets),
        load=judge_load(turns),
        wrong=sum(timing.wrong for cell in cells for timing in cell.timings.values()),
    )

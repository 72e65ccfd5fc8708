"""`calls` and `torch-calls`: the choice of rows, and their figures as the JSON file has them."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from importlib.util import find_spec
from statistics import median

import msgspec

from plait._bench.cases import CALLS, TORCH_CALLS
from plait._bench.comparison import MachineLoad, Summary, find_speedups, judge_load, summarize
from plait._bench.machine import describe_machine
from plait._bench.rounds import Sample, Turn, Workload
from plait._bench.targets import Target
from plait._bench.worker.rows import ALL_ROWS, ROWS, TENSOR_ROW, TORCH_ROWS
from plait._util.extras import require_extra
from plait.errors import ArgumentError


class RowTiming(msgspec.Struct):
    """One library's figures for one row, over all rounds."""

    time_us: float
    rounds_us: list[float]
    wrong: int | None  # None for the fake backend, which computes nothing.


class RowCell(msgspec.Struct):
    """All libraries' figures for one row."""

    name: str
    in_mean: bool
    timings: dict[str, RowTiming]  # By library.
    speedups: dict[str, float]  # By peer: above 1, Plait is faster.


class CallsReport(msgspec.Struct, kw_only=True):
    """The figures of all rows, as their JSON file has them."""

    format: str = "plait-bench-calls"
    version: int = 1
    operation: str
    ranks: int
    rounds: int
    transport: str
    simulated_hosts: int | None
    cores: list[list[int]]
    machine: dict[str, str | int]
    libraries: dict[str, str]  # Their versions, Plait's first.
    cells: list[RowCell]
    summary: Summary | None
    load: MachineLoad | None
    wrong: int


def choose_rows(
    operation: str, listed: str | None, ranks: int, warn: Callable[[str], None]
) -> list[str]:
    if ranks < 2:
        raise ArgumentError(f"-n is {ranks}; allowed for {operation}: 2 or more")
    rows = TORCH_ROWS if operation == TORCH_CALLS else ROWS
    patterns = ["*"] if listed is None else [pattern.strip() for pattern in listed.split(",")]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in rows):
            raise ArgumentError(f"--rows has {pattern!r}; allowed: {', '.join(rows)}")
    names = [name for name in rows if any(fnmatchcase(name, pattern) for pattern in patterns)]
    if TENSOR_ROW in patterns or names == [TENSOR_ROW]:
        require_extra("torch", "torch", needed_by=TENSOR_ROW)
    if TENSOR_ROW in names and not find_spec("torch"):
        warn(f"{TENSOR_ROW} is left out: PyTorch is not installed")
        names.remove(TENSOR_ROW)
    return names


def make_calls_report(
    workload: Workload, targets: Sequence[Target], turns: dict[str, list[Turn]]
) -> CallsReport:
    timings: dict[str, dict[str, RowTiming]] = {str(row): {} for row in workload.cases}
    for target in targets:
        for index, row in enumerate(workload.of(target).cases):
            samples = [turn.samples[index] for turn in turns[target.name]]
            timings[str(row)][target.name] = combine_rounds(samples, target.kind != "fake")
    cells = []
    for name, by_library in timings.items():
        medians = {library: timing.time_us for library, timing in by_library.items()}
        cells.append(
            RowCell(name, ALL_ROWS[name].in_mean, by_library, find_speedups(medians, targets))
        )
    return CallsReport(
        operation=TORCH_CALLS if cells[0].name in TORCH_ROWS else CALLS,
        ranks=workload.ranks,
        rounds=len(turns[targets[0].name]),
        transport=targets[0].network.transport,
        simulated_hosts=targets[0].network.hosts,
        cores=workload.cores,
        machine=describe_machine(),
        libraries={target.name: target.version for target in targets},
        cells=cells,
        summary=summarize([(cell.name, cell.speedups) for cell in cells if cell.in_mean], targets),
        load=judge_load(turns),
        wrong=sum(timing.wrong or 0 for cell in cells for timing in cell.timings.values()),
    )


def combine_rounds(samples: Sequence[Sample], verified: bool) -> RowTiming:
    times = [sample.microseconds for sample in samples]
    return RowTiming(
        median(times), times, sum(sample.wrong for sample in samples) if verified else None
    )

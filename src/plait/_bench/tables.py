"""A report as text: nccl-tests' table for Plait, then the comparison with its peers."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from plait._bench.calls import CallsReport
from plait._bench.cases import SWEEP
from plait._bench.comparison import FASTEST_MPI, MachineLoad, Summary
from plait._bench.report import BenchReport, Cell, by_placement
from plait._bench.targets import FAKE
from plait._bench.worker.rows import ARRAY_ROW, TENSOR_ROW
from plait._util.text import listed

CASE_HEADINGS = ("size", "count", "type", "redop", "root")
TIMING_HEADINGS = ("time", "algbw", "busbw", "#wrong")
TIMING_UNITS = ("(us)", "(GB/s)", "(GB/s)", "")


def format_report(report: BenchReport) -> str:
    if report.operation == "startup":
        return "\n".join([*heading(report), *startup_table(report), *wrong_results(report)])
    lines = list(heading(report))
    if report.operation == SWEEP:
        lines += sweep_table(report)
    else:
        lines += plait_table(report)
        if len(report.libraries) > 1:
            for name, cells in by_placement(report.cells).items():
                lines += comparison_table(report, name, cells)
    lines.append("#")
    lines += (summary_line(*each) for each in report.summaries.items())
    return "\n".join([*lines, *load_lines(report.load), *wrong_results(report)])


def format_calls(report: CallsReport) -> str:
    lines = [*heading(report), *side_by_side(report, ["row"], [[row.name] for row in report.cells])]
    lines.append("#")
    if report.summary:
        outside = [row.name for row in report.cells if not row.in_mean]
        rows = f"the rows but for {listed(outside)}" if outside else "all rows"
        lines.append(summary_line(rows, report.summary))
    times = {row.name: row.timings["Plait"].time_us for row in report.cells}
    if times.keys() >= {TENSOR_ROW, ARRAY_ROW}:
        extra = times[TENSOR_ROW] - times[ARRAY_ROW]
        lines.append(f"# Two tensors cost more than two ndarrays by : {extra:.2f} us")
    return "\n".join([*lines, *load_lines(report.load), *wrong_results(report)])


def heading(report: BenchReport | CallsReport) -> Iterator[str]:
    pinned = all(len(cores) == 1 for cores in report.cores)
    facts = [
        f"ranks: {report.ranks}",
        f"rounds: {report.rounds}",
        f"pinned: {'yes' if pinned else 'no'}",
    ]
    if isinstance(report, BenchReport) and report.operation != SWEEP:
        facts.append(f"arrays: {'shared' if report.shared else 'ordinary'}")
        facts.append(f"algorithm: {report.algorithm or 'by size'}")
    if isinstance(report, BenchReport) and report.tensors:
        facts.append("tensors: yes")
    facts.append(f"transport: {report.transport}")
    if report.simulated_hosts:
        facts.append(f"simulated hosts: {report.simulated_hosts}")
    yield f"# {report.operation}  {'  '.join(facts)}"
    yield "# " + ", ".join(f"{name} {version}" for name, version in report.libraries.items())
    yield "# {processor}, {usable_cores} usable cores, {system}".format_map(report.machine)
    yield "#"


def align(headings: Sequence[Sequence[str]], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Right-aligned columns. Headings are comments, so that scripts can skip them."""
    widths = [max(map(len, column)) + 2 for column in zip(*headings, *rows, strict=True)]
    for mark, lines in (("#", headings), (" ", rows)):
        for line in lines:
            yield mark + "".join(map(str.rjust, line, widths)).rstrip()


def case_columns(cell: Cell) -> tuple[str, ...]:
    root = -1 if cell.root is None else cell.root
    return str(cell.size), str(cell.count), cell.dtype, cell.op or "none", str(root)


def plait_table(report: BenchReport) -> Iterator[str]:
    rows: dict[tuple[str, ...], list[str]] = {}
    timings = [cell.timings["Plait"] for cell in report.cells]
    for cell, timing in zip(report.cells, timings, strict=True):
        figures = [f"{value:.2f}" for value in (timing.time_us, timing.algbw, timing.busbw)]
        row = rows.setdefault(case_columns(cell), ["N/A"] * 8)
        start = 4 * cell.in_place
        row[start : start + 4] = *figures, str(timing.wrong)
    headings = [
        [*[""] * 5, "out-of-place", "", "", "", "in-place", "", "", ""],
        [*CASE_HEADINGS, *TIMING_HEADINGS * 2],
        ["(B)", "(elements)", "", "", "", *TIMING_UNITS * 2],
    ]
    yield from align(headings, [[*case, *figures] for case, figures in rows.items()])
    wrong = sum(timing.wrong for timing in timings)
    yield f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}"
    yield f"# Avg bus bandwidth : {fmean(timing.busbw for timing in timings):.4g}"


def comparison_table(report: BenchReport, placement: str, cells: Sequence[Cell]) -> Iterator[str]:
    means = report.mean_speedups[placement]
    # Besides the size, only what tells the rows apart.
    cases = [case_columns(cell) for cell in cells]
    shown = [0, *(index for index in (2, 3, 4) if len({case[index] for case in cases}) > 1)]
    names = [*(CASE_HEADINGS[index] for index in shown), *report.libraries, *means]
    units = ["(B)", *[""] * len(shown[1:]), *["(us)"] * len(report.libraries)]
    rows = [
        [
            *(case[index] for index in shown),
            *(f"{timing.time_us:.2f}" for timing in cell.timings.values()),
            *(f"{speedup:.2f}x" for speedup in cell.speedups.values()),
        ]
        for case, cell in zip(cases, cells, strict=True)
    ]
    yield "#"
    yield f"# {placement}: times, then each peer's time over Plait's (above 1, Plait is faster)"
    yield from align([names, units + ["(ratio)"] * len(means)], rows)
    yield "# Geometric mean : " + ", ".join(f"{peer} {mean:.2f}x" for peer, mean in means.items())


def sweep_table(report: BenchReport) -> Iterator[str]:
    cases = [
        [cell.operation, "shared" if cell.shared else "ordinary", *case_columns(cell)]
        for cell in report.cells
    ]
    names = ["operation", "arrays", *CASE_HEADINGS]
    shown = [0, 1, 2]
    for index in (4, 5, 6):  # Only what tells one operation's rows apart.
        if len({(case[0], case[index]) for case in cases}) > len({case[0] for case in cases}):
            shown.append(index)
    labels = [[case[index] for index in shown] for case in cases]
    return side_by_side(report, [names[index] for index in shown], labels)


def side_by_side(
    report: BenchReport | CallsReport, names: list[str], labels: list[list[str]]
) -> Iterator[str]:
    """Every library's time and every peer's ratio, after a label for each cell."""
    peers = list(dict.fromkeys(peer for cell in report.cells for peer in cell.speedups))
    rows = []
    for index, label in enumerate(labels):
        timings, speedups = report.cells[index].timings, report.cells[index].speedups
        times = (
            f"{timings[name].time_us:.2f}" if name in timings else "-" for name in report.libraries
        )
        ratios = (f"{speedups[peer]:.2f}x" if peer in speedups else "-" for peer in peers)
        rows.append([*label, *times, *ratios])
    if peers:
        yield "# Times, then each peer's time over Plait's (above 1, Plait is faster)"
    units = [*[""] * len(names), *["(us)"] * len(report.libraries), *["(ratio)"] * len(peers)]
    yield from align([[*names, *report.libraries, *peers], units], rows)


def summary_line(group: str, summary: Summary) -> str:
    if summary.against == FAKE:  # Nothing can beat it, so the ratio is turned over.
        return (
            f"# Plait's time over the fake backend's, {group} : geometric mean "
            f"{1 / summary.geometric_mean:.2f}x, worst {1 / summary.worst:.2f}x "
            f"({summary.worst_cell})"
        )
    peer = f"the {FASTEST_MPI}" if summary.against == FASTEST_MPI else summary.against
    return (
        f"# Against {peer}, {group} : geometric mean {summary.geometric_mean:.2f}x, "
        f"worst {summary.worst:.2f}x ({summary.worst_cell})"
    )


def load_lines(load: MachineLoad | None) -> Iterator[str]:
    if load is None:
        return
    yield (
        f"# Load on the ranks' cores : other processes {load.other_processes:.0%}, "
        f"steal time {load.steal:.0%}, run-queue wait {load.run_queue_wait:.0%}"
    )
    if load.spoilt:
        yield "# SPOILT: the machine was busy. Measure again when it is idle."


def startup_table(report: BenchReport) -> Iterator[str]:
    (cell,) = report.cells
    times = {name: f"{timing.time_us / 1000:.1f}" for name, timing in cell.timings.items()}
    ratios = {peer: f"{speedup:.2f}x" for peer, speedup in cell.speedups.items()}
    rows = [[name, times.get(name, ""), ratios.get(name, "")] for name in times | ratios]
    yield "# Import, start-up and the first all-reduce (above 1, Plait is faster)"
    yield from align([["library", "time (ms)", "time over Plait's"]], rows)


def wrong_results(report: BenchReport | CallsReport) -> Iterator[str]:
    for name in report.libraries:
        if wrong := sum(
            cell.timings[name].wrong or 0 for cell in report.cells if name in cell.timings
        ):
            yield f"# FAILED: {name} gave {wrong} wrong values"

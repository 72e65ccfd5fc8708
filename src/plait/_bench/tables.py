"""A report as text: nccl-tests' table for Plait, then the comparison with its peers."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from plait._bench.report import BenchReport, Cell, by_placement

CASE_HEADINGS = ("size", "count", "type", "redop", "root")
TIMING_HEADINGS = ("time", "algbw", "busbw", "#wrong")
TIMING_UNITS = ("(us)", "(GB/s)", "(GB/s)", "")


def format_report(report: BenchReport) -> str:
    if report.operation == "startup":
        return "\n".join([*heading(report), *startup_table(report), *wrong_results(report)])
    lines = [*heading(report), *plait_table(report)]
    if len(report.libraries) > 1:
        for name, cells in by_placement(report.cells).items():
            lines += comparison_table(report, name, cells)
    return "\n".join([*lines, *wrong_results(report)])


def heading(report: BenchReport) -> Iterator[str]:
    pinned = all(len(cores) == 1 for cores in report.cores)
    facts = [
        f"ranks: {report.ranks}",
        f"rounds: {report.rounds}",
        f"pinned: {'yes' if pinned else 'no'}",
        f"arrays: {'shared' if report.shared else 'ordinary'}",
        f"algorithm: {report.algorithm or 'by size'}",
        f"transport: {report.transport}",
    ]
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


def startup_table(report: BenchReport) -> Iterator[str]:
    (cell,) = report.cells
    times = {name: f"{timing.time_us / 1000:.1f}" for name, timing in cell.timings.items()}
    ratios = {peer: f"{speedup:.2f}x" for peer, speedup in cell.speedups.items()}
    rows = [[name, times.get(name, ""), ratios.get(name, "")] for name in times | ratios]
    yield "# Import, start-up and the first all-reduce (above 1, Plait is faster)"
    yield from align([["library", "time (ms)", "time over Plait's"]], rows)


def wrong_results(report: BenchReport) -> Iterator[str]:
    for name in report.libraries:
        if wrong := sum(cell.timings[name].wrong for cell in report.cells):
            yield f"# FAILED: {name} gave {wrong} wrong values"

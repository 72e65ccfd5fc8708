"""A report's files: its JSON and its plot."""

import io
from pathlib import Path

import msgspec

from plait._bench.report import BenchReport, Cell, by_placement
from plait._util.extras import require_extra
from plait._util.files import require_writable, write_atomically
from plait._util.sizes import format_size
from plait.errors import ArgumentError

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
MAX_TICKS = 8


def check_destinations(json_file: Path | None, plot_file: Path | None) -> None:
    """Fail before the measurements, not after."""
    for option, path in (("--json", json_file), ("--plot", plot_file)):
        if path is not None:
            require_writable(option, path)
    if plot_file and plot_file.suffix.lower() not in PLOT_SUFFIXES:
        raise ArgumentError(
            f"--plot is {str(plot_file)!r}; allowed: a name ending in {', '.join(PLOT_SUFFIXES)}"
        )
    if plot_file:
        require_extra("plot", "matplotlib", needed_by="--plot")


def write_json(report: msgspec.Struct, path: Path) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def write_plot(report: BenchReport, path: Path) -> None:
    """A column for each placement: time above, bus bandwidth below."""
    from matplotlib.figure import Figure

    groups = by_placement(report.cells)
    figure = Figure(figsize=(1 + 5.5 * len(groups), 7.5), layout="constrained")
    axes = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    for (placement, cells), (above, below) in zip(groups.items(), axes.T, strict=True):
        curves: dict[str, list[Cell]] = {}
        for cell in cells:
            root = None if cell.root is None else f"root {cell.root}"
            curves.setdefault(" ".join(filter(None, (cell.dtype, cell.op, root))), []).append(cell)
        for name in report.libraries:
            for variant, curve in curves.items():
                curve.sort(key=lambda cell: cell.size)
                sizes = [cell.size for cell in curve]
                timings = [cell.timings[name] for cell in curve]
                label = f"{name}, {variant}" if len(curves) > 1 else name
                style = {"marker": "o", "linewidth": 2.5 if name == "Plait" else 1.2}
                above.plot(sizes, [timing.time_us for timing in timings], label=label, **style)
                below.plot(sizes, [timing.busbw for timing in timings], **style)
        above.set(title=", ".join([placement, *curves]) if len(curves) == 1 else placement)
        above.set(xscale="log", yscale="log")
        ticks = sorted({cell.size for cell in cells})
        ticks = ticks[:: -(-len(ticks) // MAX_TICKS)]
        below.set_xticks(ticks, map(format_size, ticks), rotation=30)
        below.set_xticks([], minor=True)
        for axis in (above, below):
            axis.grid(alpha=0.3)
    axes[0, 0].set_ylabel("time (µs), lower is better")
    axes[1, 0].set_ylabel("bus bandwidth (GB/s), higher is better")
    axes[1, 0].set_ylim(bottom=0)
    axes[0, 0].legend()
    machine = "{processor}, {usable_cores} cores".format_map(report.machine)
    figure.suptitle(f"{report.operation}, {report.ranks} ranks ({machine})")
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=110)
    write_atomically(path, image.getvalue())

"""`plait bench`: measure an operation, alone or against other libraries."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from plait._runtime.bootstrap.environment import MAX_RANKS
from plait.cli.options import panel
from plait.errors import ArgumentError

ROUNDS_ALONE = 3
ROUNDS_TO_COMPARE = 7  # Fewer have misjudged a mean by half, as virtual cores move.
STARTUP_ROUNDS = 9  # A round is a single sample there.


_peers, _sizes, _call = panel("Peers"), panel("Sizes"), panel("Call")
_network, _timing, _output = panel("Network"), panel("Timing"), panel("Output")
_size = partial(_sizes, metavar="BYTES")


def bench(
    operation: Annotated[
        str,
        typer.Argument(
            metavar="OPERATION",
            help="all_reduce, reduce, broadcast, all_gather, reduce_scatter, all_to_all, gather, "
            "scatter, barrier, batch_send_recv or startup; sweep for six of them at once; "
            "or calls or torch-calls for small calls as programs make them.",
        ),
    ],
    ranks: Annotated[
        int, typer.Option("-n", "--ranks", min=1, max=MAX_RANKS, help="How many ranks.")
    ] = 2,
    versus: Annotated[
        str | None, _peers("--vs", metavar="LIST", help="Any of gloo, mpi, deepspeed and fake.")
    ] = None,
    mpi: Annotated[
        list[Path] | None,
        _peers("--mpi", help="An environment with mpi4py and an MPI. Repeatable."),
    ] = None,
    sizes: Annotated[
        str | None, _size("--sizes", help="A list. By default 8,1K,64K,1M,16M,64M.")
    ] = None,
    first: Annotated[str | None, _size("-b", "--minbytes", help="First size.")] = None,
    last: Annotated[str | None, _size("-e", "--maxbytes", help="Last size.")] = None,
    step: Annotated[str | None, _size("-i", "--stepbytes", help="Added each time.")] = None,
    factor: Annotated[
        int | None, _sizes("-f", "--stepfactor", min=2, help="Multiplier. By default 2.")
    ] = None,
    dtypes: Annotated[str, _call("-d", "--datatype", help="A type, a list, or all.")] = "float32",
    ops: Annotated[
        str, _call("-o", "--op", help="sum, prod, max, min, avg, a list, or all.")
    ] = "sum",
    roots: Annotated[str, _call("-r", "--root", help="A rank, or all.")] = "0",
    rows: Annotated[
        str | None, _call("--rows", metavar="LIST", help="Rows of calls; * is a wildcard.")
    ] = None,
    algorithm: Annotated[
        str | None,
        _call(metavar="NAME|FILE", help="Plait's algorithm, a plan or an XML schedule."),
    ] = None,
    shared: Annotated[bool, _call("--shared", help="Give Plait arrays from comm.empty.")] = False,
    tensors: Annotated[bool, _call("--tensors", help="Give Plait PyTorch tensors.")] = False,
    through_mpi: Annotated[
        bool, _call("--mpi4py", help="Call Plait through plait.MPI, with the code for mpi4py.")
    ] = False,
    through_torch: Annotated[
        bool, _call("--torch", help="Call Plait through torch.distributed.")
    ] = False,
    transport: Annotated[
        str | None,
        _network(metavar="auto|shm|tcp|ofi", help="With tcp, the MPIs use TCP too."),
    ] = None,
    hosts: Annotated[
        int | None, _network("--simulate-hosts", metavar="H", help="As in plait run.")
    ] = None,
    iterations: Annotated[
        int | None, _timing("--iters", min=1, help="Timed calls. By default, by time.")
    ] = None,
    warmup: Annotated[int, _timing("-w", "--warmup_iters", min=0, help="Untimed calls.")] = 3,
    checks: Annotated[
        int, _timing("-c", "--check", min=0, help="Extra verified calls, on new values.")
    ] = 1,
    rounds: Annotated[
        int | None, _timing("-N", "--rounds", min=1, help="By default 3, or 7 to compare.")
    ] = None,
    pin: Annotated[bool, _timing(help="A core for each rank, if there are enough.")] = True,
    timeout: Annotated[
        float | None,
        _timing("-T", "--timeout", min=0, max=1e6, help="Seconds per library and round."),
    ] = None,
    json_file: Annotated[
        Path | None, _output("-J", "--json", "--output_file", help="Write JSON here.")
    ] = None,
    plot_file: Annotated[
        Path | None, _output("--plot", help="Draw a .png, .svg or .pdf here.")
    ] = None,
) -> None:
    """Measure an operation, alone or against other libraries."""
    from plait._bench import files
    from plait._bench.algorithm import resolve_algorithm
    from plait._bench.calls import CallsReport, choose_rows, make_calls_report
    from plait._bench.cases import CALLS, SWEEP, TORCH_CALLS, choose_sizes, make_cases
    from plait._bench.machine import place_ranks
    from plait._bench.network import choose_network
    from plait._bench.report import BenchReport, make_report
    from plait._bench.rounds import Workload, run_rounds
    from plait._bench.tables import format_calls, format_report
    from plait._bench.targets import choose_peers, find_targets, torch_version
    from plait._bench.worker.rows import TENSOR_ROW

    warn = partial(typer.echo, err=True)
    has_rows, peers = operation in (CALLS, TORCH_CALLS), choose_peers(versus)
    unfit = {
        "--vs gloo": "gloo" in peers and operation == CALLS,
        "--vs mpi": ("mpi" in peers or mpi) and operation == TORCH_CALLS,
        "--vs deepspeed": "deepspeed" in peers and operation != "all_reduce",
        "--vs fake": "fake" in peers and operation != TORCH_CALLS,
        "--tensors": tensors and (has_rows or operation == "startup"),
    }
    refuse_options(operation, unfit)
    if has_rows or operation == SWEEP:
        refuse_options(
            operation, {"--shared": shared, "--algorithm": algorithm, "--plot": plot_file}
        )
    if has_rows:
        given = {
            "--sizes": sizes,
            "--minbytes": first,
            "--maxbytes": last,
            "--stepbytes": step,
            "--stepfactor": factor,
            "--datatype": dtypes != "float32",
            "--op": ops != "sum",
            "--root": roots != "0",
            "--torch": through_torch,
        }
        refuse_options(operation, given)
        cases, row_names = [], choose_rows(operation, rows, ranks, warn)
    else:
        chosen_sizes = choose_sizes(sizes, first, last, step, factor)
        cases = make_cases(operation, ranks, chosen_sizes, dtypes, ops, roots, shared)
        refuse_options(operation, {"--rows": rows})
        if "deepspeed" in peers:  # Its op works in place.
            cases = [case for case in cases if case.in_place]
    startup = operation == "startup"
    if plot_file and operation in ("startup", "barrier"):
        raise ArgumentError(f"--plot draws time against size, and {operation} has no sizes")
    if shared and startup:
        raise ArgumentError("--shared does not apply to startup")
    if through_torch and (startup or algorithm):
        raise ArgumentError("--torch applies neither to startup nor with --algorithm")
    if through_mpi:
        others = {
            "--torch": through_torch,
            "--tensors": tensors,
            TORCH_CALLS: operation == TORCH_CALLS,
        }
        refuse_options("--mpi4py", others | {"--shared": shared, "--algorithm": algorithm})
        cases = [case for case in cases if not case.shared]
        if has_rows and not (row_names := [name for name in row_names if name != TENSOR_ROW]):
            raise ArgumentError(f"{TENSOR_ROW} does not apply to --mpi4py")
    if tensors or operation == TORCH_CALLS:
        torch_version("--tensors" if tensors else operation)
    through_torch |= operation == TORCH_CALLS
    files.check_destinations(json_file, plot_file)
    name, plan_file = resolve_algorithm(algorithm, operation, ranks, roots)
    usual_rounds = ROUNDS_TO_COMPARE if versus or mpi else ROUNDS_ALONE
    rounds = rounds or (STARTUP_ROUNDS if startup else usual_rounds)
    network = choose_network(transport, hosts, ranks)
    targets = find_targets(
        versus, mpi or [], cases, ranks, network, warn, through_torch, through_mpi
    )
    cores = place_ranks(ranks, pin and not startup)
    workload = Workload(
        cases or row_names, cores, warmup, iterations, checks, name, plan_file, tensors
    )

    with progress_on_stderr(rounds * len(targets) * len(workload.cases)) as show_progress:
        turns = run_rounds(workload, targets, rounds, timeout, show_progress)
    report: BenchReport | CallsReport
    if has_rows:
        report = make_calls_report(workload, targets, turns)
        typer.echo(format_calls(report))
    else:
        report = make_report(operation, workload, targets, turns)
        typer.echo(format_report(report))
    if len(targets) > 1 and rounds < ROUNDS_TO_COMPARE:
        typer.echo(f"# ROUGH: a comparison to rely on takes {ROUNDS_TO_COMPARE} rounds or more.")
    if json_file:
        files.write_json(report, json_file)
    if plot_file and isinstance(report, BenchReport):
        files.write_plot(report, plot_file)
    if report.wrong:
        raise typer.Exit(1)


def refuse_options(operation: str, given: Mapping[str, object]) -> None:
    for option, value in given.items():
        if value:
            raise ArgumentError(f"{option} does not apply to {operation}")


@contextmanager
def progress_on_stderr(total: int) -> Iterator[Callable[[str, int], None]]:
    """A bar on a terminal, and otherwise a line for each new label."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    # A thread that redraws the bar would take time from the ranks.
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task = bar.add_task("", total=total)

    def show(label: str, done: int) -> None:
        if not console.is_terminal and label != bar.tasks[0].description:
            typer.echo(label, err=True)
        bar.update(task, description=label, completed=done, refresh=console.is_terminal)

    with bar if console.is_terminal else nullcontext():
        yield show

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from namespaces import two_hosts

import plait
from plait._bench.cases import OPERATIONS, make_cases
from plait._bench.machine import place_ranks
from plait._bench.network import BenchNetwork, mpiexec_options
from plait._bench.rounds import Workload, run_once
from plait._bench.targets import find_targets
from plait._bench.worker.rows import ROWS, TORCH_ROWS
from plait._util.hardware import usable_cores

BRIEF = ["--sizes", "8,100K", "--iters", "2", "-w", "1"]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
needs_mpi = pytest.mark.skipif(
    not os.environ.get("PLAIT_BENCH_MPI"), reason="PLAIT_BENCH_MPI names no environment"
)


def bench(*arguments, **options):
    command = [sys.executable, "-m", "plait", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def on_host(target, host):
    def processes(ranks, arguments):
        plain = target.processes(ranks, arguments)
        return [each._replace(command=[*host.prefix, *each.command]) for each in plain]

    return SimpleNamespace(**vars(target), processes=processes)


@pytest.mark.parametrize(
    ("versus", "shared"),
    [
        (None, False),
        (None, True),
        pytest.param("gloo", False, marks=needs_torch),
        pytest.param("torch", True, marks=needs_torch),
        pytest.param("mpi", False, marks=needs_mpi),
    ],
)
def test_every_operation_gives_right_results(versus, shared):
    cases = [
        case
        for operation in OPERATIONS
        if operation != "startup"
        for case in make_cases(operation, 3, [8, 100_000], "float32", "sum,max", "1", shared)
    ]
    workload = Workload(cases, place_ranks(3, True), 0, 1, 1)
    targets = find_targets(
        None if versus == "torch" else versus, [], cases, 3, through_torch=versus == "torch"
    )
    for target in targets[1:] or targets:
        samples = run_once(workload, target, 120, lambda done: None).samples
        assert [case for case, sample in zip(cases, samples, strict=True) if sample.wrong] == []


def test_table_json_and_plot(tmp_path):
    result = bench("all_reduce", *BRIEF, "-J", "out.json", "--plot", "out.png", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "round 3 of 3: Plait" in result.stderr
    assert "# Out of bounds values : 0 OK" in result.stdout
    rows = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
    assert [row[:5] for row in rows] == [
        ["8", "2", "float32", "sum", "-1"],
        ["102400", "25600", "float32", "sum", "-1"],
    ]
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["format"], report["version"], report["ranks"]) == ("plait-bench", 1, 2)
    times = [f"{cell['timings']['Plait']['time_us']:.2f}" for cell in report["cells"]]
    assert times == [row[column] for row in rows for column in (5, 9)]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "out.png"]


def test_every_type_and_op_with_a_named_algorithm():
    result = bench("all_reduce", *BRIEF, "-N", "1", "-d", "all", "-o", "all", "--algorithm", "ring")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "bfloat16" in result.stdout


def test_a_plan_file_is_proved_and_then_run(tmp_path):
    good, bad = tmp_path / "good.plan", tmp_path / "bad.plan"
    plait.save_plan(plait.build_plan("all_reduce", "ring", 2), good)
    lines = good.read_text().splitlines(keepends=True)
    bad.write_text("".join(line for line in lines if "wait" not in line))
    assert bench("all_reduce", *BRIEF, "-N", "1", "--algorithm", good).returncode == 0
    refusal = bench("all_reduce", *BRIEF, "--algorithm", bad)
    assert refusal.returncode == 1
    assert "race" in refusal.stderr
    assert "Traceback" not in refusal.stderr


def test_startup(tmp_path):
    result = bench("startup", "-N", "2", "--json", tmp_path / "out.json")
    assert result.returncode == 0, result.stderr
    (cell,) = json.loads((tmp_path / "out.json").read_text())["cells"]
    assert len(cell["timings"]["Plait"]["rounds_us"]) == 2


@needs_mpi
@pytest.mark.parametrize("operation", ["all_reduce", "startup"])
def test_comparison_with_mpi(operation, tmp_path):
    result = bench(operation, *BRIEF, "-N", "3", "--vs", "mpi", "--json", tmp_path / "out.json")
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert set(report["mean_speedups"]["in-place"]) >= set(list(report["libraries"])[1:]) != set()


@pytest.mark.parametrize("versus", [[], pytest.param(["--vs", "mpi"], marks=needs_mpi)], ids=str)
def test_every_row_of_calls_gives_right_results(versus, tmp_path):
    options = ["-n", "3", "-N", "1", "--iters", "3", "-w", "1", "-J", tmp_path / "out.json"]
    result = bench("calls", *options, *versus)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["format"], report["version"], report["wrong"]) == ("plait-bench-calls", 1, 0)
    names = [name for name in ROWS if name != "all_reduce_tensor" or find_spec("torch")]
    assert [cell["name"] for cell in report["cells"]] == names
    assert [line.split()[0] for line in result.stdout.splitlines() if line[0] != "#"] == names
    assert ("geometric mean" in result.stdout) == ("# ROUGH" in result.stdout) == bool(versus)


@needs_torch
def test_every_row_of_torch_calls_gives_right_results(tmp_path):
    options = ["-n", "3", "-N", "1", "--iters", "3", "-w", "1", "-J", tmp_path / "out.json"]
    result = bench("torch-calls", *options, "--vs", "fake,gloo")
    assert result.returncode == 0, result.stdout + result.stderr
    cells = json.loads((tmp_path / "out.json").read_text())["cells"]
    assert [cell["name"] for cell in cells] == list(TORCH_ROWS)
    for cell in cells:
        wrong = {name: timing["wrong"] for name, timing in cell["timings"].items()}
        assert wrong == {"Plait": 0, "fake": None, "Gloo": 0}
    worst, name = max((1 / cell["speedups"]["fake"], cell["name"]) for cell in cells)
    assert f"worst {worst:.2f}x ({name})" in result.stdout


@needs_torch
def test_every_operation_takes_tensors():
    cases = [
        case
        for operation in OPERATIONS
        if operation != "startup"
        for case in make_cases(operation, 2, [64], "float32,bfloat16", "sum", "1")
    ]
    workload = Workload(cases, place_ranks(2, True), 0, 1, 1, tensors=True)
    samples = run_once(workload, find_targets(None, [], cases, 2)[0], 120, lambda _: None).samples
    assert [sample.wrong for sample in samples] == [0] * len(cases)


@pytest.mark.skipif(not find_spec("deepspeed"), reason="needs DeepSpeed")
def test_comparison_with_deepspeed(tmp_path):
    before = set(Path("/dev/shm").glob("deepspeed*"))
    options = ["-N", "1", "--tensors", "--vs", "deepspeed", "-J", tmp_path / "out.json"]
    result = bench("all_reduce", *BRIEF, *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "# Against DeepSpeed, all_reduce" in result.stdout
    cells = json.loads((tmp_path / "out.json").read_text())["cells"]
    outcomes = [(cell["in_place"], cell["timings"]["DeepSpeed"]["wrong"]) for cell in cells]
    assert outcomes == [(True, 0)] * 2
    assert set(Path("/dev/shm").glob("deepspeed*")) <= before


def test_rows_are_picked_and_a_competitor_for_the_cores_is_reported():
    spin = [
        sys.executable,
        "-c",
        "import os\nparent = os.getppid()\nwhile os.getppid() == parent: 0",
    ]
    with ExitStack() as stack:
        for cores in place_ranks(2, True):
            competitor = stack.enter_context(subprocess.Popen(spin))
            stack.callback(competitor.kill)
            os.sched_setaffinity(competitor.pid, cores)
        calls = bench("calls", "--rows", "*_new_counts,strided_halo", "-N", "1")
        sweep = bench("sweep", "--sizes", "8", "-N", "1")
    assert [line.split()[0] for line in calls.stdout.splitlines() if line[0] != "#"] == [
        "all_gather_new_counts",
        "all_to_all_new_counts",
        "strided_halo",
    ]
    for result in (calls, sweep):
        assert result.returncode == 0, result.stderr
        assert "# SPOILT: the machine was busy" in result.stdout


def test_simulated_hosts_are_recorded(tmp_path):
    options = ["-N", "1", "-n", "3", "--simulate-hosts", "2", "-J", tmp_path / "out.json"]
    result = bench("all_reduce", *BRIEF, *options)
    assert result.returncode == 0, result.stderr
    assert "transport: auto  simulated hosts: 2" in result.stdout
    assert json.loads((tmp_path / "out.json").read_text())["simulated_hosts"] == 2


@pytest.mark.parametrize(
    "network", [BenchNetwork(), BenchNetwork("tcp"), BenchNetwork(hosts=2)], ids=str
)
def test_every_library_that_takes_part_is_connected_as_asked(network):
    calls = 1000
    # Small calls, since those are what a library may keep in shared memory.
    cases = make_cases("all_reduce", 2, [8], "float32", "sum", "0")[:1]
    workload = Workload(cases, place_ranks(2, True), 0, calls, 0)
    versus, warnings = "mpi" if os.environ.get("PLAIT_BENCH_MPI") else None, []
    targets = find_targets(versus, [], cases, 2, network, warnings.append)
    assert bool(warnings) == bool(versus and network.hosts)
    assert len(targets) == 1 or not warnings
    with two_hosts() as (host, _):  # For a loopback interface that nothing else uses.
        for target in targets:
            before = host.sent("packets", "lo")
            (sample,) = run_once(workload, on_host(target, host), 60, lambda done: None).samples
            assert not sample.wrong
            used_tcp = host.sent("packets", "lo") - before > calls
            assert used_tcp == (network != BenchNetwork()), target.name


def test_open_mpi_is_told_to_yield_when_ranks_outnumber_the_usable_cores():
    cores = usable_cores()
    assert "mpi_yield_when_idle" in mpiexec_options("Open MPI", BenchNetwork(), cores + 1)
    assert "mpi_yield_when_idle" not in mpiexec_options("Open MPI", BenchNetwork(), cores)


def test_a_timeout_ends_the_run():
    result = bench("barrier", "--iters", "1000000000", "-T", "0.5")
    assert result.returncode == 1
    assert result.stderr.endswith("plait: Plait did not finish a round within 0.5 s\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["[/bold]"], "OPERATION is '[/bold]'; allowed: all_reduce"),
        (["all_reduce", "--vs", "nccl"], "--vs is 'nccl'; allowed"),
        (["calls", "--rows", "all_reduce,absent"], "--rows has 'absent'; allowed: all_reduce,"),
        (["calls", "-n", "1"], "-n is 1; allowed for calls: 2 or more"),
        (["calls", "--sizes", "8"], "--sizes does not apply to calls"),
        (["calls", "--vs", "gloo"], "--vs gloo does not apply to calls"),
        (["calls", "--tensors"], "--tensors does not apply to calls"),
        (["torch-calls", "--vs", "mpi"], "--vs mpi does not apply to torch-calls"),
        (["torch-calls", "--rows", "absent"], "allowed: dist.all_reduce,"),
        (["all_reduce", "--vs", "fake"], "--vs fake does not apply to all_reduce"),
        (["broadcast", "--vs", "deepspeed"], "--vs deepspeed does not apply to broadcast"),
        (["all_reduce", "--vs", "deepspeed", "-o", "max"], "DeepSpeed lacks max"),
        (["all_reduce", "--vs", "deepspeed", "--transport", "tcp"], "its op has no TCP"),
        (["sweep", "--shared"], "--shared does not apply to sweep"),
        (["all_reduce", "--rows", "*"], "--rows does not apply to all_reduce"),
        (["all_reduce", "--mpi", "absent"], "no usable MPI in absent"),
        (["all_reduce", "--algorithm", "absent"], "allowed for all_reduce: one_shot"),
        (["all_reduce", "--json", "absent/out.json"], "--json is 'absent/out.json'; allowed"),
        (["reduce", "--transport", "udp"], "transport is 'udp'; allowed: auto, shm, tcp"),
        (["reduce", "--simulate-hosts", "3"], "--simulate-hosts is 3; allowed"),
        (["reduce", "--simulate-hosts", "2", "--transport", "shm"], "allowed with --simulate"),
        (["reduce", "-r", "2"], "--root is '2'; allowed: 0 to 1"),
    ],
)
def test_wrong_usage_is_one_line(arguments, message, tmp_path):
    result = bench(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1

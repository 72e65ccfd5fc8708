import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import plait
from plait.bench.cases import OPERATIONS, make_cases
from plait.bench.contenders import find_contenders
from plait.bench.machine import place_ranks
from plait.bench.rounds import Order, run_once

BRIEF = ["--sizes", "8,100K", "--iters", "2", "-w", "1"]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
needs_mpi = pytest.mark.skipif(
    not os.environ.get("PLAIT_BENCH_MPI"), reason="PLAIT_BENCH_MPI names no environment"
)


def bench(*arguments, **options):
    command = [sys.executable, "-m", "plait", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("versus", "shared"),
    [
        (None, False),
        (None, True),
        pytest.param("gloo", False, marks=needs_torch),
        pytest.param("mpi", False, marks=needs_mpi),
    ],
)
def test_every_operation_gives_right_results(versus, shared):
    cases = [
        case
        for operation in OPERATIONS
        if operation != "startup"
        for case in make_cases(operation, 3, [8, 100_000], "float32", "sum,max", "1")
    ]
    order = Order(cases, place_ranks(3, True), 0, 1, 1, None, None, shared)
    contenders = find_contenders(versus, [], cases, 3)
    for contender in contenders[1:] or contenders:
        samples = run_once(order, contender, 120, lambda done: None)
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


def test_a_timeout_ends_the_run():
    result = bench("barrier", "--iters", "1000000000", "-T", "0.5")
    assert result.returncode == 1
    assert result.stderr.endswith("plait: Plait did not finish a round within 0.5 s\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["[/bold]"], "OPERATION is '[/bold]'; allowed: all_reduce"),
        (["all_reduce", "--vs", "nccl"], "--vs is 'nccl'; allowed"),
        (["all_reduce", "--vs", "mpi", "-N", "2"], "--rounds is 2; allowed"),
        (["all_reduce", "--mpi", "absent"], "no usable MPI in absent"),
        (["all_reduce", "--algorithm", "absent"], "allowed for all_reduce: one_shot"),
        (["all_reduce", "--json", "absent/out.json"], "--json is 'absent/out.json'; allowed"),
        (["reduce", "-r", "2"], "--root is '2'; allowed: 0 to 1"),
    ],
)
def test_wrong_usage_is_one_line(arguments, message, tmp_path):
    result = bench(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1

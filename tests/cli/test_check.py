"""`plait check`: its output and exit status."""

import json
import os
import time
from pathlib import Path

import pytest
from in_process import exit_status

from plait import load_plan
from plait.algorithms import build_plan
from plait.cli import progress
from plait.plan import from_json, from_text, to_text

EXAMPLES = Path(__file__).parents[2] / "examples/schedules"
RING = ["--collective", "all_reduce", "--algorithm", "ring", "--ranks", "3"]
PLAN = build_plan("all_reduce", "ring", 3)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Returns the exit status, the output and the errors. Three files lie ready."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.plan").write_text(to_text(PLAN))
    (tmp_path / "bad.plan").write_text(to_text(PLAN).replace("+ input[1]", "+ scratch[0]", 1))
    (tmp_path / "[red]junk").write_bytes(b"[/bold] \xff\0")

    def run(*arguments):
        return exit_status("check", *arguments), *capsys.readouterr()

    return run


def test_built_in(run):
    line = "all_reduce/ring/3: ok (all_reduce, 3 ranks, 39 tasks, the same bits on all ranks)\n"
    assert run(*RING) == (0, line, "")


@pytest.mark.parametrize("name", ["scan", "exscan"])
def test_a_scan_is_checked_saved_and_shown(run, name, tmp_path):
    options = ["--collective", name, "--algorithm", "doubling", "-n", "5", "--hosts", "2"]
    status, printed, _ = run(*options, "--save", "scan.plan")
    assert status == 0
    assert f"ok ({name}, 5 ranks" in printed
    assert run("scan.plan", "--collective", name)[0] == 0
    assert not exit_status("show", *options, "-o", "scan.html")
    assert name in (tmp_path / "scan.html").read_text()


@pytest.mark.parametrize(
    "file",
    ["ring_all_reduce.xml", "put_allgather.json", "hccl_all_reduce.log", "ccu_all_reduce.json"],
)
def test_another_tool_s_schedule_cannot_be_a_scan(run, file):
    status, printed, _ = run(EXAMPLES / file, "--collective", "scan")
    assert status == 1
    assert "'scan'; allowed: " in printed
    assert "scan" not in printed.partition("allowed: ")[2].splitlines()[0]


def test_root_and_hosts(run):
    options = ["--collective", "Broadcast", "--algorithm", "star", "-n", "4", "--root", "2"]
    _, printed, _ = run(*options, "--hosts", "2", "--print", "json")
    plan = from_json(printed)
    assert (plan.collective.root, plan.hosts.tolist()) == (2, [0, 0, 1, 1])


def test_a_host_or_node_for_each_rank(run):
    options = ["--collective", "all_reduce", "--algorithm", "ahc", "-n", "5", "--print", "json"]
    assert from_json(run(*options, "--hosts", "b,a,b,a,a")[1]).hosts.tolist() == [0, 1, 0, 1, 1]
    by_node = build_plan("all_reduce", "ahc", 5, nodes=[0, 1, 0, 1, 1])
    assert from_json(run(*options, "--nodes", "0,1,0,1,1")[1]).digest == by_node.digest


def test_findings_point_at_the_file(run):
    status, output, _ = run("good.plan", "bad.plan")
    assert status == 1
    assert output.startswith("good.plan: ok")
    assert "bad.plan: fail, 1 finding\n  wrong-result: rank 0 output[1]" in output
    assert "      at rank 0, stream 0, task 12 (bad.plan:25)" in output


def test_json_has_a_line_per_plan(run):
    status, output, errors = run("--json", "good.plan", "[red]junk", "./bad.plan")
    good, junk, bad = map(json.loads, output.splitlines())
    assert (status, errors) == (1, "")
    assert good.items() >= {"source": "good.plan", "tasks": 39, "verdict": "ok"}.items()
    assert good["findings"] == []
    assert (junk["source"], junk["tasks"], junk["verdict"]) == ("[red]junk", 0, "fail")
    assert junk["findings"][0]["kind"] == "malformed"
    assert (bad["source"], bad["verdict"]) == ("./bad.plan", "fail")
    assert bad["findings"][0].keys() >= {"kind", "message", "locations"}


def test_names_are_not_markup(run):
    assert run("[red]junk")[1].startswith("[red]junk: fail, 1 finding\n  malformed: ")


def test_name_that_is_not_utf8(run, tmp_path):
    name = os.fsdecode(b"caf\xe9.plan")
    (tmp_path / "bad.plan").rename(tmp_path / name)
    assert run(name)[0] == 1


def test_unreadable_file_outranks_a_finding_and_stops_nothing(run):
    status, output, errors = run("absent", ".", "bad.plan")
    assert status == 2
    assert errors == "plait: absent: No such file or directory\nplait: .: Is a directory\n"
    assert output.startswith("bad.plan: fail")


def test_print_and_save(run):
    status, output, errors = run(*RING, "--print", "text", "--save", "ring.json")
    assert (status, ": ok" in errors) == (0, True)
    assert from_text(output).digest == load_plan("ring.json").digest == PLAN.digest


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give plan files"),
        (RING[:4], "all of --collective, --algorithm and --ranks"),
        (["good.plan", "--ranks", "3"], "not both"),
        ([*RING, "--algorithm", "[/spiral]"], "'[/spiral]'; allowed for all_reduce"),
        ([*RING, "--collective", "sum"], "collective is 'sum'"),
        ([*RING, "--ranks", "1000000000"], "2048"),
        ([*RING, "--root", "1"], "all_reduce has no root"),
        ([*RING, "--collective", "reduce", "--root", "3"], "root is 3"),
        ([*RING, "--hosts", "4"], "hosts is 4"),
        ([*RING, "--json", "--print", "text"], "use --save"),
        ([*RING, "--save", "absent/ring.plan"], "absent/ring.plan: No such file"),
        (["good.plan", "bad.plan", "--save", "x"], "take one plan"),
    ],
)
def test_wrong_usage(run, arguments, complaint):
    status, _, errors = run(*arguments)
    assert status == 2
    assert complaint in errors


def test_long_proof_shows_progress_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    with progress.progress_bar("[b]big") as advance:
        advance(1, 4)
        time.sleep(0.3)
    output, errors = capsys.readouterr()
    assert output == ""
    assert "Proving [b]big" in errors
    assert "100%" in errors

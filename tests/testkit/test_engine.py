"""The pipeline on the local engine: whatever a worker does costs one case, and nothing is lost."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from process_checks import alive

from plait.errors import ArgumentError
from plait.testkit import pipeline
from plait.testkit.backend_traits import TRAITS, BackendTraits
from plait.testkit.job import BACKENDS, Job, Node
from plait.testkit.options import parse_node
from plait.testkit.results import CaseResult
from plait.testkit.run.journal import Journal

TROUBLE = """
import ctypes, os, sys, time
from pathlib import Path
import torch
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

@register("trouble")
class Trouble(BaseApi):
    def __call__(self, input_data, with_output=False):
        [x], trouble = input_data.args, self.api_name
        with open("calls", "a") as calls:
            number = self.task_result.case_config.id
            print(number, self.name, self.device_id, os.getpid(), file=calls)
        if self.name == "dut":
            if trouble == "segfault":
                print("last words")
                ctypes.string_at(0)
            if trouble == "hang" and not Path("mended").exists():
                ctypes.PyDLL(None).sleep(1000)  # with the interpreter's lock held
            if trouble == "kill":
                os.kill(os.getpid(), 9)
            if trouble == "orphan":
                if not os.fork():
                    time.sleep(1000)
                os._exit(0)
            if trouble == "kill the fork server":
                os.kill(os.getppid(), 9)
                os._exit(3)
            if trouble == "exit":
                sys.exit(0)
            if trouble == "memory":
                torch.ones(3 << 30, dtype=torch.uint8)
            if trouble == "wrong":
                x[2] += 1
        return x.mul_(2)
"""


def cases(*troubles):
    """Small tensors travel in messages, and large ones in files."""
    x = {"name": "", "type": "tensor", "dtype": "fp32", "range_values": [1, 2]}
    inputs = [[x | {"shape": [length]}] for length in (20_000, 5, 5)]
    return [
        {"id": number, "name": trouble, "api_type": "trouble", "inputs": inputs[number % 3]}
        for number, trouble in enumerate(troubles)
    ]


def calls():
    return [line.split() for line in Path("calls").read_text().splitlines()]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_each_trouble_costs_one_case(kit):
    expected = {
        "segfault": "crash",
        "hang": "timeout",
        "kill": "crash",
        "orphan": "crash",
        "exit": "error",
        "memory": "error",
        "wrong": "fail",
        "kill the fork server": "crash",
    }
    troubles = [name for trouble in expected for name in (trouble, "none")]
    run = kit(cases(*troubles), "--timeout", 5, "--max-memory", "2GiB", plugin=TROUBLE)
    assert run.statuses == [expected.get(trouble, "pass") for trouble in troubles]
    assert run.exit == 1
    assert "SIGSEGV" in run.cases[0]["message"]
    assert "last words" in json.dumps(run.cases[0])
    assert not alive(call[3] for call in calls())
    words = shlex.split(run.cases[12]["reproduce"])
    assert words[-2:] == ["--id", "12"]
    assert "--json" not in words
    assert words.count("--node") == 2


def test_cases_are_spread_over_devices_and_resumed_only_if_unchanged(kit):
    nodes, listed = ("dut=cpu,devices=0,1", "ref=cpu"), cases(*["none"] * 4)
    assert kit(listed, nodes=nodes, plugin=TROUBLE).exit == 0
    assert sorted(call[2] for call in calls() if call[1] == "dut") == ["0", "0", "1", "1"]
    Path("calls").unlink()
    listed[2]["name"] = "wrong"
    run = kit(listed, "--resume", "--timeout", "inf", nodes=nodes, plugin=TROUBLE)
    assert (run.exit, run.statuses) == (1, ["pass", "pass", "fail", "pass"])
    assert {call[0] for call in calls()} == {"2"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_keeps_its_results_and_leaves_nothing(kit, tmp_path, ending):
    listed = cases(*["none"] * 20, "hang", "none")
    Path("cases.json").write_text(json.dumps(listed))
    Path("plugin.py").write_text(TROUBLE)
    (temporary := tmp_path / "tmp").mkdir()
    arguments = "cases.json --node dut=cpu --node ref=cpu --plugin plugin.py --json report.json"
    with subprocess.Popen(
        [sys.executable, "-m", "plait", "test", *arguments.split()],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            until(lambda: list(tmp_path.glob("cache/plait/tests/*")))
            [journal] = tmp_path.glob("cache/plait/tests/*")
            until(lambda: journal.read_text().count("\n") == 21)
            until(lambda: ["20", "dut"] in [call[:2] for call in calls()])
        finally:
            os.killpg(process.pid, ending)
        errors = process.communicate()[1]
    if ending == signal.SIGINT:
        assert (process.returncode, "Traceback" in errors) == (130, False)
        kept = json.loads(Path("report.json").read_text())["cases"]
        assert [case["status"] for case in kept] == ["pass"] * 20
    until(lambda: not alive(call[3] for call in calls()))
    until(lambda: not list(temporary.glob("plait-*")))
    Path("mended").touch()
    Path("calls").unlink()
    run = kit(listed, "--resume", plugin=TROUBLE)
    assert (run.exit, run.statuses) == (0, ["pass"] * 22)
    assert {call[0] for call in calls()} == {"20", "21"}


@pytest.mark.parametrize(
    ("nodes", "arguments", "complaint"),
    [
        ([], [], "there is no node"),
        (["dut=cpu"], [], "no reference"),
        (["dut=cpu", "ref=cpu,compare=false"], [], "no reference"),
        (["dut=aclnn:a.so", "ref=aclnn:b.so"], [], "sized from"),
        (["dut=cpu", "ref=saved:old"], ["--task", "performance"], "timings"),
        (["a=cpu", "a=cpu"], [], "two nodes are named 'a'"),
        (["a=cpu", "b=tpu"], [], "the backend is 'tpu'"),
        (["a=cpu", "b=cpu,host=far"], [], "needs --broker"),
        (["a=cpu", "b=cpu"], ["--id", "7"], "case"),
        (["a=cpu", "b=cpu"], ["--timeout", "0"], "--timeout is 0"),
        (["a=cpu", "b=cpu"], ["--html", "absent/report.html"], "writable directory"),
        (["a=cpu", "b=cpu"], ["--junit", "cases.json"], "would replace an input"),
        (["a=cpu", "b=cpu"], ["--html", "plugin.py"], "would replace an input"),
        (["a=aclnn:op.so", "b=cpu"], ["--xlsx", "op.so"], "would replace an input"),
        (["a=cpu", "b=cpu"], ["--html", "./report.json"], "--json and --html are both"),
    ],
)
def test_refused_before_anything_runs(kit, nodes, arguments, complaint):
    run = kit(cases("none"), *arguments, nodes=nodes, plugin=TROUBLE)
    assert (run.exit, run.statuses) == (2, [])
    assert complaint in run.errors
    assert not Path("calls").exists()


def test_stages():
    nodes = ("dut=aclnn:op.so,host=a,devices=2-3", "near=cpu,host=a", "far=cpu,host=b", "x=saved:y")
    job = Job(case_file="", nodes=tuple(map(parse_node, nodes)))
    shown = [
        [
            (step.action, step.worker_id.host, step.worker_id.node, step.worker_id.device)
            for step in stage
        ]
        for stage in pipeline.stages(job, 5, wants_benchmark=True)
    ]
    assert shown == [
        [("make_data", "a", None, 0), ("make_data", "b", None, 0)],
        [("run", "a", "near", 0), ("run", "b", "far", 0)],
        [("run", "a", "dut", 3), ("run", "a", "near", 0)],
        [("compare", "a", None, 0)],
    ]


def test_the_stages_follow_a_backends_traits_and_not_its_name(monkeypatch):
    monkeypatch.setitem(TRAITS, "gpu", BackendTraits(needs_reference=True))
    job = Job(case_file="", nodes=(parse_node("dut=gpu"), parse_node("ref=cpu")))
    stages = pipeline.stages(job, 0, wants_benchmark=False)
    assert [[step.worker_id.node for step in stage] for stage in stages[1:3]] == [["ref"], ["dut"]]
    assert tuple(TRAITS) == BACKENDS


def test_node_option():
    assert parse_node(" a = DIST:plait, ranks=3") == Node(
        name="a", backend="dist", group="plait", devices=(0, 1, 2)
    )
    assert parse_node("a=aclnn:x,y/op.so,header=op.h").library == "x,y/op.so"
    assert parse_node("a=cuda:1").devices == (1,)
    for wrong in ("cpu", "../a=cpu", "a=cpu,ranks=2", "a=gpu:1,1", "a=saved", "a=dist,ranks=1e9"):
        with pytest.raises(ArgumentError, match="--node"):
            parse_node(wrong)


def test_journal_survives_half_a_line(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    job, results = Job(case_file="", nodes=()), [CaseResult(id=n, status="pass") for n in range(2)]
    journal = Journal(job, resume=False)
    for result in results:
        journal.add("{}", result)
    with pytest.raises(ArgumentError, match="still going"):
        Journal(job, resume=True)
    journal.close()
    [path] = tmp_path.glob("plait/tests/*")
    path.write_bytes(path.read_bytes()[:-9])
    for expected in (None, results[1]):
        journal = Journal(job, resume=True)
        assert [journal.find(n, "{}") for n in range(2)] == [results[0], expected]
        journal.add("{}", results[1])
        journal.close()

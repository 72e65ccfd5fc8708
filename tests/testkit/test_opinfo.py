"""Cases from PyTorch's OpInfo samples, operators that plugins register, and dynamic shapes."""

import json

import pytest
from in_process import exit_status

from plait.testkit.options import parse_node

PLUGIN = """
import torch

library = torch.library.Library("mylib", "DEF")
library.define("softmax(Tensor x) -> Tensor")
library.impl("softmax", lambda x: x.softmax(-1), "CPU")
library.define("read(str path) -> Tensor")
"""


def test_samples_run_as_cases(tmp_path, monkeypatch):
    pytest.importorskip("expecttest")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = "--opinfo softmax,cat --dtype bf16 --per-dtype 3 --backward --json report.json"
    assert exit_status("test", *options.split(), "--node", "a=cpu", "--task", "run") == 0
    results = json.loads((tmp_path / "report.json").read_text())["cases"]
    assert [result["name"] for result in results] == ["softmax"] * 3 + ["cat"] * 3
    for result in results:
        assert result["runs"][0]["outputs"][1]["name"] == "output_grad_0"
        assert result["runs"][0]["outputs"][1]["dtype"] == "torch.bfloat16"


@pytest.mark.parametrize("words", [[], ["a.json", "--opinfo", "abs"], ["a.json", "--backward"]])
def test_opinfo_stands_in_place_of_a_case_file(words, capsys):
    assert exit_status("test", *words) == 2
    assert "--opinfo" in capsys.readouterr().err


def test_a_case_can_name_an_operator_that_a_plugin_registers(kit):
    x = {"type": "tensor", "dtype": "fp32", "shape": [4], "range_values": [-1, 1]}
    names = ["softmax", "softmax.default", "read", "softmax.op", "other"]
    cases = [{"id": n, "name": f"torch.ops.mylib.{w}", "inputs": [x]} for n, w in enumerate(names)]
    run = kit(cases, plugin=PLUGIN)
    assert run.statuses == ["pass"] * 2 + ["error"] * 3
    assert all("is not an operator" in run.cases[n]["message"] for n in (2, 3, 4))


def test_a_compile_node_can_be_dynamic():
    assert parse_node("dut=compile:dynamic").is_dynamic is True
    assert parse_node("dut=compile").is_dynamic is not True

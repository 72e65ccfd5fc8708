"""`--resume` keeps results only while the code and data behind them are the same."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from executing import numbered, tensor

from plait.testkit import sources

PLUGIN = """
import ctypes, runpy
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

@register("scale")
class Scale(BaseApi):
    def __call__(self, input_data, with_output=False):
        factor = 1
        if self.name == "dut":
            import helper
            factor = helper.FACTOR * ctypes.CDLL("./lib" + "factor.so.1").factor()
            factor *= runpy.run_path("script.py")["FACTOR"]
        return input_data.args[0] * factor
"""
CASES = [{"name": "op", "api_type": "scale", "inputs": [tensor()]}]
KEPT = "from the earlier run"


def build(factor):
    command = ["cc", "-shared", "-x", "c", "-", "-o", "libfactor.so.1"]
    subprocess.run(command, input=f"int factor(void) {{ return {factor}; }}", text=True, check=True)


@pytest.fixture
def resume(kit):
    for name in ("helper.py", "script.py"):
        Path(name).write_text("FACTOR = 1")
    build(1)
    return lambda plugin=PLUGIN, **settings: kit(CASES, "--resume", plugin=plugin, **settings)


def test_each_kind_of_edit_is_seen(resume):
    assert resume().statuses == ["pass"]
    Path("unrelated.py").write_text("")
    assert KEPT in resume().output  # The plugin was written again, with the same text.
    edits = {
        "helper.py": lambda: Path("helper.py").write_text("FACTOR = -1"),
        "libfactor.so.1": lambda: build(-1),
        "script.py": lambda: Path("script.py").write_text("FACTOR = -1"),
    }
    for (name, edit), status in zip(edits.items(), ("fail", "pass", "fail"), strict=True):
        edit()
        run = resume()
        assert (run.statuses, KEPT in run.output) == ([status], False)
        assert f"{name} is not as in the earlier run" in run.errors
    assert resume(PLUGIN.replace("factor *=", "factor *= -1 *")).statuses == ["pass"]
    run = resume(PLUGIN + "(")
    assert (run.exit, run.statuses) == (2, [])


def test_what_a_rank_loads_is_seen(resume):
    nodes = "dut=dist:gloo", "ref=cpu"
    assert resume(nodes=nodes).statuses == ["pass"]
    assert KEPT in resume(nodes=nodes).output
    build(2)
    assert resume(nodes=nodes).statuses == ["fail"]


def test_other_saved_outputs_are_seen(kit):
    cases, nodes = [{"name": "torch.abs", "inputs": [tensor()]}], ("dut=saved:old", "ref=cpu")
    for seed, status in ((0, "pass"), (1, "fail")):
        kit(cases, "--save", "output", "--save-to", "old", "--seed", seed)
        assert kit(cases, "--resume", nodes=nodes).statuses == [status]


def test_a_journal_without_sources_keeps_what_still_holds(kit):
    plugin = PLUGIN.replace('"dut"', '"other"')
    Path("op.py").write_text(plugin)
    options = numbered(*CASES * 2), "--plugin", "op.py", "--resume"
    kit(*options)
    [journal] = Path("cache").glob("plait/tests/*")
    header, *lines = map(json.loads, journal.read_text().splitlines())
    lines[0]["result"]["comparisons"][0]["outputs"][0]["metrics"]["max_abs_error"] = 0.01
    rows = [header, *({"case": line["case"], "result": line["result"]} for line in lines)]
    old = "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    journal.write_text(old)
    assert f"1 {KEPT}" in kit(*options).output  # The other passed by the former tolerance.
    journal.write_text(old)
    os.utime("op.py", (0, journal.stat().st_mtime + 1))
    assert KEPT not in kit(*options).output


def test_files_on_other_machines_are_compared_by_what_workers_report():
    recorded = {("/far/a/op.py", "content:1")}
    assert sources.first_change(recorded, {("/far/b/op.py", "content:1")}) is None
    for started in ({("/far/a/op.py", "content:2")}, {("/far/b/op.py", "content:2")}, set()):
        assert sources.first_change(recorded, started) == Path("/far/a/op.py")

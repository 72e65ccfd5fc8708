"""Past a limit the verdict is unknown, and a factor raises the limit."""

import json

import pytest
from typer.testing import CliRunner
from xml_schedules import pairs_all_reduce

import plait
from plait.check import walk
from plait.cli.app import app


@pytest.fixture
def mesh(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "BASE_BYTES", 1 << 12)
    monkeypatch.setattr(walk, "BYTES_PER_ROW", 0)
    return pairs_all_reduce(4).write(tmp_path)


def test_the_command_says_unknown_until_the_limit_is_raised(mesh):
    def run(*options):
        return CliRunner().invoke(app, ["check", str(mesh), *options])

    assert (run().exit_code, run().stdout.splitlines()[0]) == (2, f"{mesh}: unknown")
    line = json.loads(run("--json").stdout)
    assert (line["verdict"], line["findings"]) == ("unknown", [])
    assert "--limit-factor" in line["limit"]
    assert run("--limit-factor", "1000").exit_code == 0


def test_python_raises_the_limit_too(mesh):
    plan = plait.load_plan(mesh)
    with pytest.raises(plait.PlanError, match="too large to prove"):
        plait.check_plan(plan)
    assert plait.check_plan(plan, limit_factor=1000)
    with pytest.raises(plait.ArgumentError, match="limit_factor is 0"):
        plait.check_plan(plan, limit_factor=0)


def test_clocks_list_the_few_lanes_that_they_know(tmp_path, monkeypatch):
    """With an entry for each of the 2,304 lanes, the clocks alone would take 20 MiB."""
    monkeypatch.setattr(walk, "BASE_BYTES", 16 << 20)
    monkeypatch.setattr(walk, "BYTES_PER_ROW", 0)
    xml = pairs_all_reduce(48, width=1)
    assert plait.check_plan(plait.load_plan(xml.write(tmp_path)))
    xml.gpus[40][0].steps[30]["depid"] = 1
    [finding] = plait.check_plan(plait.load_plan(xml.write(tmp_path))).findings
    assert finding.kind == "race"

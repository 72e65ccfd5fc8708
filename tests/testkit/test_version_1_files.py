"""Files that the first release wrote are still read whole. `make.sh` beside them says how."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import msgspec
import openpyxl
import pytest
import torch
from in_process import exit_status

from plait.testkit.cases.model import parse_case
from plait.testkit.cases.reading import CaseFile
from plait.testkit.job import Job
from plait.testkit.options import parse_node
from plait.testkit.results import CaseResult
from plait.testkit.saved import cases as saved

STORED = Path(__file__).parents[1] / "fixtures/v1/testkit"
CASES = json.loads((STORED / "cases.json").read_text())
REPORT = json.loads((STORED / "report.json").read_text())
JOB = msgspec.convert(REPORT["job"], Job)


@pytest.fixture(autouse=True)
def copy_of_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def assert_kept(old, new):
    """Every old field has its old value. New fields may have joined them."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert old == new


def parsed_cases():
    file = CaseFile(Path("cases.json"))
    return [parse_case(file.text(case["id"]), JOB) for case in CASES]


def test_generated_cases_keep_every_field():
    assert_kept(CASES, [case.model_dump(mode="json") for case in parsed_cases()])


def test_saved_tensors_keep_their_values():
    job = msgspec.structs.replace(JOB, input_folder="saved/input")
    node = parse_node("ref=saved:saved/output")
    for case in parsed_cases():
        tensor, number = torch.load(f"saved/input/cases/{case.id}/input.bin")
        inputs = saved.load_inputs(job, case).kwargs
        assert inputs.keys() == {"input", "other"} and inputs["other"] == number
        torch.testing.assert_close(inputs["input"], tensor, rtol=0, atol=0)
        outputs = saved.load_outputs(job, case, node)
        torch.testing.assert_close(outputs, {"output_0": tensor + number}, rtol=0, atol=0)


@pytest.mark.parametrize("inputs", [(), ("--inputs", "saved/input_final/dut")])
def test_saved_outputs_serve_as_a_reference(capsys, inputs):
    nodes = "--node", "dut=cpu", "--node", "ref=saved:saved/output"
    assert exit_status("test", "cases.json", *nodes, "--standard", "exact", *inputs) == 0
    assert "3 cases: 3 passed" in capsys.readouterr().out


def test_the_report_keeps_every_field():
    results = msgspec.convert(REPORT["cases"], list[CaseResult])
    assert_kept(REPORT["cases"], msgspec.to_builtins(results))
    assert_kept(REPORT["job"], msgspec.to_builtins(JOB))


def test_both_reports_give_their_timings():
    header, *rows = openpyxl.load_workbook("atk_report.xlsx")["statistic"].values
    column = header.index("cpu_ref_端到端性能(us)")
    from_json = parse_node("ref=timings:report.json")
    from_workbook = parse_node("cpu_ref=timings:atk_report.xlsx")
    for case, result, row in zip(parsed_cases(), REPORT["cases"], rows, strict=True):
        timing = saved.load_timing(JOB, case, from_json)
        assert msgspec.to_builtins(timing) == result["runs"][1]["timing"]
        assert saved.load_timing(JOB, case, from_workbook).wall == row[column] / 1e6


def test_a_run_resumes_from_the_journal(tmp_path, capsys):
    # The name that the first release gives the journal of this job in this folder.
    job = REPORT["job"] | {"timeout": 0, "save_folder": None}
    identity = msgspec.json.encode([os.fsencode(Path.cwd()), job])
    name = hashlib.blake2b(identity, digest_size=12).hexdigest()
    (folder := tmp_path / "cache/plait/tests").mkdir(parents=True)
    shutil.copy("journal.jsonl", folder / f"{name}.jsonl")
    command = REPORT["cases"][0]["reproduce"].split()[1:-2]
    assert exit_status(*command, "--resume", "--json", "resumed.json") == 1
    assert "3 from the earlier run" in capsys.readouterr().out
    resumed = json.loads(Path("resumed.json").read_text())
    assert_kept(REPORT | {"seconds": resumed["seconds"]}, resumed)

import json
import shlex
from types import SimpleNamespace

import openpyxl
import pytest
from in_process import exit_status

NODES = "node -b cpu --name dut node -b cpu --name ref"
PLUGIN = """
import os
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

@register("doubling")
class Doubling(BaseApi):
    def __call__(self, input_data, with_output=False):
        case = self.task_result.case_config.id
        if self.name == "dut" and case == 12:
            os._exit(3)
        if case == 13:
            raise ValueError("too wide")
        return input_data.args[0] * (3 if self.name == "dut" and case == 11 else 2)
"""
DESIGN = """
name: torch.add
dtype_numbers: 9
inputs:
  - {name: '', type: tensor, dtypes: {values: [fp32, fp16]}, shapes: {max_length: 4096}}
"""


@pytest.fixture
def atk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    tensor = {"name": "", "type": "tensor", "dtype": "fp32", "shape": [4], "range_values": [1, 2]}
    common = {"name": "=1+1", "api_type": "doubling", "inputs": [tensor]}
    cases = [{"id": i, "standard": {"acc": "equal"}, **common} for i in range(10, 14)]
    cases[3]["expected_error_msg"] = "too wide"
    (tmp_path / "op.json").write_text(json.dumps(cases))
    (tmp_path / "op.py").write_text(PLUGIN)

    def run(line):
        status = exit_status("atk", *shlex.split(line))
        output, errors = capsys.readouterr()
        result = SimpleNamespace(exit=status, output=output, errors=errors)
        if "save result excel file: " in output:
            result.path = tmp_path / output.split("save result excel file: ")[1].splitlines()[0]
            result.folder = result.path.parents[1]
            result.log = (result.folder / "log/atk.log").read_text()
            result.book = openpyxl.load_workbook(result.path)
        return result

    return run


def column(run, sheet, heading):
    headings, *rows = run.book[sheet].values
    return [row[headings.index(heading)] for row in rows]


def test_a_run_with_every_kind_of_result(atk, tmp_path):
    run = atk(f"{NODES} task -c op.json -p op.py -sd output")
    assert run.exit == 1
    assert run.folder.parent == tmp_path / "atk_output"
    assert run.path.match("op_2*/report/op_reports_2*.xlsx")
    assert run.book.sheetnames == ["statistic", "summary", "failed cases", "accuracy false cases"]
    assert column(run, "statistic", "运行结果") == ["SUCCESS", "SUCCESS", "FAILED", "SUCCESS"]
    assert column(run, "statistic", "cpu_ref_精度通过") == [True, False, None, True]
    assert json.loads(column(run, "statistic", "用例json信息")[2])["id"] == 12
    assert all(cell.data_type != "f" for row in run.book["statistic"] for cell in row)
    assert column(run, "failed cases", "编号") == [12]
    assert column(run, "accuracy false cases", "编号") == [11]
    assert list(run.book["summary"].values)[1][:8] == ("cpu_ref", 4, 3, 1, 2, 1, 50, "Failed")
    assert "Total Task: 4, success 3, failed 1" in run.log
    assert "acc_pass_result: Failed" in run.log
    assert "atk task success!" not in run.log
    report = json.loads(run.path.with_suffix(".json").read_text())
    assert [case["status"] for case in report["cases"]] == ["pass", "fail", "crash", "pass"]

    resumed = atk(f"{NODES} task -c op.json -p op.py -sd output --resume -s 0 -e 1")
    assert (resumed.exit, resumed.folder) == (0, run.folder)
    assert "acc_pass_result: Pass" in resumed.output
    assert resumed.log.endswith("atk task success!\n")

    command = f"{NODES} task -c op.json -p op.py -sd output -wl '[11]'"
    assert report["cases"][1]["reproduce"] == f"plait atk {command}"

    assert (run.folder / "output/cpu_ref/op/11/output_0.pt").is_file()
    (tmp_path / "op.json").rename("renamed.json")
    loaded = atk(
        f"{NODES} --task accuracy_load -o {run.folder}/output "
        "task -c renamed.json -p op.py -e 2 --need_time false"
    )
    assert column(loaded, "statistic", "cpu_ref_精度通过") == [True, False]
    assert loaded.folder == tmp_path / "atk_output/renamed"


def test_timings_of_a_lone_node_serve_a_later_run(atk):
    task = "task -c op.json -p op.py -tk performance_e2e -wl [10] --performance_data 1,3"
    first = atk(f"node -b cpu -o results {task}")
    assert first.exit == 0
    assert "measured but not judged" in first.errors
    [before] = column(first, "statistic", "cpu_0_端到端性能(us)")
    second = atk(f"node -b cpu node -b cpu --bm_file {first.path} {task}")
    [now] = column(second, "statistic", "cpu_0_端到端性能(us)")
    assert column(second, "statistic", "cpu_1_端到端性能(us)") == [pytest.approx(before)]
    assert column(second, "statistic", "cpu_1_端到端性能比") == [pytest.approx(before / now)]


def test_an_interrupted_run_has_a_row_for_every_case(atk, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("plait.testkit.run.driver._engine", interrupt)
    run = atk(f"{NODES} task -c op.json")
    assert run.exit == 130
    assert column(run, "failed cases", "编号") == [10, 11, 12, 13]
    assert "acc_pass_result: Failed" in run.log


def test_an_empty_selection_is_no_success(atk, tmp_path):
    assert atk(f"{NODES} task -c op.json -s 4").exit == 2
    assert not (tmp_path / "atk_output").exists()


def test_case_writes_three_copies(atk, tmp_path):
    (tmp_path / "add.yaml").write_text(DESIGN)
    assert atk("case -f add.yaml -dt 3 -en 0 -s 5").exit == 0
    cases = json.loads((tmp_path / "result/add/json/all_add.json").read_text())
    assert [case["id"] for case in cases] == list(range(6))
    assert len((tmp_path / "result/add/csv/all_add.csv").read_text().splitlines()) == 7
    headings, *rows = openpyxl.load_workbook("result/add/excel/all_add.xlsx").active.values
    assert [json.loads(row[headings.index("inputs")]) for row in rows] == [
        case["inputs"] for case in cases
    ]


def test_help_and_version(atk):
    assert atk("--version").output.startswith("plait 0")
    assert "-h, --host" in atk("node --help").output

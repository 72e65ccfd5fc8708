import json
from math import prod

import pytest
import torch

from plait.testkit.job import Job
from plait.testkit.options import parse_node
from plait.testkit.results import CaseResult, Run
from plait.testkit.run.shrink import MAX_TRIALS, shrinker, smallest_failing


def broadcasts(first, second):
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


@pytest.mark.parametrize(
    ("start", "fails", "smallest"),
    [
        (((7, 300, 129),), lambda s: s[0][-1] > 16 and s[0][-1] % 16, ((17,),)),
        (((100_000,),), lambda s: s[0][-1] > 1234, ((1235,),)),
        (((64, 64), (64, 64)), lambda s: s[0] == s[1] and s[0][-1] >= 5, ((5,), (5,))),
        (
            ((50, 50), (50, 50)),
            lambda s: len(s[0]) == len(s[1]) == 2 and s[0][1] == s[1][0] > 8,
            ((1, 9), (9, 1)),
        ),
        (((9, 40), (40,)), lambda s: broadcasts(*s) and len(s[0]) == 2 < s[0][0], ((3, 1), (1,))),
        (((0, 5), ()), lambda s: prod(s[0]) == 0, ((0,), ())),
    ],
)
def test_reaches_the_smallest_shape(start, fails, smallest):
    assert smallest_failing(start, fails) == smallest


def test_gives_up_within_its_budget():
    start, trials = tuple((1000 + n, 5000 + n) for n in range(30)), []
    assert smallest_failing(start, lambda shapes: trials.append(shapes)) == start
    assert len(trials) == len(set(trials)) == MAX_TRIALS


@pytest.mark.parametrize(
    ("reference", "fields"),
    [
        ("b=saved:old", {}),
        ("b=timings:old.json", {}),
        ("b=cpu", {"benchmark_outputs": "old"}),
        ("b=cpu", {"input_folder": "old"}),
    ],
)
def test_no_other_shape_is_tried_against_saved_data(reference, fields):
    job = Job(case_file="c.json", nodes=(parse_node("a=cpu"), parse_node(reference)), **fields)
    case = json.dumps({"id": 0, "inputs": [{"type": "tensor", "shape": [9]}]})
    failure = CaseResult(id=0, name="", status="fail", runs=[Run(node="a")])
    assert shrinker(job)(case, failure, pytest.fail) == ""


WRONG_TAIL = """
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

@register("wrong_tail")
class WrongTail(BaseApi):
    def __call__(self, input_data, with_output=False):
        total = input_data.kwargs["x"] + input_data.kwargs["y"]
        width = total.shape[-1]
        if self.name == "dut" and width > 8 and width % 8:
            total[..., -1] += 1
        return total
"""


def test_shrunk_case_is_saved_and_still_fails(kit, tmp_path):
    tensor = {"type": "tensor", "dtype": "fp32", "range_values": [-1, 1]}
    inputs = [tensor | {"name": "x", "shape": [6, 33, 77]}, tensor | {"name": "y", "shape": [77]}]
    case = {"id": 4, "name": "add", "api_type": "wrong_tail", "inputs": inputs}
    run = kit([case], "--shrink", "--save", "input,input_final,output", plugin=WRONG_TAIL)
    saved = "plait_output/shrunk/cases_4.json"
    assert (run.exit, run.cases[4]["shrunk"]) == (1, f"x [1], y [9]; saved as {saved}")
    assert "x [1], y [9]" in run.output
    for name in ("input", "input_final/dut"):
        x, _ = torch.load(tmp_path / "plait_output" / name / "cases/4/input.bin")
        assert x.shape == (6, 33, 77)
    assert torch.load(tmp_path / "plait_output/output/ref/cases/4/output_0.pt").shape == x.shape
    assert kit(json.loads((tmp_path / saved).read_text()), plugin=WRONG_TAIL).statuses == ["fail"]

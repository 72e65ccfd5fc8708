"""Right and wrong kernels through the real command, and what its reports say of them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest
from executing import attr, numbered, tensor

from plait.testkit import pipeline
from plait.testkit.job import Job
from plait.testkit.options import parse_node
from plait.testkit.standards.catalog import wants_benchmark

PLUGIN = """
import os, torch
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

def softmax(x):
    return x.softmax(-1)

def single_only(x):
    return x @ torch.ones(x.shape[-1], 3)

def dies_in_double(x):
    return os.abort() if x.dtype == torch.float64 else x * 2

def overwriting(x):
    return softmax(x), x.detach().zero_()[:0]

class Doubled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, upstream: upstream * 2)

KERNELS = {  # the reference, and the kernel under test
    "right": (softmax, lambda x: softmax(x.double()).to(x.dtype)),
    "same": (softmax, softmax),
    "zeros": (softmax, torch.zeros_like),
    "narrow": (softmax, lambda x: softmax(x).half()),
    "in fp32": (softmax, lambda x: softmax(x.float()).double()),
    "finer reference": (lambda x: softmax(x.double()), softmax),
    "no fp64": (single_only, lambda x: single_only(x.flip(-1))),
    "no fp64, wrong": (single_only, lambda x: single_only(x[:, 1:])),
    "dies in fp64": (dies_in_double, lambda x: x + x),
    "overwrites": (lambda x: (softmax(x), x[:0]), overwriting),
    "in place": (lambda x: x * 2, lambda x: x.mul_(2)),
    "both in place": (lambda x: x.add_(x), lambda x: x.mul_(2)),
    "overwrites an item": (lambda xs: xs[0] + xs[1], lambda xs: xs[1].add_(xs[0])),
    "wrong gradient": (torch.clone, Doubled.apply),
    "nan": (torch.log, torch.log),
    "scaled": (lambda x, by: x * by, lambda x, by: x * (by + 1)),
}

@register("pair")
class Pair(BaseApi):
    def __call__(self, input_data, with_output=False):
        return KERNELS[self.api_name][self.name != "ref"](*input_data.args, **input_data.kwargs)
"""


def case(name, dtype="fp32", *, inputs=None, **more):
    inputs = inputs or [tensor((8, 1000), dtype)]
    return {"name": name, "api_type": "pair", "inputs": inputs, **more}


JUDGED = [
    (case("right"), "pass"),
    (case("right", "bf16", backward=True), "pass"),
    (case("right", "fp64"), "pass"),
    (case("zeros", "bf16"), "fail"),
    (case("zeros", "fp16", standard={"acc": "default"}), "fail"),
    (case("narrow"), "fail"),
    (case("in fp32", "fp64"), "fail"),
    (case("finer reference", "fp16"), "pass"),
    (case("no fp64"), "pass"),
    (case("no fp64, wrong"), "fail"),
    (case("dies in fp64"), "pass"),
    (case("overwrites"), "fail"),
    (case("in place", "int32", standard={"acc": "equal"}), "fail"),
    (case("both in place"), "pass"),
    (case("overwrites an item", inputs=[[tensor(type="tensors")] * 2]), "fail"),
    (case("wrong gradient", backward=True), "fail"),
]
CASES, STATUSES = numbered(*(each for each, _ in JUDGED)), [status for _, status in JUDGED]


@pytest.mark.parametrize("backend", ["cpu", "dist:gloo"])
def test_the_default_standard(kit, backend):
    run = kit(CASES, nodes=(f"dut={backend}", f"ref={backend}"), plugin=PLUGIN)
    assert run.statuses == STATUSES
    assert "dut overwrote args[0][1], and ref did not" in run.cases[14]["message"]
    assert "output_grad_0" in run.cases[15]["message"]
    assert "no high-precision run: 3 (id 6, 8, 9)" in run.output
    assert "identical" not in run.output


def test_saved_outputs_get_the_same_verdicts(kit):
    kit(CASES, "--save", "output", plugin=PLUGIN)
    for nodes in (("dut=cpu", "ref=saved:plait_output"), ("dut=saved:plait_output", "ref=cpu")):
        assert kit(CASES, "--skip", "10", nodes=nodes, plugin=PLUGIN).statuses == [
            status for number, status in enumerate(STATUSES) if number != 10
        ]


@pytest.mark.parametrize(
    ("nodes", "runner", "is_wanted"),
    [
        ("dut=cpu a=cpu b=cpu,compare=false", "a", True),
        ("dut=dist ref=cpu", "ref", True),
        ("dut=npu ref=gpu", "(benchmark) as ref", True),
        ("dut=cpu ref=compile", "(benchmark) as ref", False),
        ("dut=cpu ref=saved:old", "(benchmark) as ref", False),
    ],
)
def test_the_kernel_under_test_is_never_its_own_truth(nodes, runner, is_wanted):
    job = Job(case_file="", nodes=tuple(map(parse_node, nodes.split())))
    node = pipeline.benchmark_node(job)
    assert " as ".join(filter(None, [node.name, node.plugin_name])) == runner
    assert wants_benchmark(job, json.dumps(case("right"))) == is_wanted
    assert not wants_benchmark(job, json.dumps(case("right", "int8")))


def test_the_summary_says_when_a_pass_shows_little(kit):
    lenient = case("same", "bf16", standard={"acc": "mixed_tolerance_bm"}, author="me")
    run = kit(numbered(case("same"), lenient), "--html", "r.html", plugin=PLUGIN)
    for text in (run.output, Path("r.html").read_text(), Path("report.json").read_text()):
        assert "Every output was identical to its reference" in text
        assert "zeros would have passed too: 1 (id 1)" in text
        assert "ignored: author" in text
    run = kit([case("nan", inputs=[tensor(values=(-2, -1))])], plugin=PLUGIN)
    assert (run.exit, "Every output was all NaN" in run.output) == (0, True)


def test_every_report_shows_the_inputs_of_a_failure(kit):
    by = attr(3, "by") | {"range_values": [7001, 7999]}
    scaled = case("scaled", inputs=[tensor((3, 761), values=(1, 2)), by])
    unmade = case("scaled", inputs=[tensor((5, 913), "fp99")])
    forms = "--html r.html --junit r.xml --xlsx r.xlsx --strided 1"
    run = kit(numbered(scaled, unmade), *forms.split(), plugin=PLUGIN)
    first, second = run.cases[0]["inputs"]
    assert first == "inputs[0]: fp32 [3, 761] from [1, 2], strides [1522, 1]"
    assert 7001 <= int(second.removeprefix("inputs[1] (by): int ")) <= 7999
    sheet = str(list(openpyxl.load_workbook("r.xlsx")["failures"].values))
    junit = "".join(ElementTree.parse("r.xml").getroot().itertext())
    for text in (run.output, Path("r.html").read_text(), junit, sheet):
        assert first in text and second in text and "fp99 [5, 913]" in text

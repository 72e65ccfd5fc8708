"""The default standard passes right kernels and fails wrong ones, with a benchmark or without."""

from types import SimpleNamespace

import pytest
import torch
from kernels import BRAIN, DOUBLE, HALF, OPERATORS, SINGLE, common_faults

from plait.errors import PlaitError
from plait.testkit.job import Job, Node
from plait.testkit.standards.accuracy import compare_outputs
from plait.testkit.standards.output_dtypes import DtypeContext

JOB = Job(case_file="cases.json", nodes=(Node(name="dut", backend="cpu"),))
RAISED = {HALF: SINGLE, BRAIN: SINGLE, SINGLE: DOUBLE}


def check(actual, expected, truth=None, acc="default", **setting):
    def benchmark():
        if truth is None:
            raise PlaitError
        return {"output_0": truth}

    case = SimpleNamespace(standard=SimpleNamespace(acc=acc))
    outputs = {"output_0": actual}, ("ref", {"output_0": expected})
    return compare_outputs(JOB, case, *outputs, benchmark, DtypeContext(**setting)).outputs[0]


def verdicts(operator, seed, acc="default"):
    """For each kernel: its name, whether it is right, and its check."""
    for dtype in operator.dtypes:
        torch.manual_seed(seed)
        inputs = [x.to(dtype) for x in operator.inputs()]
        inputs = [x * (1 + 2**-30) if dtype == DOUBLE else x for x in inputs]
        expected = operator.reference(*inputs)
        truth = operator.reference(*(x.to(RAISED.get(dtype, dtype)) for x in inputs))
        right = {name: kernel(*inputs) for name, kernel in operator.right.items()}
        right["rounded once"] = truth.to(expected.dtype)
        wrong = {name: kernel(*inputs) for name, kernel in operator.wrong.items()}
        for name, output in (right | wrong | common_faults(expected)).items():
            for benchmark in (None, truth) if dtype in RAISED else (None,):
                label = f"{name}, {dtype}{', no benchmark' * (benchmark is None)}"
                yield label, name in right, check(output, expected, benchmark, acc)


@pytest.mark.parametrize("name", OPERATORS)
def test_right_kernels_pass_and_wrong_ones_fail(name):
    judged = verdicts(OPERATORS[name], seed=0)
    assert [label for label, is_right, result in judged if result.passed != is_right] == []


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_eight_bits(dtype):
    torch.manual_seed(0)
    truth = torch.randn(32, 64) @ torch.randn(64, 32)
    expected = truth.to(dtype)
    for benchmark in (truth, None):
        assert check(truth.bfloat16().to(dtype), expected, benchmark).passed
        for wrong in (truth * 0, truth * 1.4, truth.T, truth * (torch.arange(32) > 0)):
            assert not check(wrong.to(dtype), expected, benchmark).passed


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_ends_of_fp64(scale):
    expected = torch.linspace(-1, 1, 100, dtype=DOUBLE) * scale
    assert check(expected * (1 + 1e-14), expected).passed
    assert not check(expected * (1 + 1e-8), expected).passed
    assert not check(expected * 0, expected).passed


def test_a_benchmark_that_computed_something_else_excuses_nothing():
    torch.manual_seed(0)
    expected = torch.rand(1000)
    for unrelated in (torch.rand(1000, dtype=DOUBLE), expected.double() * 1e30, expected / 0):
        assert check(expected * (1 + 1e-7), expected, unrelated).passed
        assert not check(expected * 1.001, expected, unrelated).passed


def test_a_few_bad_values_of_the_reference_excuse_only_themselves():
    truth = torch.linspace(1, 2, 1000, dtype=DOUBLE)
    expected = truth.float()
    expected[3], expected[4] = 0, torch.inf
    assert check(truth.float(), expected, truth).passed
    for position in (4, 5):
        wrong = truth.float()
        wrong[position] *= 1.01
        assert check(wrong, expected, truth).worst.index == [position]


def test_a_result_that_is_zero_in_theory_may_be_any_noise():
    torch.manual_seed(0)
    x = torch.randn(64, 500)
    ours, theirs, truth = ((y - y.mean(1, True)).sum(1) for y in (x.flip(1), x, x.double()))
    result = check(ours, theirs, truth)
    assert result.passed and result.zeros_would_pass
    assert not check(x.sum(1), theirs, truth).passed


def test_an_integer_equals_the_reference_or_the_benchmark():
    theirs, truth = torch.tensor([1, 2, 3]), torch.tensor([1, 2, 4])
    assert check(truth, theirs, truth).passed
    assert not check(truth, theirs).passed
    assert not check(theirs + 1, theirs, truth).passed


def test_hf32_inputs_allow_its_precision():
    truth = torch.linspace(1, 2, 100, dtype=DOUBLE)
    outputs = truth.half().float(), truth.float(), truth
    assert check(*outputs, inputs=frozenset({"fp32", "hf32"})).passed
    assert not check(*outputs, inputs=frozenset({"fp32"})).passed


@pytest.mark.parametrize("acc", ["default", "mixed_tolerance_bm", "single_bm", "double_benchmark"])
@pytest.mark.parametrize(
    ("ours", "theirs", "inputs", "is_right"),
    [
        (torch.float8_e5m2, SINGLE, "fp32", False),
        (DOUBLE, SINGLE, "fp32", False),
        (SINGLE, BRAIN, "bf16", False),
        (BRAIN, HALF, "fp16", False),
        (HALF, SINGLE, "", False),
        (torch.int32, torch.int64, "int32", False),
        (BRAIN, DOUBLE, "bf16", True),
    ],
)
def test_output_dtypes(acc, ours, theirs, inputs, is_right):
    one = torch.ones(3)
    outputs, inputs = (one.to(ours), one.to(theirs), one.to(theirs)), frozenset(inputs.split())
    assert check(*outputs, acc, inputs=inputs).passed == is_right
    assert "dtype is" in check(*outputs, acc, inputs=inputs, is_reference_binding=True).message


def test_a_promoted_dtype_is_insisted_on_unless_the_case_declares_another():
    outputs, inputs = (torch.ones(3).half(), torch.ones(3), None), frozenset({"fp16", "fp32"})
    assert not check(*outputs, inputs=inputs).passed
    declared = {"default": {"output_dtype_overrides": {"0": "fp16"}}}
    assert check(*outputs, declared, inputs=inputs).passed


@pytest.mark.parametrize(
    ("acc", "is_marked"),
    [
        *(("mixed_tolerance_bm", True), ("high_precision", True), ("default", False)),
        *(("single_bm", False), ("double_benchmark", False), ("md5", False)),
        ({"default": {"atol": 0.1}}, True),
        ({"default": {"fp32_atol": 0.1, "required_matched_ratio": 1}}, False),
    ],
)
def test_an_output_that_zeros_would_have_passed_is_marked(acc, is_marked):
    truth = torch.linspace(-1, 1, 40_000).softmax(0)
    expected = truth.to(BRAIN)
    assert check(expected, expected, truth, acc).zeros_would_pass == is_marked
    assert check(expected * 0, expected, truth, acc).passed == is_marked
    assert check(expected * 0, expected * 0, truth * 0, acc).zeros_would_pass

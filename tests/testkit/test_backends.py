import itertools
import random

import numpy as np
import pytest
import torch
from executing import attr, case, execute, numbered, tensor

from plait.errors import PlaitError
from plait.testkit.backends import tasks
from plait.testkit.executors.base import BaseApi
from plait.testkit.job import Job, Node
from plait.testkit.plugins.registries import EXECUTORS
from plait.testkit.worker.backends import open_backend


@pytest.fixture
def run_function(monkeypatch):
    """Executes a case whose executor calls `function` with its inputs."""
    monkeypatch.setattr(EXECUTORS, "_entries", dict(EXECUTORS._entries))

    def run(function, *inputs, fields=(), **settings):
        @EXECUTORS.register("own")
        class Own(BaseApi):
            def __call__(self, input_data, with_output=False):
                named = [input_data.kwargs.pop(name) for name in list(input_data.kwargs)]
                return function(*input_data.args, *named)

        return execute(case("any label", *inputs, api_type="own", **dict(fields)), **settings)

    return run


def test_results_are_flattened(run_function):
    result = (torch.eye(2).to_sparse(), None, [np.arange(3)[::-1], {"a": 2.5}], True, np.float16(1))
    _, outputs, _ = run_function(lambda: result)
    assert list(outputs) == [f"output_{n}" for n in range(5)]
    assert [x.tolist() for x in outputs.values()] == [[[1, 0], [0, 1]], [2, 1, 0], 2.5, True, 1]
    assert outputs["output_4"].dtype == torch.float16
    run, _, _ = run_function(lambda: "text")
    assert "returned a str" in run.message and not run.is_operator_error


@pytest.mark.parametrize("key", [1, "1", "y", ["y"]])
def test_an_input_as_the_output(run_function, key):
    def add_into(x, y):
        y += x
        return x

    _, outputs, inputs = run_function(add_into, tensor(), tensor(name="y"), fields={"outputs": key})
    assert list(outputs) == ["output_0"]
    assert torch.equal(outputs["output_0"], inputs.args[0] + inputs.kwargs["y"])


@pytest.mark.parametrize("outputs", ["", [], {"dtype": "fp32"}, [{"dtype": "fp32"}]])
def test_outputs_that_name_no_input_leave_the_result_alone(outputs):
    _, found, inputs = execute(case("torch.abs", tensor(), outputs=outputs))
    assert torch.equal(found["output_0"], inputs.args[0].abs())


def test_an_output_that_is_no_input():
    run, _, _ = execute(case("torch.abs", tensor(), outputs="z"))
    assert run.message == "outputs is 'z', but the case has no input of that name or position"


@pytest.mark.parametrize("name", ["torch.mul", "torch.Tensor.mul_"])
def test_gradients_share_their_upstream_with_the_benchmark_run(name):
    inputs = [tensor(dtype="bf16"), tensor(dtype="bf16", backward=False)]
    _, identity, _ = execute(case("torch.add", *inputs, backward=True))
    upstream = identity["output_grad_0"]
    assert upstream.all() and len(upstream.unique()) > 6
    _, low, given = execute(case(name, *inputs, backward=True))
    _, high, _ = execute(case(name, *inputs, backward=True), is_benchmark=True)
    assert list(low) == ["output_0", "output_grad_0"]
    assert torch.equal(low["output_grad_0"], upstream * given.args[1])
    assert torch.equal(high["output_grad_0"], upstream.float() * given.args[1].float())


def test_backward_with_no_gradient_is_an_error():
    run, _, _ = execute(case("torch.argmax", tensor(), backward=True))
    assert "no output depends on" in run.message


def test_the_benchmark_run_raises_precision_and_keeps_strides(run_function):
    seen = []
    inputs = [tensor(dtype=name) for name in ("fp16", "bf16", "fp32", "complex64", "int8")]
    for is_benchmark in (False, True):
        run_function(
            lambda *xs: seen.append(xs), *inputs, is_benchmark=is_benchmark, strided_share=1
        )
    raised = [torch.float32, torch.float32, torch.float64, torch.complex128, torch.int8]
    assert [x.dtype for x in seen[1]] == raised
    for low, high in zip(*seen, strict=True):
        assert low.stride() == high.stride() and not high.is_contiguous()
        assert torch.equal(low.to(high.dtype), high)


def test_generators_are_seeded_by_the_case(run_function):
    def draws(case_id):
        def draw():
            return random.random(), np.random.rand(), torch.rand(())

        return [x.item() for x in run_function(draw, fields={"id": case_id})[1].values()]

    assert draws(1) == draws(1)
    assert not set(draws(1)) & set(draws(2))


def test_determinism_names_the_repeat_and_the_element(run_function):
    calls = itertools.count(1)

    def flaky(x):
        x.mul_(0).add_(1)[0, 0] = float("nan")
        x[2, 1] += next(calls) == 4
        return x

    run, _, _ = run_function(flaky, tensor(), tasks=("determinism",), repeats=6)
    assert run.unrepeatable.startswith("repeat 4 of 6 differs: output_0[2, 1] is 2.0, and was 1.0")


def test_each_repeat_has_fresh_inputs():
    run, _, _ = execute(case("torch.Tensor.add_", tensor(), attr(1)), tasks=("determinism",))
    assert run.unrepeatable == ""


@pytest.mark.parametrize(
    ("durations", "calls", "timing"),
    [
        ([1 / 8], 1 + 3 + 4, (1 / 8, 4, True)),
        ([1 / 8, 3 / 8], 1 + 3 + 4 * 4, (1 / 4, 4, False)),
        ([6], 1 + 2 + 2, (6, 2, True)),
    ],
)
def test_timing(run_function, monkeypatch, durations, calls, timing):
    steps, spent = itertools.cycle(durations), []
    monkeypatch.setattr(tasks.time, "perf_counter", lambda: sum(spent))
    settings = {"tasks": ("performance",), "warm_up_calls": 3, "timed_calls": 4}
    run, _, _ = run_function(lambda x: spent.append(next(steps)), tensor(name="x"), **settings)
    assert (run.timing.wall, run.timing.samples, run.timing.is_stable) == timing
    assert (len(spent), run.timing.device, run.peak_bytes) == (calls, None, None)


@pytest.mark.parametrize("library", [torch, np])
def test_peak_memory_counts_what_is_held_at_one_time(run_function, library):
    def allocate():
        library.ones(3 << 20, dtype=library.uint8)
        kept = library.ones(1 << 20, dtype=library.uint8)
        library.ones(4 << 20, dtype=library.uint8)
        return kept

    run, _, _ = run_function(allocate, tasks=("memory",))
    assert run.peak_bytes == pytest.approx(5 << 20, rel=0.01)


@pytest.mark.parametrize("backend", ["gpu", "npu"])
def test_an_absent_device(backend):
    node = Node(name="dut", backend=backend, devices=(255,))
    with pytest.raises(PlaitError, match=f"{backend} (is not available|device 255)"):
        open_backend(Job(case_file="cases.json", nodes=(node,)), node, 255)


COMPILED = """
import os, torch
from atk.tasks.api_execute import register
from atk.tasks.api_execute.function_api import FunctionApi

@register("own")
class Own(FunctionApi):
    def __call__(self, input_data, with_output=False):
        if self.api_name == "nothing":
            return input_data.args[0]
        if self.api_name == "crash" and self.name == "dut":
            os.abort()
        if self.api_name == "torch.neg":
            return super().__call__(input_data, with_output)
        x = input_data.args[0]
        return x.t() if torch.compiler.is_compiling() else x
"""


def test_compile_really_compiles_every_case(kit):
    # Views need no C++, which keeps this quick. There are more than PyTorch recompiles by default.
    views = [case("torch.t", tensor([2, n])) for n in range(2, 11)]
    cases = numbered(
        case("torch.neg", tensor(), api_type="own"),
        case("differs when compiled", tensor(), api_type="own"),
        case("nothing", tensor(), api_type="own"),
        case("crash", tensor(), api_type="own"),
        case("torch.add", tensor([2]), tensor([3]), expected_error_msg="broadcast|size"),
        case("torch.rand_like", tensor()),
        *views,
    )
    result = kit(cases, nodes=("dut=compile", "ref=cpu"), plugin=COMPILED)
    assert result.statuses == ["pass", "fail", "error", "crash"] + ["pass"] * (2 + len(views))
    assert "captured no graph" in result.cases[2]["message"]
    for number in (0, *range(5, len(cases))):
        assert result.cases[number]["runs"][0]["implementation"] == "Inductor, 1 graph"

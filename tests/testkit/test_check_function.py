"""`plait.testing.check`, as a kernel's author calls it."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from plait import ArgumentError
from plait._util.exit_notice import exit_notice
from plait.testing import check

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def widened(kernel):
    """As kernels do, it computes in at least fp32 and rounds once."""

    def call(*tensors):
        wide = torch.promote_types(tensors[0].dtype, torch.float32)
        return kernel(*(x.to(wide) for x in tensors)).to(tensors[0].dtype)

    return call


def softmax(x, summed=slice(None)):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e[:, summed].sum(-1, keepdim=True)


def layer_norm(x, eps=1e-5):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt()


def matmul(a, b, step=32, dropped=0):
    total = a.new_zeros(len(a), b.shape[1])
    for k in range(0, len(b) - dropped, step):
        total += a[:, k : k + step] @ b[k : k + step]
    return total


KERNELS = {
    "softmax": (softmax, lambda x: softmax(x, slice(256)), lambda x: x.softmax(-1), ["m n"]),
    "layer_norm": (
        layer_norm,
        lambda x: layer_norm(x, 1e-6),
        lambda x: F.layer_norm(x, x.shape[-1:]),
        ["m n"],
    ),
    "matmul": (matmul, lambda a, b: matmul(a, b, dropped=1), torch.mm, ["m k", "k n"]),
    "sum": (
        lambda x: x.flip(-1).sum(-1),
        lambda x: x[:, :4096].sum(-1),
        lambda x: x.sum(-1),
        ["m n"],
    ),
}


def failure(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        check(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("name", KERNELS)
def test_right_kernels_pass_and_their_twins_fail(name):
    right, wrong, reference, shapes = KERNELS[name]
    check(widened(right), reference, inputs=shapes, dtypes=DTYPES, count=4, layouts=False)
    for dtype in DTYPES:
        assert "worst element" in failure(widened(wrong), reference, inputs=shapes, dtypes=dtype)


def test_the_message_has_the_inputs_the_worst_element_and_a_shrunk_case():
    def drops_the_tail(x):
        return torch.where(torch.arange(x.shape[1]) < 16, x, 0)

    x = torch.ones(5, 40)
    x[3, 20] = 7
    message = failure(drops_the_tail, torch.clone, inputs=(x,))
    assert message.startswith("drops_the_tail differs from the reference")
    assert "inputs[0]: float32 [5, 40]" in message
    assert "worst element: output_0[3, 20] is 0.0, expected 7.0" in message
    assert "shrunk: [1, 17]" in message


def children():
    tasks = Path("/proc/self/task").iterdir()
    return {pid for task in tasks for pid in (task / "children").read_text().split()}


def test_a_crash_a_hang_and_an_exception_fail_only_their_check():
    x, before = torch.ones(2), children()
    assert "SIGSEGV" in failure(lambda x: ctypes.string_at(0), torch.neg, inputs=(x,))
    hang = failure(lambda x: threading.Event().wait(), torch.neg, inputs=(x,), timeout=0.3)
    assert "timed out" in hang
    assert "ZeroDivisionError" in failure(lambda x: 1 / 0, torch.neg, inputs=(x,))
    assert failure(torch.neg, lambda x: 1 / 0, inputs=(x,)).startswith("the reference gave")
    check(lambda x: 0 - x, torch.neg, inputs=(x,))
    assert children() <= before


def test_the_callers_inputs_and_random_state_stay():
    x, state = torch.ones(3), torch.get_rng_state()
    assert "overwrote" in failure(torch.Tensor.neg_, torch.neg, inputs=(x,))
    assert x.tolist() == [1, 1, 1] and torch.equal(state, torch.get_rng_state())


def test_other_arguments_and_what_cannot_be_pickled_reach_the_functions():
    lock, x = threading.Lock(), torch.randn(600, 600)
    x.exp()  # OpenMP's threads, which a fork lacks, have now started.

    def joined(parts, mode, *, scale):
        with lock:
            return getattr(torch.cat(parts).exp(), mode)(0) * scale

    def reference(parts, mode, scale):
        return scale * (parts[0].exp().sum(0) + parts[1].exp().sum(0))

    check(joined, reference, inputs=([x, x[:2]], "sum"), kwargs={"scale": torch.tensor(2.0)})


@pytest.mark.parametrize("inputs", [np.arange(12.0).reshape(3, 4)[::-1], torch.eye(3), "m 4"])
def test_numpy_functions_get_arrays(inputs):
    def variance(x):  # On a tensor, this gets through with another result.
        return np.sqrt(x.var(-1)) ** 2

    check(variance, lambda x: torch.var(x, -1, correction=0), inputs=(inputs,))
    assert "differs" in failure(variance, lambda x: np.var(x, -1, ddof=1), inputs=(inputs,))


@pytest.mark.parametrize("layout", ["transposed", "channels_last", "broadcast", "offset"])
def test_a_kernel_that_ignores_a_layout_fails(layout):
    def reads_raw_memory(x):
        storage = torch.empty(0).set_(x.untyped_storage())
        return torch.cat([storage, x.new_zeros(x.numel())])[: x.numel()].view(x.shape)

    x = torch.rand(2, 3, 4, 5)
    assert f"example-{layout}" in failure(reads_raw_memory, torch.clone, x, layouts=layout)


def test_strides_are_compared_if_asked():
    x = torch.rand(4, 6).T
    check(lambda x: x.contiguous(), torch.clone, inputs=(x,))
    check(lambda x: x[::2], lambda x: x[0::2], inputs=(x,), strides=True)
    message = failure(lambda x: x.contiguous(), torch.clone, inputs=(x,), strides=True)
    assert "the strides are [4, 1], but the reference's are [1, 6]" in message


def test_gradients_are_compared():
    x = torch.rand(5, requires_grad=True)
    check(lambda x: x * x, torch.square, inputs=(x,))
    assert "output_grad_0" in failure(lambda x: x * x.detach(), torch.square, inputs=(x,))
    assert x.grad is None


def test_a_drawn_case_of_pure_rounding_noise_fails_no_kernel():
    options = {"dtypes": "fp64", "gradients": True, "dims": {"n": [1, 2]}, "layouts": False}
    reference = KERNELS["layer_norm"][2]
    check(layer_norm, reference, inputs=("m n",), **options)
    assert "differs" in failure(lambda x: layer_norm(x, 1e-6), reference, ("m n",), **options)


def test_boundary_cases():
    def needs_a_row(x):
        return x + 0 * x[0]

    assert "m=0" in failure(needs_a_row, torch.clone, inputs=("m n",))
    check(needs_a_row, torch.clone, inputs=("m n",), dims={"m": range(1, 9)}, count=1)
    assert "-inf" in failure(torch.nan_to_num, torch.clone, inputs=("n",), non_finite=True)


def test_a_registered_operator_can_be_named():
    library = torch.library.Library("plait_check", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x + x, "CPU")
    check("torch.ops.plait_check.twice", lambda x: 2 * x, inputs=torch.rand(3))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": (3,)}, "inputs is"),
        ({"inputs": ("m*k",)}, "the shape 'm\\*k'"),
        ({"inputs": (np.array(["a"]),)}, "tensor 0 of the inputs has the dtype"),
        ({"inputs": torch.ones(1, device="meta")}, "is on meta"),
        ({"inputs": torch.ones(1), "count": 2}, "count is for shapes"),
        ({"dtype": "fp16"}, "did you mean dtypes"),
        ({"dtypes": "fp17"}, "'fp17' is unknown"),
        ({"dims": {"k": 3}}, "dims has 'k'"),
        ({"dims": {"n": -1}}, "allowed: an extent"),
        ({"values": "wide"}, "values has 'wide'"),
        ({"layouts": "rows"}, "layouts has 'rows'"),
        ({"standard": "strict"}, "no standard 'strict'"),
        ({"timeout": 0}, "timeout is 0"),
        ({"operator": "torch.ops.nowhere.softmax"}, "is no operator"),
    ],
)
def test_wrong_usage_is_no_assertion_error(arguments, words):
    with pytest.raises(ArgumentError, match=words):
        check(**{"operator": torch.neg, "reference": torch.neg, "inputs": ("n",)} | arguments)


KILLED = """
import os, sys, threading, torch
from plait.testing import check

def hangs(x):
    os.write(int(sys.argv[1]), b"%d %d" % (os.getpid(), os.getppid()))
    threading.Event().wait()

check(hangs, lambda x: x, inputs=(torch.ones(1),))
"""


def test_nothing_outlives_a_caller_that_is_killed(tmp_path):
    ours, theirs = os.pipe()
    command, env = [sys.executable, "-c", KILLED, str(theirs)], os.environ | {"TMPDIR": tmp_path}
    with subprocess.Popen(command, pass_fds=[theirs], env=env) as caller:
        os.close(theirs)
        notices = [exit_notice(int(pid)) for pid in os.read(ours, 64).split()]
        caller.send_signal(signal.SIGKILL)
    assert [bool(select.select([each], [], [], 30)[0]) for each in notices] == [True, True]
    assert not list(tmp_path.glob("plait-*"))
    for descriptor in (ours, *notices):
        os.close(descriptor)


SUITE = """
import torch
from plait.testing import cases

test_max = cases(
    lambda x: x[:4096].max(), torch.max, inputs=("n",), values=[0, 1], count=1, layouts="offset"
)
test_sum = cases(lambda x: x[:4096].sum(), torch.sum, inputs=("n",), count=1, layouts=False)
"""


def run_pytest(folder, text):
    (folder / "test_it.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-v", "-W", "error", "test_it.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200).stdout


def test_pytest_shows_each_case_as_a_test(tmp_path):
    output = run_pytest(tmp_path, SUITE)
    assert "test_max::1-float32-n=0 SKIPPED" in output
    assert "test_sum::3-float32-n=4099 FAILED" in output
    assert "shrunk: [4097]" in output and "1 failed, 7 passed, 1 skipped" in output


def test_the_plugin_loads_nothing_into_other_runs(tmp_path):
    text = (
        "import sys\ndef test_it(): assert '_plait_autoload.pytest_plugin' in sys.modules"
        " and not {'plait', 'torch', 'numpy'} & sys.modules.keys()"
    )
    assert "1 passed" in run_pytest(tmp_path, text)

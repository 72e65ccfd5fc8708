"""The aclnn backend in this process, on operators that neither crash nor hang."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from plait.errors import PlaitError
from plait.testkit.aclnn import backend, prototype, toolchain
from plait.testkit.aclnn.backend import AclnnBackend
from plait.testkit.backends import devices
from plait.testkit.backends.interface import ExecutionRequest
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import parse_case
from plait.testkit.data.arguments import make_inputs
from plait.testkit.job import Job, Node
from plait.testkit.results import OutputInfo

SOURCES = Path(__file__).with_name("aclnn")
KINDS = str(SOURCES / "kinds.c")  # Definitions serve as prototypes too.
SIX = torch.arange(6.0)
FIFTH = "1 of 6 elements, first at [4]"


@pytest.fixture(autouse=True)
def no_vendor(monkeypatch):
    for name in ("ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH", "ASCEND_CUSTOM_OPP_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("ATK_CUSTOM_OPP_PATH", raising=False)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    library = tmp_path_factory.mktemp("aclnn") / "libkinds.so"
    toolchain.build([Path(KINDS)], library, ["-O0"])
    return library


def foreign(library, *flags):
    library.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", SOURCES / "foreign.c", "-Wl,--no-as-needed", *flags]
    subprocess.run([*command, "-o", library], check=True)
    return library


def execute(library, name, arguments, like, header=None, device=0, tasks=("accuracy",), **case):
    """`arguments` are values, or None to draw them from the case."""
    node = Node(name="dut", backend="aclnn", library=library and str(library), header=header)
    job = Job(case_file="cases.json", nodes=(node,), tasks=tasks, warm_up_calls=2)
    case = parse_case(json.dumps({"aclnn_name": name, **case}), job)
    inputs = make_inputs(case, job) if arguments is None else InputDataset(list(arguments))
    reference = [
        OutputInfo(name=f"output_{i}", dtype=str(x.dtype), shape=[*x.shape], stride=[*x.stride()])
        for i, x in enumerate(like or ())
    ]
    request = ExecutionRequest(case, inputs, reference=None if like is None else reference)
    run, outputs = AclnnBackend(job, node, device).execute(request)
    return run, list(outputs.values())


def given(kind, dtype, value, name=""):
    return {"type": kind, "dtype": dtype, "range_values": value, "shape": [2, 3], "name": name}


ECHO_INPUTS = {
    "x": given("tensor", "bf16", 1),
    "absent": given("tensor", "fp32", "default"),
    "tensors": [given("tensors", "int8", 1), given("tensors", "fp16", 2.5)],
    "scalar": given("scalar", "fp16", 1.5),
    "scalars": [given("scalars", "fp32", 1), given("scalars", "int64", -4)],
    "ints": [given("attrs", "int", 1), given("attrs", "int", 2**40)],
    "floats": [given("attr_tuple", "float", 0.25)],
    "bools": [given("attrs", "bool", False), given("attrs", "bool", True)],
    "small": given("attr", "int8_t", -3),
    "large": given("attr", "int", -(2**35)),
    "single": given("attr", "float", 0.5),
    "twice": given("attr", "double", 0.1),
    "flag": given("attr", "attr_bool", True),
    "format": given("attr", "non_param", "ND"),
    "text": given("attr", "string", "mean"),
    "dtype": given("attr", "torch_dtype", ["bfloat16"]),
}
ECHOED = [3, 2, 2, 27, 1, 2.5, 1.5, 1, -4, 2**40, 0.25, 1, -3, -(2**35), 0.5, 0.1, 1, 4, 27]


def echo(kinds, header=None, **changes):
    like = [torch.empty(len(ECHOED), dtype=torch.float64)]
    inputs = [value for value in (ECHO_INPUTS | changes).values() if value is not None]
    run, outputs = execute(kinds, "Echo", None, like, header, inputs=inputs)
    return outputs[0].tolist() if outputs else run


@pytest.mark.parametrize("header", [None, KINDS])
def test_every_kind_of_argument_arrives(kinds, header):
    assert echo(kinds, header, ints=given("attrs", "int", "default"))[9] == -1
    assert echo(kinds, header) == ECHOED


def test_the_prototype_converts_what_keeps_its_value(kinds):
    changes = {"small": given("attr", "int", -3), "single": given("attr", "double", 0.5)}
    assert echo(kinds, KINDS, flag=given("attr", "int", 1), **changes) == ECHOED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"small": given("attr", "int", 300)}, "argument 9 (small): 300 does not fit"),
        ({"large": given("attr", "double", 2.0)}, "(large): the prototype has int64_t"),
        ({"single": given("attr", "double", 0.1)}, "float, but the case gives the double 0.1"),
        ({"scalar": given("attr", "float", 1)}, "(scalar): the prototype has aclScalar*"),
        ({"twice": given("scalar", "fp64", 1)}, "(twice): the prototype has double"),
        ({"twice": given("attr", "double", "default")}, "gives a null pointer"),
        ({"floats": ECHO_INPUTS["ints"]}, "aclFloatArray*, but the case gives aclIntArray*"),
        ({"scalar": None}, "they first differ at argument 4 (scalar)"),
    ],
)
def test_a_misfit_is_named_before_the_call(kinds, changes, message):
    run = echo(kinds, KINDS, **changes)
    assert (run.outcome, run.is_operator_error) == ("error", False)
    assert message in run.message


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.bfloat16, torch.complex128])
@pytest.mark.parametrize(
    ("bug", "fault"),
    [
        ("overrun", "overrun: argument 3 (out) was written past its end, at {} 6 of 6"),
        ("underrun", "underrun: argument 3 (out) was written before its start, at {} -1"),
        ("workspace", "overrun: the workspace was written past its end, at bytes 10 to 11 of 10"),
        ("skip", f"unwritten output: argument 3 (out) was not written at {FIFTH}"),
        ("input", f"changed input: argument 1 (x) is no output, but was written at {FIFTH}"),
    ],
)
def test_a_fault_names_the_argument_and_the_place(kinds, dtype, bug, fault):
    x = SIX.to(dtype)
    run, _ = execute(kinds, "Faulty", [x, bug], [x], KINDS)
    assert run.faults == [fault.format("byte" if dtype.itemsize == 1 else "element")]


def test_a_write_between_strided_elements_is_a_fault(kinds):
    run, outputs = execute(kinds, "Faulty", [SIX[::2], "gap"], [SIX[:3]])
    assert "argument 1 has strides [2], but was written between its elements" in run.faults[0]
    assert outputs[0].tolist() == [0, 2, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.uint8])
@pytest.mark.parametrize("byte", [0xFF, 0xA5, 0x5A])
def test_a_result_that_looks_like_poison(kinds, dtype, byte):
    x = torch.full((6 * dtype.itemsize,), byte, dtype=torch.uint8).view(dtype)
    run, outputs = execute(kinds, "Faulty", [x, ""], [x])
    assert run.faults == []
    assert outputs[0].numpy().tobytes() == x.numpy().tobytes()
    run, _ = execute(kinds, "Faulty", [x, "skip"], [x])
    assert "not written at 1 of 6 elements, first at [4]" in run.faults[0]


def test_no_value_of_one_stray_byte_hides_in_the_guard(kinds):
    for value in range(256):
        x = torch.tensor([value], dtype=torch.uint8)
        assert execute(kinds, "Faulty", [x, "byte"], [x])[0].faults


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        ("refuse", "GetWorkspaceSize returned 161002 (invalid parameter): 6 are too few"),
        ("late", "aclnnFaulty returned 561003 (internal error)"),
    ],
)
def test_a_status_is_the_operators_error(kinds, bug, message):
    run, _ = execute(kinds, "Faulty", [SIX, bug], [SIX])
    assert run.is_operator_error
    assert run.message.endswith(message)


@pytest.mark.parametrize("header", [None, KINDS])
def test_an_operator_can_refuse_what_the_reference_refused(kinds, header):
    inputs = [given("tensor", "fp32", 1), given("attr", "string", "refuse")]
    run, _ = execute(kinds, "Faulty", None, None, header, inputs=inputs)
    assert run.is_operator_error
    assert "6 are too few" in run.message


def test_the_prototype_gathers_outputs_into_a_list(kinds):
    xs = [SIX.view(2, 3).T, SIX[:0], SIX[5], SIX[1:2].expand(4)]
    run, outputs = execute(kinds, "CopyAll", [xs], xs, KINDS)
    assert run.faults == []
    assert [x.tolist() for x in outputs] == [x.tolist() for x in xs]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_host_converts_16_bit_floats_as_pytorch_does(kinds, dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    wide = every.float()
    midpoints = wide[:-1] / 2 + wide[1:] / 2
    drawn = torch.from_numpy(np.random.default_rng(0).integers(2**32, size=9999, dtype=np.uint32))
    for x, target in (
        (every, torch.float32),
        (midpoints, dtype),
        (drawn.view(torch.float32), dtype),
    ):
        _, outputs = execute(kinds, "Cast", [x], [x.to(target)])
        assert np.array_equal(outputs[0].float(), x.to(target).float(), equal_nan=True)


def test_a_library_may_bring_its_own_handles(tmp_path):
    library = foreign(tmp_path / "libown.so", "-DHANDLES", "-DOPERATOR")
    run, outputs = execute(library, "Neg", [SIX], [SIX], tasks=("performance", "memory"))
    assert torch.equal(outputs[0], -SIX)
    assert run.timing.wall > 0
    assert run.peak_bytes == 1000 + SIX.nbytes
    assert ctypes.c_int.in_dll(ctypes.CDLL(library), "live_handles").value == 0

    run, _ = execute(foreign(tmp_path / "libouter.so", library), "Neg", [SIX], [SIX])
    assert run.implementation.startswith(f"{library.resolve()} (a dependency of")


def test_a_library_may_leave_the_handles_to_its_loader(tmp_path):
    library = tmp_path / "libunlinked.so"
    command = ["cc", "-shared", "-fPIC", *toolchain.compile_flags(), KINDS, "-o", library]
    subprocess.run(command, check=True)
    assert torch.equal(execute(library, "Cast", [SIX], [SIX])[1][0], SIX)


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_mock_of_the_vendors_libraries(tmp_path, monkeypatch, is_linked):
    folder = tmp_path / "acllib/lib64"
    handles = foreign(folder / "libnnopbase.so", "-DHANDLES")
    runtime = foreign(folder / "libascendcl.so", "-DRUNTIME", "-DDEVICE")
    library = foreign(tmp_path / "libop.so", "-DOPERATOR", "-DDEVICE", *[handles] * is_linked)
    if not is_linked:
        monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(tmp_path))
    run, outputs = execute(library, "Neg", [SIX], [SIX], tasks=("accuracy", "memory"))
    assert (run.faults, outputs[0].tolist()) == ([], (-SIX).tolist())
    assert run.peak_bytes == 1000 + SIX.nbytes
    run, _ = execute(library, "Neg", [SIX[:5]], [SIX[:5]])
    assert "past its end, at element 5 of 5" in run.faults[0]
    assert ctypes.c_int.in_dll(ctypes.CDLL(runtime), "live_blocks").value == 0
    with pytest.raises(PlaitError, match=r"aclrtSetDevice .* returned 107001"):
        execute(library, "Neg", [SIX], [SIX], device=5)


def test_kernels_are_timed_on_the_nodes_device(kinds, tmp_path, monkeypatch):
    folder = tmp_path / "acllib/lib64"
    handles = foreign(folder / "libnnopbase.so", "-DHANDLES")
    runtime = foreign(folder / "libascendcl.so", "-DRUNTIME", "-DDEVICE")
    library = foreign(tmp_path / "libop.so", "-DOPERATOR", "-DDEVICE", handles, runtime)

    def device_time(library, name):
        return execute(library, name, [SIX], [SIX], tasks=("performance",))[0].timing.device

    assert device_time(library, "Neg") is None
    # Stand-ins for torch_npu and its profiler.
    monkeypatch.setattr(backend, "torch", SimpleNamespace(npu=None, device=lambda *named: named))
    monkeypatch.setattr(devices, "kernel_seconds", lambda on, *_: {("npu", 0): 0.5}.get(on))
    assert device_time(library, "Neg") == 0.5
    assert device_time(kinds, "Cast") is None


def test_the_search_order_and_the_origin(kinds, tmp_path, monkeypatch):
    with pytest.raises(PlaitError, match="no library is named"):
        execute(None, "Cast", [SIX], [SIX])
    custom = "op_api/lib/libcust_opapi.so"
    from_last_to_first = [
        ("ASCEND_OPP_PATH", "opp", "opp/lib64/libopapi_math.so", "the system's own operator"),
        ("ASCEND_OPP_PATH", "opp", f"opp/vendors/customize/{custom}", "under ASCEND_OPP_PATH"),
        ("ASCEND_CUSTOM_OPP_PATH", "mine", f"mine/vendors/any/{custom}", "CUSTOM_OPP_PATH"),
        ("ASCEND_CUSTOM_OPP_PATH", "mine", f"mine/vendors/custom_nn/{custom}", "CUSTOM_OPP_PATH"),
        ("ATK_CUSTOM_OPP_PATH", "libop.so", "libop.so", "ATK_CUSTOM_OPP_PATH"),
    ]
    for variable, value, file, source in from_last_to_first:
        (path := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kinds, path)
        monkeypatch.setenv(variable, str(tmp_path / value))
        origin = execute(None, "Cast", [SIX], [SIX])[0].implementation
        assert origin.startswith(f"{path.resolve()} (")
        assert source in origin
    monkeypatch.setenv("ATK_CUSTOM_OPP_PATH", "misspelt.so")
    with pytest.raises(PlaitError, match="not a file"):
        execute(None, "Cast", [SIX], [SIX])


def test_what_cannot_be_found_or_loaded(kinds):
    with pytest.raises(PlaitError, match=r"no aclnnAbsentGetWorkspaceSize in .*libkinds"):
        execute(kinds, "Absent", [], [])
    with pytest.raises(PlaitError, match=r"cannot load .*kinds\.c"):
        execute(KINDS, "Cast", [], [])
    with pytest.raises(PlaitError, match=r"the header absent\.h: No such file"):
        execute(kinds, "Cast", [], [], "absent.h")
    run, _ = execute(kinds, "Cast", [SIX], [SIX], str(SOURCES / "foreign.c"))
    assert "does not declare aclnnCastGetWorkspaceSize" in run.message


def test_a_header_as_people_write_it(tmp_path):
    text = """#pragma once
    #define OLD aclnnOpGetWorkspaceSize(int a, \\
        int b)
    /** aclnnOpGetWorkspaceSize(void) 算子 */
    extern "C" __attribute__((visibility("default"))) aclnnStatus aclnnOpGetWorkspaceSize (
        aclTensor const *const x,  // (rows, columns)
        const struct aclIntArray*, unsigned long long, char mode[], [[maybe_unused]] std::int8_t k,
        uint64_t *workspaceSize, aclOpExecutor * * executor);"""
    (header := tmp_path / "op.h").write_text(text, encoding="utf-8-sig", newline="\r\n")
    operands = prototype.operands(prototype.read_header(str(header))["aclnnOp"], "aclnnOp")
    expected = ["aclTensor* x", "aclIntArray*", "unsigned long long", "char* mode", "int8_t k"]
    assert list(map(str, operands)) == expected

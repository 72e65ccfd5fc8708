"""C operators through the real commands."""

import json
import subprocess
from pathlib import Path

from in_process import exit_status

EXAMPLES = Path(__file__).parents[2] / "examples/testkit/aclnn"
KINDS = Path(__file__).with_name("aclnn") / "kinds.c"
CASES = json.loads((EXAMPLES / "cases.json").read_text())

PLUGIN = """
import ctypes
import torch
from atk.tasks.api_execute import register
from atk.tasks.api_execute.aclnn_base_api import AclnnBaseApi
from atk.tasks.api_execute.base_api import BaseApi
from atk.tasks.backends.lib_interface.acl_wrapper import *

refuse = aclnn.bind_function("plaitFail", [ctypes.c_int, ctypes.c_char_p], AclnnStatus)

@register("copies")
class Copies(BaseApi):
    def init_by_input_data(self, input_data):
        input_data.args[0] = [x * 2 for x in input_data.args[0]]
        input_data.kwargs["seen_by"] = self.device

    def __call__(self, input_data, with_output=False):
        return [x.clone() for x in input_data.args[0]]

    def get_format(self, input_data, index=None, name=None):
        return AclFormat["ACL_FORMAT_" + input_data.kwargs["format"]]

@register("listed")
class Listed(AclnnBaseApi):
    def init_by_input_data(self, input_data):
        assert input_data.kwargs.pop("seen_by") == "pyaclnn"
        self.task_result.output_info_list = [self.task_result.output_info_list]
        input_args, output_packages = super().init_by_input_data(input_data)
        assert isinstance(output_packages[0], AclTensorlistStruct)
        item = aclnn.bind_function("plaitTensorListItem", None, TensorPtr)(input_args[0], 1)
        assert aclnn.bind_function("plaitTensorFormat")(item) == AclFormat.ACL_FORMAT_NCL.value
        return input_args, output_packages

@register("in_place")
class InPlace(AclnnBaseApi):
    def init_by_input_data(self, input_data):
        input_args, output_packages = super().init_by_input_data(input_data)
        input_args.pop()
        output_packages[:] = [input_args[0]]
        return input_args, output_packages

    def __call__(self):
        self.backend.aclnn_x_get_workspace_size()
        self.backend.aclnn_x()

    def after_call(self, output_packages):
        return [self.acl_tensor_to_torch(package) for package in output_packages]

    def get_cpp_func_signature_type(self):
        return "aclnnStatus aclnnInplaceNegGetWorkspaceSize(aclTensor*, uint64_t*, aclOpExecutor**)"

@register("by_hand")
class ByHand(AclnnBaseApi):
    def init_by_input_data(self, input_data):
        assert refuse(5, b"no") == 5 and ascendcl.aclGetRecentErrMsg() == b"no"
        packed = nnopbase.create_int4_acl_tensor(torch.arange(-8, 7))
        assert packed.pytensor[0] == 0x98
        assert self.int4_acl_tensor_to_torch(packed).tolist() == list(range(-8, 7))
        block, self.out = VoidPtr(), torch.zeros(6)
        assert ascendcl.aclrtMalloc(pointer(block), 4, AclrtMemMallocPolicy(0)) == 0
        assert ascendcl.aclrtMemset(block, 4, 0, 4) == 0
        assert ascendcl.aclrtMemcpy(block, 4, b"abcde", 5, AclrtMemcpyKind(1)) != 0
        assert ascendcl.aclrtMemcpy(block, 4, b"abc", 3, AclrtMemcpyKind(1)) == 0
        assert ctypes.string_at(block) == b"abc" and ascendcl.aclrtFree(block) == 0
        shape, address = (Int64 * 1)(6), VoidPtr(self.out.data_ptr())
        handle = nnopbase.aclCreateTensor(
            shape, Uint64(1), AclDataType.ACL_FLOAT, None, 0, AclFormat.ACL_FORMAT_ND, shape, 1,
            address,
        )
        out = AclTensorStruct(handle, address, [6], torch.float32)
        return [self.torch_tensor_to_acl(input_data.args[0], AclFormat.ACL_FORMAT_ND), out], [out]

@register("spare_output")
class SpareOutput(AclnnBaseApi):
    def init_by_input_data(self, input_data):
        x, other = (self.torch_tensor_to_acl(t) for t in (input_data.args[0], torch.zeros(6)))
        return [x, other], [x]

@register("front_only")
class FrontOnly(AclnnBaseApi):
    def init_by_input_data(self, input_data):
        self.task_result.output_info_list[0].shape = [9]
        self.task_result.output_info_list[0].dtype = "torch.float64"
        return super().init_by_input_data(input_data)

    def after_call(self, output_packages):
        return [output_packages[0].pytensor[:6].float()]
"""


def tensor(kind="tensor"):
    return {"type": kind, "dtype": "fp32", "shape": [6], "range_values": [1, 2]}


def test_every_planted_bug_is_caught(kit):
    sources = [EXAMPLES / "first_phases.c", EXAMPLES / "buggy.c"]
    assert exit_status("aclnn", "build", *sources, "-o", "libop.so") == 0
    node = f"dut=aclnn:libop.so,header={EXAMPLES / 'add_sum.h'}"
    result = kit(CASES, "--timeout", 3, nodes=(node, "ref=cpu"))
    assert result.exit == 1
    assert result.statuses == ["pass", *["fail"] * 5, "crash", "timeout", "pass", "pass"]
    worst = {i: result.cases[i]["comparisons"][0]["outputs"][0]["worst"]["index"] for i in (1, 2)}
    assert worst[1] == [10, 24]
    assert worst[2][0] * 7 + worst[2][1] >= 16
    unwritten = "argument 4 (out) was not written at 5 of 21 elements, first at [2, 2]"
    assert unwritten in result.cases[3]["message"]
    overrun = "argument 4 (out) was written past its end, at elements 21 to 23 of 21"
    assert overrun in result.cases[4]["message"]
    assert "SIGSEGV" in result.cases[6]["message"]
    assert result.cases[9]["matched_error"]


def test_correct_operators_pass_with_and_without_plugins(kit, tmp_path):
    sources = [EXAMPLES / "first_phases.c", EXAMPLES / "correct.c", KINDS]
    assert exit_status("aclnn", "build", *sources, "-o", "libop.so") == 0
    label = {"name": "format", "type": "attr", "dtype": "non_param", "range_values": "NCL"}
    with_plugins = [
        {"aclnn_name": "CopyAll", "api_type": "copies", "aclnn_api_type": "listed"}
        | {"inputs": [[tensor("tensors")] * 2, label]},
        {"name": "torch.neg", "aclnn_name": "aclnnInplaceNeg", "aclnn_api_type": "in_place"},
        {"name": "torch.neg_", "aclnn_name": "InplaceNeg", "outputs": 0},
        {"name": "torch.clone", "aclnn_name": "Cast", "aclnn_api_type": "by_hand"},
        {"name": "torch.clone", "aclnn_name": "Cast", "aclnn_api_type": "spare_output"},
        {"name": "torch.clone", "aclnn_name": "Cast", "aclnn_api_type": "front_only"},
    ]
    cases = CASES + [
        {"id": 100 + i, "inputs": [tensor()], "standard": {"acc": "equal"}} | case
        for i, case in enumerate(with_plugins)
    ]
    options = ["--strided", 1, "--task", "accuracy", "--task", "determinism", "--repeats", 3]
    result = kit(cases, *options, nodes=("dut=aclnn:./libop.so", "ref=cpu"), plugin=PLUGIN)
    assert result.statuses == ["pass"] * len(cases), result.output
    assert result.exit == 0
    origins = {run["node"]: run["implementation"] for run in result.cases[0]["runs"]}
    assert origins["dut"] == str(tmp_path.resolve() / "libop.so")


def test_the_printed_flags_link_a_program(capsys, tmp_path):
    assert exit_status("aclnn", "flags") == 0
    (tmp_path / "main.c").write_text(
        '#include "aclnn/aclnn_base.h"\nint main() { return plaitDataTypeSize(ACL_BF16); }\n'
    )
    command = f"cc main.c {capsys.readouterr().out.strip()} && ./a.out"
    assert subprocess.run(command, shell=True, cwd=tmp_path).returncode == 2


def test_a_failed_build_keeps_the_old_library(capsys, tmp_path):
    (source := tmp_path / "op.c").write_text("int broken(")
    (library := tmp_path / "libop.so").write_text("old")
    assert exit_status("aclnn", "build", source, "-o", library) == 1
    assert "built no library" in capsys.readouterr().err
    assert library.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [library, source]

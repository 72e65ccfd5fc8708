import numpy as np
import pytest
import torch
from executing import attr, case, execute, tensor

from plait.testkit.errors import CaseError
from plait.testkit.executors.callables import operator_named

OPERATORS = """
torch.add torch.einsum torch.unique torch.zeros torch._foreach_add torch.nn.functional.logsigmoid
torch.nn.functional.interpolate torch.nn.functional.max_pool2d torch.linalg.qr torch.fft.rfft
torch.special.erfcx torch.Tensor.add_ torch.Tensor.__and__ torch.Tensor.half Tensor.mT
torch.ops.aten.gelu_backward torch.ops.aten.add.Tensor torch.ops.aten._softmax.default
torch.nn.Conv2d torch.nn.MSELoss np.add numpy.add.reduce numpy.concatenate np.linalg.norm
np.fft.fft np.eye np.ndarray.astype
"""
OTHER_CODE = """
os.system eval builtins.open torch torch. .add torch..add torch.add() torch.load torch.save
torch.from_file torch.frombuffer torch.hub.load torch.ops.load_library torch.ops.aten.from_file
torch.ops.aten.from_file.out torch.ops.aten.save torch.ops.aten._print torch.ops.aten.manual_seed
torch.ops.aten.add.op torch.ops.aten.add.overloads torch.ops.prim.Print torch.compile torch.jit.load
torch.set_num_threads torch.set_default_dtype torch.manual_seed torch.set_grad_enabled
torch.os.system torch.sys.exit torch.nn.functional.torch.load torch.nn.functional.importlib
torch.fft.torch.save torch.add.__call__ torch.__getattr__ torch._import_dotted_name torch._C._abort
torch.nn.functional.handle_torch_function torch.Tensor torch.UntypedStorage.from_file
torch.Tensor.share_memory_ torch.Tensor.__reduce_ex__ torch.Tensor.__class__ torch.Tensor.apply_
torch.Tensor.__getattribute__ torch.Tensor.storage torch.nn.Module torch.nn.DataParallel
torch.nn.Linear.share_memory torch.nn.Module.load_state_dict torch.nn.Sequential torch.nn.init
torch.distributed.init_process_group torch.utils.cpp_extension.load np.load np.save np.savez
np.savetxt np.fromfile np.loadtxt np.genfromtxt np.memmap np.ctypeslib.load_library np.ndarray
np.ndarray.tofile np.ndarray.dump np.seterr np.test np.linalg.test np.info np.bmat np.random.seed
np.lib.format.open_memmap np.add.__class__ np.sum.__wrapped__
"""


def test_operators_are_found():
    for name in OPERATORS.split():
        assert callable(operator_named(name)), name


@pytest.mark.parametrize("name", [*OTHER_CODE.split(), "", None])
def test_other_code_is_refused(name):
    with pytest.raises(CaseError, match="is not an operator"):
        operator_named(name)


@pytest.mark.parametrize("api_type", ["function", "tensor", "method", "dist_function"])
@pytest.mark.parametrize("name", ["torch.save", "np.ndarray.tofile", "share_memory_"])
def test_a_refusal_is_never_the_expected_error(tmp_path, name, api_type):
    run, _, _ = execute(case(name, tensor(), attr(str(tmp_path / "made")), api_type=api_type))
    assert (run.outcome, run.is_operator_error) == ("error", False)
    assert name in run.message
    assert not list(tmp_path.iterdir())


def test_an_operator_that_raises_is_blamed():
    run, _, _ = execute(case("torch.add", tensor([2]), tensor([3])))
    assert run.is_operator_error
    assert run.message.startswith("RuntimeError: The size of tensor a (2)")


def test_a_non_param_input_does_not_reach_the_operator():
    _, outputs, inputs = execute(case("torch.abs", tensor(), attr("NCHW", "format", "non_param")))
    assert torch.equal(outputs["output_0"], inputs.args[0].abs())


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "int16"])
def test_numpy_gets_arrays(dtype):
    _, outputs, inputs = execute(case("np.flip", tensor(dtype=dtype), attr(1, "axis")))
    assert outputs["output_0"].dtype == inputs.args[0].dtype
    assert torch.equal(outputs["output_0"], inputs.args[0].flip(1))


def test_numpy_works_in_place():
    _, outputs, inputs = execute(case("np.copyto", tensor(), tensor(), outputs=0))
    assert np.array_equal(outputs["output_0"], inputs.args[1])


@pytest.mark.parametrize(
    "fields",
    [
        case("torch.Tensor.cumsum", attr(1), tensor_input=tensor(), api_type="tensor"),
        case("cumsum", attr(1, "dim"), tensor_input=tensor(), api_type="tensor"),
        case("torch.Tensor.cumsum", tensor(name="self"), attr(1, "dim")),
    ],
)
def test_methods_of_tensors(fields):
    _, outputs, inputs = execute(fields)
    assert torch.equal(outputs["output_0"], inputs.kwargs.get("self", inputs.tensor_args).cumsum(1))


def test_a_layer_has_the_same_weights_in_the_benchmark_run():
    fields = case(
        "torch.nn.Linear", attr(4), attr(5), method_inputs=[tensor(dtype="bf16")], api_type="method"
    )
    _, low, inputs = execute(fields)
    _, high, _ = execute(fields, is_benchmark=True)
    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 5).bfloat16()
    assert torch.equal(low["output_0"], layer(inputs.method_args[0]))
    assert torch.equal(high["output_0"], layer.float()(inputs.method_args[0].float()))


def test_a_layer_without_method_inputs_is_called_with_the_tensors():
    _, outputs, inputs = execute(case("torch.nn.Softmax", tensor(name="input"), attr(0, "dim")))
    assert torch.equal(outputs["output_0"], inputs.kwargs["input"].softmax(0))

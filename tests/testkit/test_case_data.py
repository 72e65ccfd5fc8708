import json
import math
import random

import pytest
import torch

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import DTYPES
from plait.testkit.cases.model import parse_case
from plait.testkit.data import arguments
from plait.testkit.job import Job
from plait.testkit.plugins.registries import Registry

FLOATS = ["fp64", "fp32", "fp16", "bf16", "fp8e4m3", "fp8e5m2"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def entry(values=(-1, 1), dtype="fp32", type="tensor", shape=(2000,), **more):
    return {"type": type, "dtype": dtype, "shape": shape, "range_values": values, **more}


def make(*inputs, case=None, **job):
    job = Job(case_file="cases.json", nodes=(), **job)
    return arguments.make_inputs(
        parse_case(json.dumps({"inputs": inputs, **(case or {})}), job), job
    )


def value(*description, **more):
    return make(entry(*description, **more)).args[0]


@pytest.mark.parametrize("name", sorted({dtype.torch_name for dtype in DTYPES.values()}))
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_dtype_takes_every_form(name):
    forms = [[1, 0], 1, [1], "inf", ["nan"], [0, "inf"], [True, False], "( 0, 5 ]", [0, 1, 2]]
    for form in [*forms, {"name": "nd", "mean": [0], "std": [0, 2], "stray": 1}]:
        tensor = value(form, name, shape=[2, 3])
        assert (tensor.dtype, tensor.shape) == (getattr(torch, name), (2, 3))
        assert isinstance(value(form, name, "scalar"), int | float | complex)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_ranges_hold_after_rounding(dtype):
    for form in (["-inf", "inf"], [-math.inf, math.inf], [-1e308, 1e308]):
        tensor = value(form, dtype)
        most, wide = torch.finfo(tensor.dtype).max, tensor.double()
        assert wide.isfinite().all()
        assert wide.min() < -most / 2 < most / 2 < wide.max()
    assert value({"name": "nd", "mean": [1e308], "std": [1e308]}, dtype).double().isfinite().all()
    inside = value("(0, 1)", dtype, shape=[50_000]).double()
    assert 0 < inside.min() < 0.01
    assert 0.8 < inside.max() < 1
    inside = value([0.7, 0.1], dtype).double()
    assert 0.1 <= inside.min() < inside.max() <= 0.7


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_spread(dtype):
    assert set(value([3, 1], dtype).tolist()) == {1, 2, 3}
    assert set(value("(0, 3)", dtype).tolist()) == {1, 2}
    assert set(value([7, 1, 4], dtype).tolist()) == {1, 4, 7}
    full = value(["-inf", "inf"], dtype)
    assert max(full.tolist()) > 0.9 * torch.iinfo(full.dtype).max
    for mean, std in [(0, 0.01), (-300, 5), (300, 5), (0, 1e30)]:
        drawn = value({"name": "nd", "mean": [mean], "std": [std]}, dtype).tolist()
        assert max(map(drawn.count, set(drawn[:20]))) < 0.6 * len(drawn)


def test_distributions_and_constants():
    normal = value({"name": "nd", "mean": [10], "std": [2, 2]}, shape=[300_000])
    assert (normal.mean(), normal.std()) == pytest.approx((10, 2), abs=0.02)
    assert value([2, 4]).histc(4, 2, 4).min() > 400
    assert 800 < value([True, False], "bool").sum() < 1200
    assert value([-1, 1], "complex64").imag.std() > 0.5
    assert value("nan").isnan().all()
    assert value(["-inf"]).isneginf().all()
    assert value(2**63 - 2, "int64", shape=[]).item() == 2**63 - 2
    assert value("null").numel() == 0
    assert value("default") is None
    assert value(shape=[3, 0]).shape == (3, 0)
    assert value(dtype="fp16", shape=[2, 3], align_32B=True).shape == (2, 8)
    spiked = value(outlier_values=[-1000, "inf"])
    assert sorted(spiked[spiked.abs() > 1].tolist()) == [-1000, -1000, math.inf, math.inf]


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("int", [2**40], 2**40),
        ("float", 2, 2.0),
        ("float", "1e-5", 1e-5),
        ("double", "-inf", -math.inf),
        ("attr_bool", "false", False),
        ("bool", [True], True),
        ("string", "[1, 2]", "[1, 2]"),
        ("string", ["inf"], "inf"),
        ("int", "same", "same"),
        ("non_param", "NCHW", "NCHW"),
        ("torch_dtype", ["bfloat16"], torch.bfloat16),
        ("int", "default", None),
    ],
)
def test_attributes(dtype, given, expected):
    made = make(entry(given, dtype, "attr", name="a", shape=None)).kwargs["a"]
    assert (made, type(made)) == (expected, type(expected))


def test_an_attribute_gets_one_draw_and_a_scalar_its_dtype():
    assert {make(entry([1, 3], "int", "attr"), seed=seed).args[0] for seed in range(40)} == {
        1,
        2,
        3,
    }
    assert value(0.1, "fp16", "scalar") == torch.tensor(0.1).half().item()


def test_arguments_take_their_places():
    inputs = make(
        [entry(type="tensors", shape=[2])] * 2,
        [entry(n, "int", "attr_tuple", name="dims") for n in (1, 0)],
        [entry(3, "int32", "scalars", name="")],
        [entry("default", "int", "attrs", name="none")],
        case={"tensor_input": entry(5, shape=[]), "method_inputs": [entry(4, "int", "attr")]},
    )
    (first, second), scalars = inputs.args
    assert not torch.equal(first, second)
    assert (scalars, inputs.kwargs) == ([3], {"dims": (1, 0), "none": None})
    assert (inputs.tensor_args.item(), inputs.method_args) == (5, [4])


def test_data_depends_on_the_seed_alone():
    def drawn(case, first=(3,), **job):
        return make(entry(shape=first), entry(), case=case, **job).args[1]

    expected = drawn({"id": 5})
    arguments.seed_everything(99)
    assert torch.equal(drawn({"id": 5}, first=[7]), expected)
    assert torch.equal(drawn({"id": 1, "default_seed": 5}), expected)
    assert not torch.equal(drawn({"id": 6}), expected)
    assert not torch.equal(drawn({"id": 5}, seed=1), expected)


def test_strided_inputs_keep_their_values_and_take_gradients():
    inputs = [entry(shape=[1, 3, 4]), entry(backward=False), entry(dtype="int32")]
    for case_id in range(8):
        plain = make(*inputs, case={"id": case_id})
        made = make(*inputs, case={"id": case_id, "backward": True}, strided_share=0.5)
        assert all(map(torch.equal, made.args, plain.args))
        assert made.args[0].is_contiguous() == (random.Random(case_id).random() >= 0.5)
        assert [x.requires_grad and x.is_leaf for x in made.args] == [True, False, False]
        assert made.require_grad
        assert not plain.args[0].requires_grad


def test_saved_inputs_replace_drawn_ones(tmp_path):
    (tmp_path / "0").mkdir()
    torch.save([torch.arange(3.0)], tmp_path / "0" / "input.bin")
    assert make(entry(shape=[3]), input_folder=str(tmp_path)).args[0].tolist() == [0, 1, 2]


def test_a_plugin_defines_a_dtype(monkeypatch):
    monkeypatch.setattr(arguments, "DATATYPE_REGISTRY", registry := Registry("data type"))

    @registry.register("permutation")
    class Permutation(arguments.BaseDataType):
        def gen_data(self):
            return torch.randperm(self.config.numel())

    drawn = value(dtype="permutation", shape=[50]).tolist()
    assert sorted(drawn) == list(range(50))
    assert drawn == value(dtype="permutation", shape=[50]).tolist()


def test_too_much_input_is_refused():
    make(entry(shape=[256]), max_case_bytes=1024)
    with pytest.raises(PlaitError, match=r"1,028 bytes.*--max-input"):
        make(entry(shape=[257]), max_case_bytes=1024)
    with pytest.raises(PlaitError, match="--max-input"):
        make(entry(shape=[2**31, 2**31]))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (entry(dtype="fp33", name="x"), r" \(x\): dtype 'fp33' is unknown"),
        (entry(type="matrix", name="x"), r" \(x\): type is 'matrix'; allowed: tensor"),
        (entry(shape=[2, -1]), ": shape is"),
        (entry(shape=None), ": shape is None"),
        (entry("wide"), ": range_values has 'wide'"),
        (entry(None), ": range_values has None"),
        (entry({"name": "nd", "std": ["x"]}), ": range_values has the std"),
        (entry(outlier_values=["x"]), ": outlier_values is"),
        (entry(name="first"), r" \(first\): an earlier input"),
        ([entry(), {"type": "tensors"}], ": element 1: dtype is missing"),
        ([], r" is \[\]; a list needs an element"),
        (5, " is 5; allowed: an object"),
    ],
)
def test_an_invalid_input_is_named(wrong, message):
    with pytest.raises(PlaitError, match=rf"^inputs\[1\]{message}"):
        make(entry(name="first"), wrong)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (entry([2, 0, 1], "int", "attr_tuple"), (2, 0, 1)),
        (entry([3, 3], "int", "attr_tuple"), (3, 3)),
        (entry([], "int", "attr_tuple"), ()),
        (entry(4, "int", "attr_tuple"), (4,)),
        (entry([0.5, 2], "double", "attrs"), [0.5, 2]),
        (entry([1, 2, 3], "int32", "scalar_tuple"), (1, 2, 3)),
        ([entry([2, 0, 1], "int", "attr_tuple")], (2, 0, 1)),
        ([entry(["a", "b"], "string", "attr_tuple")], ("a", "b")),
        ([entry([3, 3], "int", "attr_tuple")], (3,)),
    ],
)
def test_a_list_in_one_input_keeps_all_its_values(given, expected):
    assert make(given).args == [expected]


@pytest.mark.parametrize(
    ("case", "more", "message"),
    [
        ({"backwards": True}, {}, "'backwards'; did you mean 'backward'"),
        ({"backwards": True, "backward": False}, {}, "did you mean 'backward'"),
        ({"Standard": {"acc": "exact"}}, {}, "did you mean 'standard'"),
        ({"expected_error": "x"}, {}, "did you mean 'expected_error_msg'"),
        ({"seed": 3}, {}, "did you mean 'default_seed'"),
        ({"nmae": "x"}, {}, "did you mean 'name'"),
        ({"standard": {"accuracy": "exact"}}, {}, "standard: .*'accuracy'; did you mean 'acc'"),
        ({"standard": {"rtol": 1}}, {}, "standard: unknown key 'rtol'; allowed: acc"),
        ({}, {"outliers": [1]}, r"inputs\[0\]: .*did you mean 'outlier_values'"),
        ({}, {"align32b": True}, "did you mean 'align_32B'"),
        ({}, {"range_values": {"name": "nd", "stdev": 1}}, "range_values: .*did you mean 'std'"),
    ],
)
def test_a_misspelt_key_is_named(case, more, message):
    with pytest.raises(PlaitError, match=message):
        make(entry(**more), case=case)


def test_other_keys_are_left_to_plugins():
    remarks = {"note": "", "_level": 1, "case_name": "a", "aclnn_json": "b", "owner": "c"}
    fields = {"inputs": [entry(format="ND", shapes=[1])], **remarks}
    case = parse_case(json.dumps(fields), Job(case_file="cases.json", nodes=()))
    assert (case.owner, case._ignored_keys) == ("c", ["owner", "shapes"])

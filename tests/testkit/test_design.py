import json
import math
import random
from collections import Counter
from pathlib import Path

import pytest
from in_process import exit_status

from plait.errors import ArgumentError, PlaitError
from plait.testkit.design import expand

EXAMPLES = Path(__file__).parents[2] / "examples" / "testkit"
PLUGIN = """\
import os, random
from atk.case_generator.generator.base_generator import CaseGenerator
from atk.case_generator.generator.generate_types import GENERATOR_REGISTRY
from atk.configs.case_config import CaseConfig
@GENERATOR_REGISTRY.register("mine")
class Mine(CaseGenerator):
"""


def tensor(dtypes=("fp32",), **more):
    return {"type": "tensor", "dtypes": {"values": dtypes}, **more}


def attr(values, dtype="int", **more):
    ranges = {"valid": {"values": values}}
    return {"type": "attr", "dtypes": {"values": [dtype]}, "ranges": ranges, **more}


def shapes(ranks, extents, **more):
    return {"dim_numbers": {"values": ranks}, "dim_values": {"values": extents}, **more}


def firsts(cases, key):
    return [case["inputs"][0][key] for case in cases]


@pytest.fixture
def cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def cases(*inputs, text=None, top=None, plugin=None, **options):
        design = {"name": "op", "dtype_numbers": 100, "inputs": inputs, **(top or {})}
        if plugin is not None:
            Path("plugin.py").write_text(PLUGIN + plugin)
            design["generate"], options["plugins"] = "mine", ["plugin.py"]
        Path("design.yaml").write_bytes((json.dumps(design) if text is None else text).encode())
        return json.loads(Path(expand("design.yaml", "out.json", **options).path).read_text())

    return cases


def test_the_command_writes_the_example_where_atk_would(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    status = exit_status("cases", str(EXAMPLES / "add.yaml"))
    assert (status, capsys.readouterr().out) == (0, "result/add/json/all_add.json\n")
    assert Path("result/add/json/all_add.json").read_text() == (EXAMPLES / "add.json").read_text()


def test_counts_seeds_and_the_dtype_filter(cases):
    inputs = tensor(["fp16", "fp32", "int8"]), tensor(["int64"])
    made = cases(*inputs, dtype_numbers=5)
    assert [case["id"] for case in made] == list(range(15))
    assert Counter(firsts(made, "dtype")) == {"fp16": 5, "fp32": 5, "int8": 5}
    assert made == cases(*inputs, dtype_numbers=5) != cases(*inputs, dtype_numbers=5, seed=1)
    assert firsts(cases(*inputs, dtype_numbers=2, dtypes=["float16"]), "dtype") == ["fp16"] * 2
    with pytest.raises(ArgumentError, match="no tensor of the design is 'bf16'"):
        cases(*inputs, dtypes=["bf16"])


def test_defaults_fit_the_budget_and_are_finite(cases):
    made = cases(tensor(), tensor(), max_case_bytes=4096)
    assert all(sum(4 * math.prod(x["shape"]) for x in case["inputs"]) <= 4096 for case in made)
    assert len(set(map(tuple, firsts(made, "shape")))) > 30
    assert not any(word in json.dumps(made) for word in ('inf"', '"nan"'))


def test_choices(cases):
    extents = [{"values": [[2, 6]], "invalid_values": [4]}, {"values": [7, 8], "weights": [9, 1]}]
    valid = {"values": [[0, 1], [2, 3]], "random_types": [{"name": "default"}, {"name": "nd"}]}
    ranges = {"valid": valid, "invalid": {"values": ["nan"]}, "valid_weights": 0.7}
    made = cases(
        tensor(shapes={"dim_values": extents}, ranges=ranges, expected_error_msg="bad"),
        attr([[1, 2], 9], type="attrs", tuple_numbers={"values": [[2, 3]]}),
        tensor(["fp16"], shapes=shapes([1, 2], [[1, 99]], max_length=100), align_32B=True),
    )
    rows, columns = zip(*firsts(made, "shape"), strict=True)
    assert set(rows) == {2, 3, 5, 6}
    assert 0 < columns.count(8) < 25
    values = firsts(made, "range_values")
    normal = {"name": "nd", "mean": [-100, 100], "std": [1, 25]}
    assert set(map(str, values)) == {"[0, 1]", "nan", str(normal)}
    assert [case["expected_error_msg"] == "bad" for case in made] == [v == "nan" for v in values]
    assert {len(case["inputs"][1]) for case in made} == {2, 3}
    assert {each["range_values"] for case in made for each in case["inputs"][1]} == {1, 2, 9}
    assert {2 * math.prod(case["inputs"][2]["shape"]) for case in made} == {32, 64, 96}


def test_a_distribution_raises_the_share_of_large_shapes(cases):
    def large(distribution):
        made = cases(
            tensor(shapes=shapes([1], [[1, 100]])), top={"shape_distributions": distribution}
        )
        return sum(extent >= 90 for [extent] in firsts(made, "shape"))

    assert large([[0, 1.0]]) < 25 < 65 < large([[90, 0.8]])


def test_boundary_cases(cases):
    design = tensor(["fp32", "int8"], shapes=shapes([1], [5]), ranges={"valid": {"values": [1]}})
    made = cases(design, dtype_numbers=0, extra_numbers="all", max_case_bytes=2**32)
    assert all(case["is_boundary"] for case in made)
    found = [(x["dtype"], x["shape"], x["range_values"]) for case in made for x in case["inputs"]]
    expected = [(dtype, shape, 1) for dtype in ("fp32", "int8") for shape in ([0], [], [1])]
    expected += [("int8", [2**31 + 1], 1), ("fp32", [2**30 - 1], 1)]
    expected += [("fp32", [5], word) for word in ("inf", "-inf", "nan")]
    assert sorted(map(str, found)) == sorted(map(str, expected))
    off = dict.fromkeys(["has_infnan", "has_empty", "has_scalar", "has_lower_border"], False)
    made = cases(design | {"boundary": off}, dtype_numbers=1, extra_numbers=2, max_case_bytes=400)
    assert sorted(firsts(made, "shape")) == [[5], [5], [100], [400]]


def test_reduce_gives_valid_axes(cases):
    axes = attr([[-9, 9]], name="dim", type="attrs", tuple_numbers={"values": [1, 3]})
    for case in cases(tensor(shapes=shapes([[1, 4]], [2])), axes, top={"generate": "reduce"}):
        rank, dims = len(case["inputs"][0]["shape"]), [x["range_values"] for x in case["inputs"][1]]
        assert all(-rank <= dim < rank for dim in dims)
        assert len({dim % rank for dim in dims}) == len(dims)


def test_shapes_that_cannot_fit_are_an_error(cases):
    with pytest.raises(ArgumentError, match="takes 400 bytes, and its max_length is 10"):
        cases(tensor(shapes=shapes([2], [10], max_length=10)))
    with pytest.raises(ArgumentError, match="--max-input"):
        cases(tensor(shapes=shapes([2], [10])), max_case_bytes=399)
    assert not Path("out.json").exists()


def test_yaml_as_people_write_it(cases):
    text = """\ufeffversion: 2.1
aclnn_name:
dtype_numbers: 1e0
standard: {acc: {single_bm: {fp32_error: 1e-1}}}
inputs:
  - &a {type: attr, dtypes: {values: [float]}, ranges: {valid: {values: [1e-5]}}}
  - {<<: *a, ranges: {valid: {values: [-.inf]}}}
"""
    [case] = cases(text=text.replace("\n", "\r\n"))
    assert (case["version"], case["standard"]["acc"]) == ("2.1", {"single_bm": {"fp32_error": 0.1}})
    assert [each["range_values"] for each in case["inputs"]] == [1e-5, "-inf"]


INPUT = "inputs:\n- type: tensor\n  dtypes: {values: [fp32]}\n"
DOUBLINGS = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- 1", "mapping"),
        ("name: x", "no inputs"),
        ("a: [1\nb: 2", "line 2"),
        (INPUT + "  shape: {}", r"line 4: inputs\[0\].shape: unknown key; did you mean shapes"),
        (INPUT + "  shapes:\n    dim_values:\n    - value: [1]", "line 6: .*unknown key"),
        (INPUT + "  type: attr", "line 4: the key 'type' is given twice"),
        (INPUT + "  shapes: {dim_numbers: {values: [1], weights: [1, 2]}}", "2 weights for 1"),
        (INPUT + "  shapes: {dim_values: {values: [-1]}}", "line 4: .*has -1"),
        (INPUT + "  ranges: {valid: {values: [wide]}}", "line 4: .*has 'wide'"),
        (INPUT.replace("fp32", "fp33"), "line 3: .*'fp33' is unknown"),
        (INPUT + "generate: other", "line 4: .*--plugin"),
        (INPUT + "dtype_numbers: 1e9", "line 4: dtype_numbers"),
        ("name: !!python/name:len", "tag .* is not allowed"),
        ("name: " + "[" * 999, "nested"),
        ("name: &a [*a]", "aliases"),
        (DOUBLINGS, "aliases"),
    ],
    ids=range(17),
)
def test_a_bad_design_is_refused_with_its_line(cases, text, message):
    with pytest.raises(ArgumentError, match=message):
        cases(text=text)


def test_a_plugin_edits_cases_within_the_budget(cases):
    plugin = """
    def after_input_config(self, index, input_case):
        input_case.name = f"x{index}"
        return input_case
    def after_case_config(self, case):
        case.name, case.default_seed = f"case{self.index - 1}", random.randrange(10**9)
        case.get_input_data_config(name="x0").shape += [8]
        return case
"""
    made = cases(tensor(shapes=shapes([1], [[1, 99]])), plugin=plugin, max_case_bytes=320, seed=7)
    assert [case["name"] for case in made] == [f"case{i}" for i in range(100)]
    assert all(rows <= 10 and columns == 8 for rows, columns in firsts(made, "shape"))


def test_a_plugin_enumerates_cases(cases):
    plugin = """
    def _get_case_numbers(self):
        return 3
    def generate(self):
        return CaseConfig(name=self.config.name, default_seed=random.randrange(10**9))
"""
    made, rng = cases(tensor(), plugin=plugin, seed=7), random.Random(7)
    expected = [(i, "op", rng.randrange(10**9)) for i in range(3)]
    assert [(case["id"], case["name"], case["default_seed"]) for case in made] == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import absent_module", r"plugin.py, line 7: ModuleNotFoundError"),
        ("def after_case_config(self, c): 1 / 0", "case 0: ZeroDivisionError at .*py, line 7"),
        ("def generate(self): os._exit(3)", "exit code 3"),
        ("while True: pass", "no case in 1 s.*plugin.py, line 7"),
    ],
)
def test_a_failing_plugin_is_named_and_the_old_file_stays(cases, body, message):
    Path("out.json").write_text("old")
    with pytest.raises(PlaitError, match=message):
        cases(tensor(), plugin=f"    {body}\n", timeout=1 if "while" in body else 60)
    assert Path("out.json").read_text() == "old"

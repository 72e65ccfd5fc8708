"""The test-kit cases of examples/graph/testkit, through the real `plait test`."""

import ast
import inspect
import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from in_process import exit_status

from plait import graph as G

FOLDER = Path(__file__).parents[2] / "examples/graph/testkit"
EXTRAS = ("torch", "celery", "pydantic", "PIL", "simplejpeg")

# Wrong conventions. Each is given to the graph alone, in the first case that has the option.
MISTAKES = [
    ("decode", "mode", "RGB"),
    ("decode", "exif_rotation", False),
    ("resize", "interpolation", "bilinear"),
    ("crop", "top", 3),
    ("crop_and_resize", "box", (8, 3, 14, 19)),
    ("normalize", "mean", (0.406, 0.456, 0.485)),
    ("pad", "padding", (1, 4, 3, 2)),
    ("pad", "padding_mode", "symmetric"),
    ("flip", "direction", "horizontal"),
    ("rotate", "angle", -17),
    ("rotate", "center", (4.5, 10)),
    ("warp_affine", "inverse", False),
    ("warp_affine", "padding_mode", "constant"),
    ("warp_perspective", "inverse", False),
    ("gaussian_blur", "sigma", (0.6, 2.0)),
    ("gaussian_blur", "padding_mode", "reflect"),
    ("yuv_to_rgb", "standard", "bt709"),
    ("yuv_to_rgb", "full_range", True),
    ("adjust_brightness", "factor", 1.377),
    ("adjust_contrast", "per_channel", False),
    ("adjust_hue", "factor", 0.2),
    ("adjust_saturation", "method", "blend"),
    ("reduce", "root", 0),
    ("all_reduce", "op", "min"),
    ("send_recv", "pairs", ((1, 0), (2, 1), (0, 2))),
]


def options_of(case):
    last = case["inputs"][-1]
    return ast.literal_eval(last["range_values"]) if last.get("name") == "options" else {}


def mistaken(cases, number, name, option, value):
    case = next(each for each in cases if each["name"] == name and option in options_of(each))
    mistake = {**case["inputs"][-1], "name": "mistake", "range_values": repr({option: value})}
    return {**case, "id": number, "inputs": [*case["inputs"], mistake]}


def read_cases():
    files = [FOLDER / "cases.json", FOLDER / "collectives.json"]
    cases = [case for file in files for case in json.loads(file.read_text())]
    return [{**case, "id": number} for number, case in enumerate(cases)]


def test_every_operator_has_cases():
    functions = {name for name in G.__all__ if inspect.isfunction(getattr(G, name))}
    assert {case["name"] for case in read_cases()} == functions - {"apply"}


@pytest.mark.skipif(not all(map(find_spec, EXTRAS)), reason="needs the image and testkit extras")
def test_the_cases_pass_and_wrong_conventions_fail(tmp_path, monkeypatch):
    """Both files share one run on ranks, because starting PyTorch is most of the cost."""
    cases = read_cases()
    wrong = [mistaken(cases, number, *each) for number, each in enumerate(MISTAKES, len(cases))]
    (tmp_path / "all.json").write_text(json.dumps(cases + wrong))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    command = ["test", "all.json", "--plugin", str(FOLDER / "plugin.py")]
    command += ["--node", "dut=dist:plait,ranks=3", "--node", "ref=dist:gloo,ranks=3"]
    assert exit_status(*command, "--json", "report.json") == 1
    report = json.loads((tmp_path / "report.json").read_text())["cases"]
    expected = dict(enumerate(["pass"] * len(cases) + ["fail"] * len(wrong)))
    assert {case["id"]: case["status"] for case in report} == expected

"""Designs whose inputs share dims and a dtype."""

import json
from pathlib import Path

import pytest

from plait import ArgumentError
from plait.testkit.design import expand

MM = (Path(__file__).parents[2] / "examples/testkit/mm.yaml").read_text()


def cases_of(folder, text, **options):
    (folder / "design.yaml").write_text(text)
    expand(folder / "design.yaml", folder / "made.json", **options)
    return json.loads((folder / "made.json").read_text())


def extents(case):
    (m, k), (also_k, n) = (each["shape"] for each in case["inputs"])
    assert k == also_k
    return m, k, n


def test_a_matrix_product_passes_in_every_case(kit, tmp_path):
    cases = cases_of(tmp_path, MM)
    boundaries = {extents(case) for case in cases if case["is_boundary"]}
    assert {(1, 1, 1), (4099, 3, 3), (3, 4099, 3), (3, 3, 4099)} <= boundaries
    assert {each.index(0) for each in boundaries if 0 in each} == {0, 1, 2}
    dtypes = [{each["dtype"] for each in case["inputs"]} for case in cases[:20]]
    assert all(dtypes.count({name}) == 5 for name in ("fp32", "fp16", "bf16", "fp64"))
    assert len({case["inputs"][0]["memory_layout"] for case in cases}) == 4
    assert set(kit(cases).statuses) == {"pass"}


def test_dims_keep_their_limits_and_fit_the_room(tmp_path):
    text = MM + "dims:\n  k: {values: [8, 64]}\n  m: {values: [[2, 100000]]}\n"
    found = [extents(case) for case in cases_of(tmp_path, text, max_case_bytes=1 << 16)]
    assert {k for _, k, _ in found} == {8, 64}
    assert all(m >= 2 and 2 * k * (m + n) <= 1 << 16 for m, k, n in found)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MM.replace("k n", "k+1 n"), "line 11.*has 'k\\+1'"),
        (MM + "dims:\n  q: {values: [1]}\n", "line 13.*no input's shape has this name"),
        (MM.replace("offset", "shifted"), "layouts.*values must be among"),
        (
            MM.replace("type: tensor, shapes: k n", "type: attr, shapes: k n"),
            "named dims are for tensors",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, words):
    with pytest.raises(ArgumentError, match=words):
        cases_of(tmp_path, text)

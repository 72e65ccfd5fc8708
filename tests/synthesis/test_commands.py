"""`plait synth` and `plait check --topology`, with the saved XML run and counted independently."""

import json
import sys
from fractions import Fraction

import numpy as np
import pytest
from random_topologies import random_topology
from xml_on_arrays import Run

from plait.cli import main
from plait.synthesis import load_topology

pytest.importorskip("scipy")


@pytest.fixture
def plait(tmp_path, monkeypatch, capsys):
    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["plait", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        output = "".join(capsys.readouterr())
        assert stop.value.code == status, output
        return output

    monkeypatch.chdir(tmp_path)
    return run


def file_of(topology, folder):
    links = [
        {"between": [source, target], "bandwidth": float(bandwidth)}
        for source, target, bandwidth in topology.links
        if topology.nodes.index(source) < topology.nodes.index(target)
    ]
    head = {"format": "plait-topology", "version": 1, "ranks": topology.ranks}
    (folder / "t.json").write_text(
        json.dumps({**head, "switches": topology.switches, "links": links})
    )
    return "t.json"


@pytest.mark.parametrize("collective", ["all_gather", "reduce_scatter", "all_reduce"])
@pytest.mark.parametrize("source", ["dgx1", "torus:3x3", 3, 7, 11])
def test_the_file_is_right_and_has_the_loads_that_are_claimed(plait, tmp_path, source, collective):
    topology = load_topology(source) if isinstance(source, str) else random_topology(source)
    name, ranks = file_of(topology, tmp_path), topology.ranks
    found = json.loads(plait("synth", name, "--collective", collective, "-o", "x.xml", "--json"))
    checked = json.loads(plait("check", "x.xml", "--topology", name, "--json"))
    for field in ("verdict", "bandwidth", "bound", "steps"):
        assert checked[field] == found[field]
    inputs = np.random.default_rng(0).integers(99, size=(ranks, 2 * ranks * found["chunks"]))
    expected = {
        "all_gather": [inputs.ravel()] * ranks,
        "reduce_scatter": np.split(inputs.sum(axis=0), ranks),
        "all_reduce": [inputs.sum(axis=0)] * ranks,
    }[collective]
    for in_place in (False, True):
        run = Run("x.xml", inputs, in_place)
        np.testing.assert_array_equal(run.outputs, expected)
        assert run.depth == found["steps"]
    if not topology.switches:
        assert run.traffic.sum() == sum(run.traffic[it[:2]] for it in topology.links)
        time = max(int(run.traffic[it[:2]]) / it.bandwidth for it in topology.links)
        assert run.chunks / time == Fraction(found["bandwidth"])


def test_the_words(plait):
    output = plait("synth", "boxes:2x2", "--without", "0-net", "--collective", "broadcast")
    assert "their bandwidth is 25 (1 -> net) = 25" in output
    assert "the limit of 2 chunks loses 6.67%" in plait("synth", "dgx1", "--max-chunks", "2")
    assert "no link joins 0 and 5" in plait("synth", "dgx1", "--without", "0-5", status=2)
    assert "one of dgx1" in plait("synth", "dgx2", status=2)
    pairwise = "check --collective all_to_all --algorithm pairwise --ranks 4 --topology".split()  # noqa: SIM905
    assert "100% of the bound" in plait(*pairwise, "switch:4")
    assert "does not fit: rank 0 sends to rank 2" in plait(*pairwise, "ring:4", status=1)

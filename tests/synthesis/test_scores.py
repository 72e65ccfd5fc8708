"""Topologies, and the scores of schedules that were worked out by hand."""

import json
from fractions import Fraction

import pytest

import plait
from plait.synthesis import Topology, load_topology, score, traffic

pytest.importorskip("scipy")

FILE = {
    "format": "plait-topology",
    "version": 1,
    "ranks": 3,
    "switches": ["net"],
    "links": [
        {"between": [0, 1], "bandwidth": 0.1, "latency": 5},
        {"between": ["1", 0], "bandwidth": 0.2},
        {"between": [1, "NET"], "bandwidth": 25},
        {"between": [2, "net"], "bandwidth": 25},
        {"between": [0, 2], "bandwidth": 0},
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file(tmp_path, encoding):
    (path := tmp_path / "t.json").write_text(json.dumps(FILE, indent=1), encoding, newline="\r\n")
    links = {(it.source, it.target): it.bandwidth for it in load_topology(path).links}
    one_way = {(0, 1): Fraction(3, 10), (1, "net"): 25, (2, "net"): 25}
    assert links == one_way | {ends[::-1]: value for ends, value in one_way.items()}


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"version": 2}, "format version 2"),
        ({"format": "other"}, "plait-topology"),
        ({"ranks": 4}, "from rank 0 to rank 3"),
        ({"ranks": 10**9}, "from 1 to 1024"),
        ({"switches": []}, r"links\[2\]: an end is 'NET'"),
        ({"switches": ["net", "net"]}, "distinct names"),
        ({"links": [{"between": [0, 0], "bandwidth": 1}]}, "both ends are 0"),
        ({"links": [{"between": [0, 1], "bandwidth": -1}]}, "the bandwidth is -1"),
        ({"links": [{"between": [0, 1], "bandwidth": 1e300}]}, "the bandwidth is 1E"),
        ({"links": [{"between": [0, 1], "bandwidth": float("nan")}]}, "the bandwidth is NaN"),
        ({"links": [{"between": [0, 1], "speed": 1}]}, r"`bandwidth` - at `\$.links\[0\]`"),
    ],
)
def test_a_bad_file(tmp_path, change, text):
    (path := tmp_path / "t.json").write_text(json.dumps(FILE | change))
    with pytest.raises(plait.ArgumentError, match=f"t.json: .*{text}"):
        load_topology(path)


def test_names():
    sizes = {
        "DGX-1": 16,
        "torus:3x4": 24,
        "mesh:3x4": 17,
        "ring:2": 1,
        "full:5": 10,
        "boxes:2+3": 10,
    }
    assert {name: len(load_topology(name).links) // 2 for name in sizes} == sizes
    for name, text in (("torus:4x", "one of dgx1"), ("hypercube:40", "limit of 1024")):
        with pytest.raises(plait.ArgumentError, match=text):
            load_topology(name)


def test_a_ring_uses_one_direction():
    plan = plait.build_plan("all_reduce", "ring", 4)
    matrix, steps = traffic(plan)
    assert (matrix / plan.collective.chunks).tolist() == [
        [1.5 * (to == (rank + 1) % 4) for to in range(4)] for rank in range(4)
    ]
    found = score(plan, "ring:4")
    assert (steps, found.bandwidth, found.bound) == (6, Fraction(2, 3), Fraction(4, 3))


def test_traffic_is_divided_among_routes():
    # Rank 0 sends a block to each. 1 has a link of its own, and 2 and 1 share 5 out of rank 0.
    links = [(0, 1, 2), (0, "a", 5), ("a", 1, 9), ("a", "b", 9), ("b", 2, 9)]
    found = score(plait.build_plan("scatter", "star", 3, root=0), Topology(3, links, ["a", "b"]))
    assert found.bandwidth == found.bound == Fraction(21, 2)
    loads = {(it.source, it.target): it.load for it in found.links if it.load}
    sevenths = {(0, 1): 4, (0, "a"): 10, ("a", 1): 3, ("a", "b"): 7, ("b", 2): 7}
    assert loads == {ends: Fraction(load, 7) for ends, load in sevenths.items()}


def test_a_schedule_that_does_not_fit():
    plan = plait.build_plan("all_to_all", "pairwise", 4)
    assert score(plan, "switch:4").share == 1
    with pytest.raises(plait.PlanError, match="rank 0 sends to rank 2, but in ring:4 no link"):
        score(plan, "ring:4")
    with pytest.raises(plait.PlanError, match="has 4 ranks, and dgx1 has 8"):
        score(plan, "dgx1")

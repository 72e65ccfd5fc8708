"""Synthesised schedules, against known optima, brute force and NumPy."""

import random
from fractions import Fraction

import numpy as np
import pytest
from random_topologies import bound_by_brute_force, random_topology

import plait
from plait.synthesis import Topology, load_topology, synthesize, synthesizer

pytest.importorskip("scipy")


@pytest.fixture
def brief_search(monkeypatch):
    """Only the number of steps depends on how long it is."""
    monkeypatch.setattr(synthesizer, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(synthesizer, "FLATTENING_WORK", 3000)


@pytest.mark.parametrize(
    ("name", "failed", "bandwidth", "steps", "is_all_reduce_tight"),
    [
        ("dgx1", [], "48/7", 3, True),
        ("ring:8", [], "16/7", 4, True),
        ("boxes:2x8", [], "1040/3", 3, True),
        ("boxes:4x8", [], "800/3", 2, False),
        ("boxes:8+4+2", [], "175/3", 3, False),
        ("mi250", [], "2400/7", 9, False),
        ("mi250:2", [], "5312/15", 14, None),
        ("torus:4x4", [], "64/15", 4, True),
        ("torus:4x4", [(0, 1)], "16/5", 4, False),
        ("torus:8x8", [], "256/63", 8, True),
        ("hypercube:6", [], "128/21", 6, True),
    ],
)
def test_known_optima(name, failed, bandwidth, steps, is_all_reduce_tight):
    topology = load_topology(name).without(*failed)
    score = synthesize(topology, "all_gather").score
    assert score.bandwidth == score.bound == Fraction(bandwidth)
    assert score.steps <= steps
    if is_all_reduce_tight is not None:
        score = synthesize(topology, "all_reduce").score
        assert score.bandwidth >= Fraction(bandwidth) / 2
        assert (score.share == 1) == is_all_reduce_tight


@pytest.mark.usefixtures("brief_search")
@pytest.mark.parametrize("collective", ["all_gather", "reduce_scatter", "broadcast", "reduce"])
def test_random_topologies_reach_the_bound(collective):
    for seed in range(25):
        topology = random_topology(f"{collective}{seed}", most_ranks=7)
        root = seed % topology.ranks if collective in ("broadcast", "reduce") else None
        score = synthesize(topology, collective, root=root).score
        roots = range(topology.ranks) if root is None else [root]
        assert score.bandwidth == score.bound == bound_by_brute_force(topology, roots), seed
        inside = set(score.cut.nodes)
        crossing = {it for it in topology.links if it.source in inside and it.target not in inside}
        assert set(score.cut.links) == crossing


@pytest.mark.usefixtures("brief_search")
def test_topologies_in_which_every_link_is_needed():
    """Sums of random rings give all ranks the same inflow, which leaves the search no slack."""
    for seed in range(40):
        rng = random.Random(seed)
        ranks, switches = rng.randint(5, 16), ["a", "b"][: seed % 3]
        links = []
        for _ in range(rng.randint(2, 3)):
            ring, speed = (
                rng.sample([*range(ranks), *switches], ranks + len(switches)),
                rng.randint(1, 4),
            )
            links += [(ring[at - 1], node, speed) for at, node in enumerate(ring)]
        assert synthesize(Topology(ranks, links, switches), "all_gather").score.share == 1, seed


@pytest.mark.usefixtures("brief_search")
def test_bandwidths_with_many_digits():
    rng = random.Random(0)
    topology = Topology(6, [(a, b, rng.uniform(1, 9)) for a in range(6) for b in range(a)])
    found = synthesize(topology, "all_gather")
    assert found.score.bound == bound_by_brute_force(topology, range(6))
    assert found.chunks <= 256
    assert 0 < found.loss == 1 - found.score.share < 0.001


@pytest.mark.usefixtures("brief_search")
def test_fewer_chunks_lose_bandwidth():
    # A rank of a DGX-1 takes 7 blocks through links of 2, 2, 1 and 1, in whole chunks.
    found = [synthesize("dgx1", "all_gather", max_chunks=most) for most in (1, 2, 5, 6, 100)]
    assert [each.chunks for each in found] == [1, 2, 5, 6, 6]
    assert [str(each.score.bandwidth) for each in found] == ["16/3", "32/5", "20/3", "48/7", "48/7"]
    assert [each.loss for each in found] == [1 - each.score.share for each in found]


@pytest.mark.usefixtures("brief_search", "forked_ranks")
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_the_plans_run_and_equal_numpy(transport, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    links = [(0, 1, 3), (1, 2, 1), (2, 3, 2), (0, "net", 1), (2, "net", 2), (3, "net", 1)]
    topology, plans = Topology(4, links, ["net"]), {}
    for name in synthesizer.COLLECTIVES:
        plans[name] = synthesize(
            topology, name, root=2 if name in ("broadcast", "reduce") else None
        ).plan

    def body(comm):
        for length in (4, 1004, 400_000):
            data = np.random.default_rng(length).integers(1000, size=(4, length))
            own, total = data[comm.rank], data.sum(axis=0)
            check = np.testing.assert_array_equal
            check(comm.all_gather(own, algorithm=plans["all_gather"]), data.ravel())
            check(comm.all_reduce(own.copy(), algorithm=plans["all_reduce"]), total)
            part = comm.reduce_scatter(own, algorithm=plans["reduce_scatter"])
            check(part, np.split(total, 4)[comm.rank])
            check(comm.broadcast(own.copy(), 2, algorithm=plans["broadcast"]), data[2])
            check(
                comm.reduce(own.copy(), 2, algorithm=plans["reduce"]),
                total if comm.rank == 2 else None,
            )

    plait.spawn(body, 4)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"collective": "all_to_all"}, "allowed: all_gather, reduce_scatter"),
        ({"collective": "all_gather", "root": 1}, "allowed for all_gather: none"),
        ({"collective": "reduce", "root": 8}, "root is 8"),
        ({"collective": "reduce", "max_chunks": 0}, "max_chunks is 0"),
    ],
)
def test_bad_arguments(arguments, text):
    with pytest.raises(plait.ArgumentError, match=text):
        synthesize("dgx1", **arguments)

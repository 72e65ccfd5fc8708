"""The cost model, and the choices that follow from it."""

import subprocess
import sys
from functools import cache
from itertools import product

import pytest

from plait import build_plan, check_plan
from plait._runtime.planning.proved import ProvedPlan
from plait.algorithms import ALGORITHMS, cost, selection
from plait.algorithms.catalog import IN_RANK_ORDER, PAIRWISE
from plait.algorithms.floors import floor_of
from plait.algorithms.selection import Selector
from plait.algorithms.topology import Topology
from plait.plan import Builder
from plait.plan.collective import REDUCING
from plait.plan.lowering import with_barrier

HALF_BYTES = 2 << 20
SIZES = [0, 8, 3000, 64 << 10, 1 << 20, 1 << 30]


def on_hosts(hosts, **fields):
    return Topology(tuple(hosts), tuple(hosts), **fields)


def choice(topology, collective, size):
    return Selector(topology, HALF_BYTES).choose(collective, size).algorithm


@pytest.mark.parametrize(
    ("topology", "collective", "size", "expected"),
    [
        (Topology.one_host(2), "all_reduce", 8, ["one_shot"]),
        (Topology.one_host(2), "all_reduce", 4 << 10, ["one_shot"]),
        (Topology.one_host(2), "all_reduce", 6 << 10, ["two_shot"]),
        (Topology.one_host(2), "all_reduce", 64 << 20, ["two_shot"]),
        (on_hosts(range(16)), "all_reduce", 8, ["doubling"]),
        (on_hosts(range(16)), "all_reduce", 1 << 20, ["rhd"]),
        (on_hosts(range(13)), "all_reduce", 1 << 20, ["nhr"]),
        (Topology.one_host(2), "scan", 8, ["mesh"]),
        (Topology.one_host(16), "scan", 1 << 20, ["doubling"]),
        (on_hosts(range(16)), "exscan", 8, ["doubling"]),
        (on_hosts(range(16)), "barrier", 0, ["dissemination"]),
        (on_hosts(range(16)), "broadcast", 8, ["tree"]),
        (on_hosts([0, 1] * 4), "all_reduce", 16 << 20, ["hierarchical", "pipeline"]),
        (on_hosts([0] * 4 + [1] * 7), "all_reduce", 16 << 20, ["ahc", "pipeline"]),
        (Topology((0,) * 16, (0, 1) * 8), "all_reduce", 16 << 20, ["hierarchical", "pipeline"]),
    ],
)
def test_choices(topology, collective, size, expected):
    assert choice(topology, collective, size) in expected


@pytest.mark.parametrize("ranks", [1, 2, 3, 8, 17, 64, 256])
def test_there_is_always_a_candidate_and_many_ranks_have_few(ranks):
    for hosts in ([0] * ranks, range(ranks), [rank // 5 for rank in range(ranks)]):
        selector = Selector(on_hosts(hosts), HALF_BYTES)
        for collective in ALGORITHMS:
            for size in SIZES:
                names = selector.candidates(collective, size, False)
                assert 1 <= len(names) <= (5 if ranks > 16 else 9), (hosts, collective, size)
                if collective in REDUCING:
                    strict = selector.candidates(collective, size, True)
                    assert strict
                    assert set(strict) <= set(IN_RANK_ORDER)


@pytest.mark.parametrize("collective", ["scan", "exscan"])
def test_many_ranks_scan_by_mesh_only_under_strict_determinism(collective):
    selector = Selector(Topology.one_host(1024), HALF_BYTES)
    for size in SIZES:
        assert selector.candidates(collective, size, False) == ["doubling"]
        assert selector.candidates(collective, size, True) == ["mesh"]


@pytest.mark.parametrize("collective", PAIRWISE)
def test_sizes_that_only_a_pair_knows_play_no_part(collective):
    selector = Selector(on_hosts([0, 1, 0, 1, 1, 2, 2]), HALF_BYTES)
    (chosen,) = {selector.choose(collective, size).algorithm for size in SIZES}
    assert chosen in PAIRWISE[collective]
    for name in PAIRWISE[collective]:
        assert ProvedPlan(selector.plan(collective, name)).traits.is_pairwise


def test_a_plan_is_priced_once_for_all_sizes(monkeypatch):
    priced, cost_of = [], cost.cost_of
    monkeypatch.setattr(
        selection, "cost_of", lambda plan, *rest: priced.append(plan.name) or cost_of(plan, *rest)
    )
    selector = Selector(on_hosts([0, 0, 1, 1]), HALF_BYTES)
    for size in range(0, 1 << 20, 4999):
        selector.choose("all_reduce", size)
    assert len(priced) == len(set(priced)) > 3


@pytest.mark.parametrize(
    "topology",
    [
        Topology.one_host(3),
        Topology.one_host(20)._replace(crowding=10.0),
        Topology((0,) * 9, (0, 1, 1) * 3),
        on_hosts(range(8)),
        on_hosts([rank // 7 for rank in range(19)], crowding=1.5),
    ],
)
def test_no_candidate_costs_less_than_its_floor_so_the_cheapest_is_chosen(topology):
    selector = Selector(topology, HALF_BYTES)
    price = cache(selector.price)
    for collective, size, strict in product(ALGORITHMS, SIZES, (False, True)):
        names = selector.candidates(collective, size, strict and collective in REDUCING)
        times = {name: price(collective, name).picoseconds(size) for name in names}
        for name in names:
            assert floor_of(collective, name, topology, size) <= times[name], (collective, name)
        chosen = selector.choose(collective, size, strict and collective in REDUCING, price)
        assert chosen.algorithm == min(names, key=times.get)


def test_a_candidate_that_cannot_win_is_not_built():
    selector, priced = Selector(on_hosts([rank // 4 for rank in range(32)]), HALF_BYTES), []
    chosen = selector.choose(
        "broadcast", 1 << 20, price=lambda *which: priced.append(which[1]) or selector.price(*which)
    )
    assert priced == [chosen.algorithm] == ["hierarchical"]
    assert "star over" in chosen.reason


def test_a_small_first_call_loads_only_what_it_needs():
    script = "import plait, sys; plait.init().all_reduce(1.0); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "plait._runtime.communicator" in loaded
    assert not {"plait._runtime.planning.tuning_table", "logging"} & set(loaded)


@pytest.mark.parametrize(
    ("topology", "link"),
    [(Topology.one_host(2), 0), (Topology((0, 0), (0, 1)), 1), (on_hosts([0, 1]), 2)],
)
def test_the_critical_path_of_one_message(topology, link):
    plan = Builder("broadcast", 2, root=0, hosts=topology.hosts)
    root, other = plan.ranks
    other.copy(other.receive(root.send(root.input, to=other)), other.output)
    path = cost.critical_path(plan.build(), topology, 1000)
    local, remote = cost.LINKS[0], cost.LINKS[link]
    assert path.tasks == [0, 1, 2, 3]
    assert path.waiting == remote.latency
    moving = 1000 * (3 * local.per_byte + remote.per_byte)
    assert path.work == 2 * cost.PER_UNIT + 2 * remote.handling + moving
    assert path.ends[3] == path.work + path.waiting


def test_the_barrier_rounds_and_crowding_are_paid_for():
    topology = on_hosts(range(4))
    plan = build_plan("broadcast", "tree", 4, hosts=topology.hosts)
    priced = cost.cost_of(plan, topology, HALF_BYTES)
    assert priced == cost.cost_of(with_barrier(plan), topology, HALF_BYTES)
    assert priced.empty_round > cost.Model(plan, topology).round_time(0)
    time = priced.picoseconds(8 << 20)
    assert cost.cost_of(plan, topology, 32 << 10).picoseconds(8 << 20) > time
    assert cost.cost_of(plan, topology._replace(crowding=4), HALF_BYTES).picoseconds(8 << 20) > time


def test_the_model_knows_which_plans_need_a_barrier():
    for collective, names in ALGORITHMS.items():
        for name in names:
            plan = build_plan(collective, name, 5)
            model = cost.Model(plan, Topology.one_host(5))
            assert model.synchronises() == check_plan(plan).synchronises, plan

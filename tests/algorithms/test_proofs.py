"""Every algorithm is proved for 1 to 33 ranks, and has the shape that its description gives."""

from collections import Counter

import numpy as np
import pytest

from plait import ArgumentError, build_plan, check_plan
from plait.algorithms import ALGORITHMS
from plait.plan import TaskKind
from plait.plan.collective import ROOTED
from plait.plan.lowering import task_ranks

BUILT_IN = [(collective, name) for collective, names in ALGORITHMS.items() for name in names]
GROUPINGS = [
    lambda rank, ranks: int((2 * rank) ** 0.5),  # hosts of growing size
    lambda rank, ranks: rank % 3,
    lambda rank, ranks: 0,
    lambda rank, ranks: rank,
    lambda rank, ranks: 2 * rank // ranks,
]
TWO_LEVELS = ["hierarchical", "pipeline", "ahc"]


@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_proved_for_1_to_33_ranks(collective, algorithm):
    for ranks in range(1, 34):
        # Small counts meet every grouping, and the larger ones take turns.
        for grouping in GROUPINGS if ranks <= 6 else [GROUPINGS[ranks % len(GROUPINGS)]]:
            hosts = None if algorithm == "direct" else [grouping(r, ranks) for r in range(ranks)]
            root = 2 * ranks // 3 if collective in ROOTED else None
            plan = build_plan(collective, algorithm, ranks, root=root, hosts=hosts)
            report = check_plan(plan)
            assert report.ok, f"root {root}, hosts {hosts}:\n{report}"
            assert report.same_bits
            layout = "separate" if (collective, algorithm) == ("all_to_all", "direct") else "either"
            assert (plan.collective.layout, plan.collective.lengths) == (layout, "uneven")
            # A round of a vector then moves a good part of a staging half.
            assert plan.scratch_sizes.max() <= 4 * max(ranks, plan.collective.chunks) or (
                (collective, algorithm) == ("all_to_all", "hierarchical")
            )


def signals_by_rank(plan):
    return Counter(task_ranks(plan)[plan.tasks.kind == TaskKind.SIGNAL].tolist())


def units_between(plan, places):
    """How many units each rank reads or writes in another place."""
    actors = task_ranks(plan).repeat(plan.tasks.sources + plan.tasks.destinations)
    places = np.array(places)
    crossing = places[actors] != places[plan.slices.rank]
    return np.bincount(actors, plan.slices.length * crossing).astype(int).tolist()


@pytest.mark.parametrize(
    ("algorithm", "ranks"), [("nhr", 5), ("nhr", 13), ("nb", 5), ("nb", 13), ("rhd", 16)]
)
@pytest.mark.parametrize("collective", ["reduce_scatter", "all_gather"])
def test_log_steps_move_no_more_than_a_ring(collective, algorithm, ranks):
    plan = build_plan(collective, algorithm, ranks, hosts=range(ranks))
    assert set(signals_by_rank(plan).values()) == {(ranks - 1).bit_length()}
    assert units_between(plan, range(ranks)) == [ranks - 1] * ranks


@pytest.mark.parametrize("ranks", [2, 5, 8, 100])
@pytest.mark.parametrize("collective", ["scan", "exscan"])
def test_a_doubling_scan_takes_log_steps_and_needs_no_barrier(collective, ranks):
    plan, steps = build_plan(collective, "doubling", ranks), (ranks - 1).bit_length()
    assert set(signals_by_rank(plan).values()) == {steps}
    assert max(units_between(plan, range(ranks))) == steps
    assert check_plan(plan).synchronises


def test_a_tree_enters_each_host_once():
    hosts = [0, 1, 2] * 4
    plan = build_plan("broadcast", "tree", 12, root=7, hosts=hosts)
    assert sum(units_between(plan, hosts)) == 2


@pytest.mark.parametrize("algorithm", TWO_LEVELS)
@pytest.mark.parametrize("level", ["hosts", "nodes"])
def test_two_levels_cross_between_groups_least(algorithm, level):
    places = [0, 1] * 4
    plan = build_plan("all_reduce", algorithm, 8, **{level: places})
    assert check_plan(plan)
    # Half of the vector goes each way as partial sums, and again as results.
    assert units_between(plan, places) == [2] * 8
    assert sum(units_between(build_plan("all_reduce", algorithm, 8), places)) > 16


@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_proved_with_nodes_on_one_host_and_on_several(collective, algorithm):
    for hosts in [None] if algorithm == "direct" else [None, [0, 0, 0, 0, 1, 1, 1]]:
        plan = build_plan(collective, algorithm, 7, hosts=hosts, nodes=[0, 1, 0, 1, 1, 0, 0])
        assert check_plan(plan)


def test_ahc_loads_the_ranks_of_a_host_evenly():
    hosts = [0, 0, 1, 1, 1]
    plan = build_plan("all_reduce", "ahc", 5, hosts=hosts)
    assert plan.collective.chunks == 12
    assert units_between(plan, hosts) == [6, 6, 4, 4, 4]


@pytest.mark.parametrize(
    ("collective", "typed", "name"),
    [
        ("all_reduce", "H-D_R", "rhd"),
        ("all_reduce", "Recursive halving-doubling", "rhd"),
        ("all_reduce", "mesh", "two_shot"),
        ("all_reduce", "Mesh OneShot", "one_shot"),
        ("all_gather", "mesh", "mesh"),
        ("all_gather", "Bruck", "nb"),
        ("broadcast", "binomial_tree", "tree"),
        ("reduce_scatter", "two-level", "hierarchical"),
    ],
)
def test_spellings(collective, typed, name):
    assert build_plan(collective, typed, 3).name == name


def test_nodes_must_cover_the_ranks():
    with pytest.raises(ArgumentError, match="nodes has 2 entries; allowed: 3"):
        build_plan("all_reduce", "ahc", 3, nodes=[0, 1])

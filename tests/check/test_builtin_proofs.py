"""Every built-in algorithm is proved, over rank counts, roots and host groupings."""

import pytest

from plait.algorithms import ALGORITHMS, build_plan
from plait.check import check_plan
from plait.plan.collective import ROOTED

BUILT_IN = [(collective, name) for collective, names in ALGORITHMS.items() for name in names]


def groupings(ranks):
    """One host, two halves, round robin over three, and a host each."""
    return {
        tuple(host(rank) for rank in range(ranks))
        for host in (lambda r: 0, lambda r: 2 * r // ranks, lambda r: r % 3, lambda r: r)
    }


@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_built_in_plan_is_proved(collective, algorithm):
    for ranks in (1, 2, 3, 4, 5, 7, 8, 13, 16):
        roots = {0, ranks // 2, ranks - 1} if collective in ROOTED else {None}
        for hosts in [None] if algorithm == "direct" else groupings(ranks):
            for root in roots:
                report = check_plan(
                    build_plan(collective, algorithm, ranks, root=root, hosts=hosts)
                )
                assert report.ok, f"{ranks} ranks, root {root}, hosts {hosts}:\n{report}"
                assert report.same_bits


@pytest.mark.parametrize("algorithm", ["ring", "two_shot"])
def test_many_ranks_with_progress(algorithm):
    plan, calls = build_plan("all_reduce", algorithm, 128), []
    assert check_plan(plan, lambda done, total: calls.append((done, total)))
    assert calls
    assert calls == sorted(calls)
    assert all(0 < done <= total == len(plan) for done, total in calls)

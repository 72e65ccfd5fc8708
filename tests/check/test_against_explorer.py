"""The prover and the brute-force explorer must agree."""

import random
from collections import Counter

import pytest
from explorer import Explorer
from random_plans import (
    counted_gather,
    crowded_scratch,
    mutations,
    nearly_a_scan,
    nearly_correct,
    shuffled_names,
    signal_traffic,
    with_stray_tasks,
    with_tasks,
)

from plait.algorithms import ALGORITHMS, build_plan
from plait.check import check_plan
from plait.plan import to_text

BUILT_IN = [(collective, name) for collective, names in ALGORITHMS.items() for name in names]
AS_EXPLORED = {
    "malformed": "malformed",
    "out-of-bounds": "malformed",
    "unmatched": "stuck",
    "deadlock": "stuck",
    "race": "race",
    "uninitialized": "uninitialized",
    "wrong-result": "wrong",
}


def disagreement(plan, report, verdict):
    found, faults = {AS_EXPLORED[finding.kind] for finding in report.findings}, verdict.faults
    if "malformed" in found | faults:
        return "malformed" not in found & faults
    if verdict.acts_between_waits and report.partial_waits and "race" in found - faults:
        return False  # A partial wait may order something after all; the prover takes it not to.
    if len(order := faults & {"stuck", "race"}) == 2:
        return not found & order  # Either can be an echo of the other.
    if order or found & {"stuck", "race"}:
        return not order or not order <= found or ("stuck" in found) != ("stuck" in faults)
    if faults:
        # What is unwritten in one layout may spoil the result only in the other.
        is_misnamed = "uninitialized" in found - faults and not verdict.depends_on_layout
        return not found or is_misnamed
    if found:
        # The prover also refuses a result that goes through a value that depends on the layout.
        return not verdict.depends_on_layout
    if report.warnings or verdict.has_dead_data:
        if bool(report.warnings) != verdict.has_dead_data and not verdict.depends_on_layout:
            return True
        return (report.same_bits, report.synchronises) != (verdict.same_bits, verdict.synchronises)
    contributions = [verdict.contributions.get(task, 0) for task in range(len(plan))]
    facts = (report.same_bits, report.synchronises, report.contributions.tolist())
    return facts != (verdict.same_bits, verdict.synchronises, contributions)


def compare(plan):
    report, verdict = check_plan(plan), Explorer(plan).judge()
    assert not disagreement(plan, report, verdict), f"{verdict}\n{report}\n{to_text(plan)}"
    return verdict.faults or {"ok"} | ({"harmless"} if report.warnings else set())


@pytest.mark.parametrize(
    ("make", "count", "expected"),
    [
        (nearly_correct, 700, {"ok": 200, "race": 80, "stuck": 40, "wrong": 15, "malformed": 15}),
        (nearly_a_scan, 120, {"ok": 30, "wrong": 30}),
        (signal_traffic, 1000, {"ok": 40, "race": 200, "stuck": 100, "wrong": 40}),
        (shuffled_names, 2000, {"ok": 400, "wrong": 300, "uninitialized": 300, "race": 20}),
        (with_stray_tasks, 250, {"harmless": 60, "race": 30}),
        (crowded_scratch, 1000, {"harmless": 200, "race": 200, "uninitialized": 30}),
        (counted_gather, 40, {"ok": 15, "race": 8}),
    ],
)
def test_random_plans(make, count, expected):
    seen = Counter(fault for seed in range(count) for fault in compare(make(random.Random(seed))))
    assert all(seen[fault] >= least for fault, least in expected.items()), seen


@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_mutations_of_built_in_plans(collective, algorithm):
    """Every mutation at two ranks, and a sample at three."""
    chance = random.Random(0)
    for hosts in ([0, 0], [0, 1], [0, 0, 0], [0, 1, 1]):
        if algorithm == "direct" and any(hosts):
            continue
        plan = build_plan(collective, algorithm, len(hosts), hosts=hosts)
        assert compare(plan) == {"ok"}
        mutants = list(mutations(plan))
        if len(hosts) == 3:
            mutants = chance.sample(mutants, 8)
        verdicts = [compare(with_tasks(plan, tasks)) for tasks in mutants]
        assert any(verdict != {"ok"} for verdict in verdicts)

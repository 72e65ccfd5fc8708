"""The built-in plans are those of the first release, task for task."""

import csv
from collections import defaultdict
from pathlib import Path

import pytest

from plait.algorithms import build_plan

STORED = defaultdict(list)
with (Path(__file__).parents[1] / "fixtures/v1/plan_digests.csv").open() as file:
    for row in csv.DictReader(file):
        STORED[row["collective"], row["algorithm"]].append(row)


@pytest.mark.parametrize(("collective", "algorithm"), STORED)
def test_a_built_in_plan_has_its_stored_digest(collective, algorithm):
    for row in STORED[collective, algorithm]:
        plan = build_plan(
            collective,
            algorithm,
            int(row["ranks"]),
            root=int(row["root"]) if row["root"] else None,
            hosts=[*map(int, row["hosts"])] or None,
            nodes=[*map(int, row["nodes"])] or None,
        )
        assert plan.digest == row["digest"], row

"""Verdicts on the JSON of SCCL's solver."""

import json

import pytest

from plait.schedules.verdict import check_file

ALL = [0, 1, 2]
OWN = [([rank], ALL, rank) for rank in ALL]
SUM = [([rank], ALL, 0) for rank in ALL]
RING = [[[(rank - turn) % 3, rank, (rank + 1) % 3] for rank in ALL] for turn in range(2)]
PAIRS = [(sender, receiver) for receiver in ALL for sender in ALL]


def verdict_on(tmp_path, chunks, steps, parts=1, bandwidth=2):
    conditions = [{"pre": pre, "post": post, "addr": address} for pre, post, address in chunks]
    document = {
        "msccl_type": "algorithm",
        "instance": {"chunks": parts, "pipeline": None},
        "steps": [{"rounds": 1, "sends": sends} for sends in steps],
        "collective": {"nodes": 3, "chunks": conditions},
        "topology": {"links": [[bandwidth] * 3] * 3, "switches": []},
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    [verdict] = check_file(tmp_path / "a.json")
    return verdict


@pytest.mark.parametrize(
    ("name", "chunks", "steps"),
    [
        ("all_gather", OWN, RING),
        ("broadcast", [([1], ALL, 0)], [[[0, 1, 2]], [[0, 2, 0]]]),
        ("gather", [([rank], [2], rank) for rank in ALL], [[[0, 0, 1]], [[0, 1, 2], [1, 1, 2]]]),
        ("scatter", [([0], [rank], rank) for rank in ALL], [[[1, 0, 1], [2, 0, 2]]]),
        ("reduce", [([rank], [1], 0) for rank in ALL], [[[0, 0, 1], [0, 2, 1]]]),
        ("all_reduce", SUM, [[[0, a, b] for a, b in PAIRS if a != b]]),
        ("all_reduce", SUM, [[[0, 1, 0], [0, 2, 0]], [[0, 0, 1], [0, 0, 2]]]),
        ("scan", [([rank], ALL[rank:], 0) for rank in ALL], [[[0, 0, 1]], [[0, 1, 2]]]),
        (
            "all_to_all",
            [([a], [b], 3 * b + a) for a, b in PAIRS],
            [[[3 * b + a, a, b] for a, b in PAIRS if a != b]],
        ),
        (
            "reduce_scatter",
            [([a], [b], b) for a, b in PAIRS],
            [[[b, a, b] for a, b in PAIRS if a != b]],
        ),
        ("custom", [([0], [1], 0), ([1], [2], 1)], [[[0, 0, 1], [1, 1, 2]]]),
    ],
)
@pytest.mark.parametrize("parts", [1, 2])
def test_the_conditions_tell_the_collective(tmp_path, name, chunks, steps, parts):
    steps = [
        [[at * parts + part, *ends] for at, *ends in sends for part in range(parts)]
        for sends in steps
    ]
    verdict = verdict_on(tmp_path, chunks, steps, parts, bandwidth=4)
    assert (verdict.findings, verdict.plan.collective.name) == ([], name)
    del steps[-1][-1]
    assert verdict_on(tmp_path, chunks, steps, parts).outcome == "fail"


def test_a_step_sends_what_was_there_before_it(tmp_path):
    finding = verdict_on(tmp_path, OWN, [RING[0] + RING[1]]).findings[0]
    assert finding.kind == "uninitialized"
    assert "step 1, send of" in finding.message


def test_sums_that_partly_overlap_count_a_chunk_twice(tmp_path):
    steps = [[[0, 0, 1], [0, 0, 2]], [[0, 1, 2]], [[0, 2, 0], [0, 2, 1]]]
    assert "rank 0 is doubled" in verdict_on(tmp_path, SUM, steps).findings[0].message


def test_a_step_beyond_the_topology_is_a_warning(tmp_path):
    verdict = verdict_on(tmp_path, OWN, RING, bandwidth=0)
    assert verdict.ok
    assert "from rank 0 to rank 1, which takes 0" in verdict.schedule.warnings[0]


@pytest.mark.parametrize(
    ("send", "expected"), [([0, 0, 3], "of step 1 names rank 3"), ([0, 1], "steps[0].sends[0]")]
)
def test_a_bad_send_is_refused_with_its_place(tmp_path, send, expected):
    [finding] = verdict_on(tmp_path, OWN, [[send]]).findings
    assert finding.kind == "malformed"
    assert expected in finding.message

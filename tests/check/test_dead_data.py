"""Races and unwritten reads that reach no result, and the ways in which one can reach it."""

import pytest
from own_plans import counted_all_reduce

from plait.check import check_plan
from plait.plan import Builder, from_text

ALONE = "collective all_reduce; ranks 1; lengths uniform; chunks 2; rank 0 scratch 4"
RESULT = "copy input[0:2] -> output[0:2]"


def report(*streams, layout="separate"):
    body = "".join(f"; rank 0 stream {number}; {tasks}" for number, tasks in enumerate(streams))
    return check_plan(from_text(f"plait-plan 1; layout {layout}; {ALONE}{body}".replace(";", "\n")))


@pytest.mark.parametrize(
    ("streams", "words"),
    [
        ([f"{RESULT}; copy scratch[0] -> scratch[1]"], "before anything has written it"),
        ([f"copy scratch[0] -> output[0]; {RESULT}"], "before anything has written it"),
        (
            [f"{RESULT}; copy input[0] -> scratch[0]", "copy input[1] -> scratch[0]"],
            "writes it too",
        ),
        (
            [
                "copy input[0] -> scratch[0]; copy scratch[0:2] -> output[0:2]; "
                "copy input[1] -> output[1]",
                "copy input[0] -> scratch[1]",
            ],
            "scratch[1]",
        ),
    ],
)
def test_what_reaches_no_output_is_a_warning(streams, words):
    found = report(*streams)
    assert found.ok
    assert words in found.warnings[0]
    assert "reaches no output" in found.warnings[0]


@pytest.mark.parametrize(
    "streams",
    [
        # A later read, which is dead, follows the read that matters.
        [
            "copy input[0:2] -> scratch[0:2]; signal 0; copy scratch[0:2] -> output[0:2]; "
            "copy scratch[0:2] -> scratch[2:4]",
            "wait 0; copy input[0] -> scratch[1]",
        ],
        # A later write, which is dead, follows it.
        [
            "copy input[0:2] -> scratch[0:2]; signal 0; copy scratch[0:2] -> output[0:2]; "
            "copy input[0:2] -> scratch[0:2]",
            "wait 0; copy input[0] -> scratch[1]",
        ],
        # The write that loses in the prover's run could win.
        [
            "copy input[1] -> scratch[0]; signal 0",
            "copy input[0:2] -> scratch[0:2]; copy input[0:2] -> scratch[0:2]; wait 0; "
            "copy scratch[0:2] -> output[0:2]",
        ],
        # The caller sees its input again.
        [f"{RESULT}; signal 0; copy output[0] -> input[0]", "wait 0; copy output[1] -> input[0]"],
    ],
)
def test_a_race_that_can_reach_a_result_is_a_finding(streams):
    assert [finding.kind for finding in report(*streams).findings] == ["race"]


def test_dead_data_does_not_hide_a_fault():
    found = report("copy input[0] -> output[0], output[1]; copy scratch[0] -> scratch[1]")
    assert [finding.kind for finding in found.findings] == ["wrong-result"]
    assert len(found.warnings) == 1


@pytest.mark.parametrize("layout", ["aliased", "either"])
def test_a_copy_onto_itself_is_no_write(layout):
    found = report(RESULT, "copy input[0:2] -> scratch[0:2]", layout=layout)
    assert (found.ok, found.warnings) == (True, ())
    assert "never written" in str(report("copy output[0:2] -> output[0:2]"))


def test_a_copy_onto_itself_beside_a_write_is_warned_of():
    found = report(RESULT, "copy output[0] -> output[0]")
    assert found.ok
    assert "may put old data back" in found.warnings[0]


def test_a_harmless_race_does_not_hide_a_read_after_the_call():
    plan = Builder("broadcast", 2, root=0)
    root, other = plan.ranks
    other.copy(other.receive(root.send(root.input, to=other)), other.output)
    other.signal(root)
    other.copy(root.input, other.scratch(root.input))
    root.copy(root.input, kept := root.scratch(root.input))
    root.wait(other)
    root.copy(kept, root.input)
    [finding] = check_plan(plan.build()).findings
    assert "rank 0 may have returned" in finding.message


def test_a_counter_is_proved_each_time_that_it_is_awaited_in_full():
    found = check_plan(counted_all_reduce(5))
    assert (found.ok, found.synchronises, len(found.partial_waits)) == (True, True, 8)


def test_a_partial_wait_orders_nothing():
    plan = Builder("gather", 3, root=0)
    root, counter = plan.root, plan.channel()
    root.copy(root.input, root.output[0])
    for rank in root.peers:
        rank.copy(rank.input, slot := root.scratch(rank.input))
        rank.signal(counter)
        root.wait(counter)
        root.copy(slot, root.output[rank.rank])
    found = check_plan(plan.build())
    assert [finding.kind for finding in found.findings] == ["race"]
    assert "several streams signal channel 0" in found.warnings[0]

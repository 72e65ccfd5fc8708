"""Each kind of fault, on a plan small enough to read: one finding, in words that point at it."""

import pytest

from plait.algorithms import build_plan
from plait.check import check_plan
from plait.plan import Builder, from_text, to_text


def findings(settings, body):
    """Statements are separated by semicolons."""
    text = f"plait-plan 1; {settings}; {body}".replace("\n", " ").replace(";", "\n")
    return check_plan(from_text(text)).findings


def only(kind, settings, body):
    [finding] = findings(settings, body)
    assert finding.kind == kind
    return finding


BROADCAST = "collective broadcast; ranks 2; root 0; lengths uniform; chunks 8; rank 1 scratch 8"
FAR = "collective broadcast; ranks 2; root 0; lengths uniform; hosts 0 1; rank 1 scratch 1"
ALONE = "collective all_reduce; ranks 1; lengths uniform; chunks 4; rank 0 scratch 4"
BARRIER = "collective barrier; ranks 2"
SEND = "rank 0 stream 0; copy input[0:8] -> rank 1 scratch[0:8]; signal 0; rank 1 stream 1"


def test_out_of_bounds_has_no_echo():
    finding = only("out-of-bounds", BROADCAST, f"{SEND}; wait 0; copy scratch[0:8] -> output[1:9]")
    assert finding.message == (
        "rank 1 (task 3) writes rank 1 output[1:9], but that buffer has 8 units"
    )
    assert finding.locations == ("rank 1, stream 1, task 3 (line 13)",)
    assert finding.tasks == (3,)


def test_unequal_lengths():
    finding = only("malformed", ALONE, "rank 0 stream 0; copy input[0:3] -> output[0:4]")
    assert "(4 units) in one task with rank 0 input[0:3] (3 units)" in finding.message


def test_reduce_of_one_source():
    finding = only("malformed", ALONE, "rank 0 stream 0; reduce input[0:4] -> output[0:4]")
    assert "has 1 source and 1 destination; it needs 2 or more sources" in finding.message


@pytest.mark.parametrize(("lengths", "ok"), [("uneven", False), ("even", True), ("uniform", True)])
def test_chunks_of_other_blocks_may_differ_in_length(lengths, ok):
    plan = Builder("all_gather", 2, lengths=lengths, layout="separate")
    slots = {rank: rank.scratch(rank.input) for rank in plan.ranks}
    for rank in plan.ranks:
        other = rank.peer(1)
        rank.send(rank.input, to=other, keep=rank.output[rank.rank], via=slots[other])
        rank.wait(other)
        rank.copy(slots[rank], rank.output[other.rank])
    report = check_plan(plan.build())
    assert report.ok == ok
    assert all("are different chunks" in finding.message for finding in report.findings)


@pytest.mark.parametrize("writer_first", [True, False])
def test_race_names_both_tasks_and_the_range_without_echo(writer_first):
    writer, reader = (0, 1) if writer_first else (1, 0)
    finding = only(
        "race",
        BROADCAST,
        f"""rank 0 stream {writer}; copy input[0:5] -> rank 1 scratch[0:5]; signal 0;
            copy input[5:8] -> rank 1 scratch[5:8]; signal 1;
            rank 1 stream {reader}; wait 0; copy scratch[0:8] -> output[0:8]; wait 1""",
    )
    assert set(finding.tasks) == {2, 5}
    assert all(
        part in finding.message for part in ("rank 0", "rank 1 scratch[5:8]", "nothing orders")
    )


def test_read_that_comes_first_is_a_race_and_not_uninitialized():
    body = "rank 0 stream 0; copy scratch[0:4] -> output[0:4]; rank 0 stream 1; "
    only("race", f"layout separate; {ALONE}", body + "copy input[0:4] -> scratch[0:4]")


def test_access_outside_the_owners_call():
    early = (
        "rank 0 stream 0; copy input[0:8] -> rank 1 output[0:8]; signal 0; rank 1 stream 1; wait 0"
    )
    assert "rank 1 may not have entered" in only("race", BROADCAST, early).message
    late = (
        "rank 0 stream 0; signal 0; rank 1 stream 1; wait 0; copy rank 0 input[0:8] -> output[0:8]"
    )
    assert "rank 0 may have returned" in only("race", BROADCAST, late).message


def test_partial_overlap_within_a_task():
    body = "rank 0 stream 0; copy input[0:4] -> output[0:4], scratch[0:4]; "
    assert not findings(ALONE, body + "copy scratch[0:3] -> scratch[0:3]")
    shift = "copy scratch[0:3] -> scratch[1:4]; copy scratch[3] -> output[2]"
    finding = only("race", ALONE, body + shift)
    assert "rank 0 scratch[1:3], which partly overlaps" in finding.message


def test_uninitialized_has_no_echo():
    body = """rank 0 stream 0; copy input[0:2] -> scratch[0:2]; copy scratch[0:4] -> output[0:4]"""
    message = only("uninitialized", ALONE, body).message
    assert message == "rank 0 (task 1) reads rank 0 scratch[2:4] before anything has written it"


def test_missing_signal_is_not_also_a_deadlock():
    body = "rank 0 stream 0; wait 0; signal 1; rank 1 stream 1; wait 1"
    message = only("unmatched", BARRIER, body).message
    assert message == "channel 0 has no signal but 1 wait by rank 0: 1 wait would never end"


def test_final_count_lies_between_zero_and_the_initial_count():
    alone = "collective barrier; ranks 1; channel 0 initial 1; rank 0 stream 0"
    assert not findings(alone, "wait 0")
    assert not findings(alone, "wait 0; signal 0")
    assert "1 signal would be left over" in only("unmatched", alone, "signal 0").message
    assert "starts at 1" in only("unmatched", alone, "wait 0; wait 0").message


def test_every_cycle_is_reported_and_no_bystander():
    plan = Builder("barrier", 5)
    for one, other in ((0, 1), (1, 0), (2, 3), (3, 2)):
        plan.ranks[one].wait(plan.ranks[other])
        plan.ranks[one].signal(plan.ranks[other])
    plan.ranks[0].signal(plan.ranks[4])
    plan.ranks[4].wait(plan.ranks[0])
    first, second = check_plan(plan.build()).findings
    assert first.kind == second.kind == "deadlock"
    assert [place.split(",")[0] for place in second.locations] == ["rank 2", "rank 3"]
    assert "rank 0 (task 0) waits on channel 0 for the signal of rank 1 (task 4)" in first.message
    assert "test_findings.py:" in first.locations[0]


def test_capacity_can_deadlock():
    body = """rank 0 stream 0; signal 0; signal 0; wait 1; wait 1;
              rank 1 stream 1; signal 1; signal 1; wait 0; wait 0"""
    assert not findings(f"{BARRIER}; channel 0 capacity 1", body)
    finding = only("deadlock", f"{BARRIER}; channel 0 capacity 1; channel 1 capacity 1", body)
    assert "cannot signal the full channel 0" in finding.message


def test_capacity_orders_no_access():
    body = """channel 0 capacity 1; rank 0 stream 0; signal 0; signal 0;
              copy scratch[0:4] -> output[0:4];
              rank 0 stream 1; copy input[0:4] -> scratch[0:4]; wait 0; wait 0"""
    only("race", f"layout separate; {ALONE}", body)


def test_one_bit_channel():
    alone = "collective barrier; ranks 1; channel 0 one-bit; rank 0 stream 0"
    body = "signal 0; wait 1; signal 0; rank 0 stream 1; wait 0; signal 1; wait 0"
    assert not findings(alone, body)
    finding = only("race", alone, "signal 0; signal 0; rank 0 stream 1; wait 0; wait 0")
    assert "could be lost" in finding.message


def test_shared_channel_needs_order():
    alone = "collective barrier; ranks 1; rank 0 stream 0; wait 0; wait 0; rank 0 stream 1"
    assert not findings(alone, "signal 0; signal 1; rank 0 stream 2; wait 1; signal 0")
    bounded = alone.replace("ranks 1;", "ranks 1; channel 0 capacity 2;")
    assert "both signal" in only("race", bounded, "signal 0; rank 0 stream 2; signal 0").message


def test_missing_and_doubled_contributions_are_one_finding_however_far_they_spread():
    text = to_text(build_plan("all_reduce", "star", 4))
    [finding] = check_plan(from_text(text.replace("+ scratch[2]", "+ scratch[0]"))).findings
    assert finding.message == (
        "rank 0 output[0] should hold the reduction of input[0] of all 4 ranks, but the "
        "contribution of rank 3 is missing, and the contribution of rank 1 is doubled "
        "(and 3 more ranges like it, on rank 1, rank 2 and rank 3)"
    )


def test_misplaced_data():
    body = f"{SEND}; wait 0; copy scratch[0:8] -> output[0:8]; copy scratch[0:2] -> output[6:8]"
    message = only("wrong-result", BROADCAST, body).message
    assert message.startswith("rank 1 output[6:8] should hold rank 0 input[6:8], but")
    assert message.endswith("it wrongly holds rank 0 input[0:2]")


def test_output_that_is_right_only_in_place():
    assert not findings(f"layout aliased; {ALONE}", "")
    assert only("wrong-result", ALONE, "").message.endswith("it is never written")


@pytest.mark.parametrize(
    "body",
    [
        "copy input[0] -> output[1]; copy input[0:4] -> output[0:4]",
        "copy input[0:4] -> output[0:4]; copy output[0] -> input[1]",
        "copy input[0:4] -> scratch[0:4]; signal 0; copy scratch[0:4] -> output[0:4]; "
        "rank 0 stream 1; wait 0; copy scratch[0] -> input[0]",
    ],
)
def test_fault_that_arises_only_in_place_says_so(body):
    assert not findings(f"layout separate; {ALONE}", f"rank 0 stream 0; {body}")
    [finding] = findings(ALONE, f"rank 0 stream 0; {body}")
    assert "only in place" in finding.message
    assert 'layout="separate"' in finding.message


def test_barrier_must_synchronise():
    finding = only("wrong-result", BARRIER, "rank 0 stream 0; signal 0; rank 1 stream 1; wait 0")
    assert finding.message.startswith("rank 0 can leave the barrier before rank 1 has entered")


def test_only_writes_to_scratch_cross_hosts():
    body = "rank 0 stream 0; signal 0; wait 1; rank 1 stream 1; wait 0; "
    finding = only("malformed", FAR, body + "copy rank 0 input[0] -> output[0]; signal 1")
    assert "reads rank 0 input[0] on another host" in finding.message


@pytest.mark.parametrize(
    ("hosts", "late_signal", "kinds"),
    [("0 0 0", False, []), ("0 1 0", False, ["unmatched"]), ("0 1 0", True, ["race"])],
)
def test_order_through_a_third_rank_does_not_complete_a_write(hosts, late_signal, kinds):
    found = findings(
        f"collective broadcast; ranks 3; root 0; lengths uniform; hosts {hosts}",
        f"""rank 1 scratch 1; rank 2 scratch 1; rank 0 stream 0;
            copy input[0] -> rank 1 scratch[0], rank 2 scratch[0];
            {"signal 2;" * late_signal} signal 0;
            rank 2 stream 2; wait 0; copy scratch[0] -> output[0]; signal 1;
            rank 1 stream 1; wait 1; copy scratch[0] -> output[0]; {"wait 2" * late_signal}""",
    )
    assert [finding.kind for finding in found] == kinds
    assert all("another host" in finding.message for finding in found)


def test_ordered_signals_can_overtake_each_other_on_two_links():
    body = """rank 0 stream 0; signal 0; signal 1; rank 0 stream 1; wait 1; signal 0; wait 2;
              rank 1 stream 2; wait 0; wait 0; signal 2"""
    bounded = f"{BARRIER}; channel 0 capacity 2"  # a plain channel would be a counter
    assert not findings(bounded, body)
    assert "could overtake it" in only("race", f"hosts 0 1; {bounded}", body).message


def test_independent_faults_are_all_reported():
    body = """rank 0 stream 0; copy input[0] -> scratch[9]; copy input[1] -> output[0];
              copy output[3] -> output[1]; copy input[2] -> output[2]; signal 0;
              rank 0 stream 1; copy input[2] -> output[2]; copy input[3] -> input[3]"""
    kinds = [finding.kind for finding in findings(f"layout separate; {ALONE}", body)]
    assert kinds == ["out-of-bounds", "unmatched", "race", "uninitialized", *["wrong-result"] * 2]


def test_repeats_are_counted():
    plan = Builder("all_reduce", 1, chunks=50)
    [rank] = plan.ranks
    for chunk in range(50):
        rank.copy(rank.scratch(rank.input[chunk]), rank.output[chunk])
        rank.signal(plan.channel())
    *unmatched, rest, uninitialized = check_plan(plan.build()).findings
    assert len(unmatched) == 20
    assert (rest.kind, rest.message) == ("unmatched", "not shown: 30 more findings like these")
    assert "and 49 more like it" in uninitialized.message


def scan_findings(name, terms):
    """Those of a plan of 5 ranks in which rank r reduces the inputs of `terms[r]`."""
    plan = Builder(name, 5)
    sent = [rank.send(rank.input, to=plan.ranks) for rank in plan.ranks]
    for rank, senders in zip(plan.ranks, terms, strict=True):
        arrivals = [rank.receive(message) for message in sent]
        if senders:
            rank.reduce([arrivals[sender] for sender in senders], rank.output)
    return check_plan(plan.build()).findings


@pytest.mark.parametrize(
    ("name", "rank", "senders", "message"),
    [
        (
            "scan",
            2,
            [0, 1],
            "rank 2 output[0] should hold the reduction of input[0] of rank 0, rank 1 and rank 2, "
            "but the contribution of rank 2 is missing",
        ),
        (
            "scan",
            3,
            [0, 1, 2, 3, 4],
            "rank 3 output[0] should hold the reduction of input[0] of rank 0 to rank 3, "
            "but it wrongly holds rank 4 input[0]",
        ),
        ("scan", 1, [0, 2], "rank 1 is missing, and it wrongly holds rank 2 input[0]"),
        ("scan", 2, [0, 1, 1], "rank 2 is missing, and the contribution of rank 1 is doubled"),
        ("scan", 4, [1, 2, 3, 4], "of all 5 ranks, but the contribution of rank 0 is missing"),
        ("scan", 0, [], "rank 0 output[0] should hold rank 0 input[0], but it is never written"),
        ("exscan", 1, [1], "rank 1 output[0] should hold rank 0 input[0], but the contribution"),
        ("exscan", 1, [0, 1], "should hold rank 0 input[0], but it wrongly holds rank 1 input[0]"),
        ("exscan", 4, [0, 1, 2, 3, 4], "of rank 0 to rank 3, but it wrongly holds rank 4 input[0]"),
    ],
)
def test_a_scan_needs_just_its_prefix_of_the_ranks(name, rank, senders, message):
    terms = [range(each + (name == "scan"))[::-1] for each in range(5)]
    assert not scan_findings(name, terms)
    terms[rank] = senders
    [finding] = scan_findings(name, terms)
    assert finding.kind == "wrong-result"
    assert message in finding.message


def test_rank_0_of_an_exscan_has_no_output():
    settings = "collective exscan; ranks 1"
    assert not findings(settings, "rank 0 stream 0")
    only("out-of-bounds", settings, "rank 0 stream 0; copy input[0] -> output[0]")

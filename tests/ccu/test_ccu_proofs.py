"""The example all-reduce, its faulty variants, and the rules of the machine one by one."""

import pytest
from microcode import (
    CCL,
    EXAMPLE,
    INPUT,
    OUTPUT,
    copy,
    document,
    example,
    gsa,
    jump,
    kinds,
    op,
    post,
    prologue,
    rank,
    said,
    verdict_of,
    wait,
    xn,
)

from plait.errors import PlanError
from plait.schedules.verdict import check_file

ONES = post(9, 0xFFFF)
LAST_SIGNAL = "28: Wait CKE[0:0000], Sync"
LAST_WAIT = "29: Wait CKE[101:0004]"
NO_LAST_WAIT = (LAST_WAIT, "29: Wait CKE[0:0000]")
STEPS = "0x200000801"


def signal(mask):
    return op("SyncCKE", locCKEId=9, locCKEMask=mask, rmtCKEId=8)


def alone(*lines, **keys):
    return verdict_of(document(rank([*prologue(), *lines]), **keys))


def test_the_example_is_proved():
    (verdict,) = check_file(EXAMPLE)
    assert verdict.ok and not verdict.schedule.warnings
    assert sum(bool(task.destinations) for task in verdict.plan) == 2 * 4 * 3 * 5


@pytest.mark.parametrize(
    ("edits", "expected", "words"),
    [
        pytest.param(
            [
                ("2: Wait CKE[0:0003]", "2: Wait CKE[0:0001]"),
                (
                    "Set CKE[0:0002], clearType[1], lengthEn[1]\n2:",
                    "Set CKE[0:0000], clearType[1], lengthEn[1]\n2:",
                ),
            ],
            {"race"},
            ["instruction 2, iteration 0", "MS[0:1][0:4096]", "Add MS[0:0, 0:1]"],
            id="the sum does not await a load",
        ),
        pytest.param(
            [(STEPS, "0x200000401")], {"race"}, ["clone 1", "MS[0:1]"], id="clones share slices"
        ),
        pytest.param(
            [(STEPS, "0x200000800")],
            {"race"},
            ["clone 1, iteration 0 sets CKE[0:0001]"],
            id="clones share a CKE",
        ),
        pytest.param(
            [(STEPS, "0x100000801")], {"race", "wrong-result"}, ["OUTPUT["], id="clones overlap"
        ),
        pytest.param(
            [("0x8000000", "0x4000000")],
            {"race", "wrong-result"},
            ["iteration 1"],
            id="half the stride",
        ),
        pytest.param(
            [("0x8000000", "0x9000000")], {"out-of-bounds"}, ["iteration 2"], id="too long a stride"
        ),
        pytest.param(
            [(LAST_SIGNAL, "28: Wait CKE[101:0004], Sync"), NO_LAST_WAIT],
            {"deadlock"},
            ["rank 0, die 0, mission 0, instruction 28", "CKE[101:0004] of rank 1"],
            id="both wait before they signal",
        ),
        pytest.param(
            [
                ("12: Wait CKE[0:0000]", "12: Wait CKE[101:0001]"),
                ("14: Wait CKE[101:0003]", "14: Wait CKE[101:0002]"),
            ],
            {"deadlock"},
            ["instruction 12"],
            id="a hang before the addresses are known",
        ),
        pytest.param(
            [
                ("0: Wait CKE[0:0000], Trans", "0: Wait CKE[0:0002], Trans"),
                ("2: Wait CKE[0:0003]", "2: Wait CKE[0:0001]"),
            ],
            {"deadlock"},
            ["instruction 0, iteration 0", "instruction 1, iteration 0"],
            id="a body awaits its own later transfer",
        ),
        pytest.param(
            [NO_LAST_WAIT],
            {"unmatched", "race"},
            ["left over", "may have returned"],
            id="no last wait",
        ),
        pytest.param(
            [(LAST_WAIT, "29: Wait CKE[101:000c]")],
            {"unmatched"},
            ["CKE[101:0008]", "never end"],
            id="a flag that nobody sets",
        ),
        pytest.param(
            [
                ("14: Wait CKE[101:0003]", "14: Wait CKE[101:0001]"),
                (LAST_WAIT, "29: Wait CKE[101:0006]"),
            ],
            {"race"},
            ["GSA[4] of rank", "instruction 13"],
            id="an address is used before it is known to be there",
        ),
        pytest.param(
            [("DataType[0]", "DataType[9]")],
            {"wrong-result"},
            ["sum of int32"],
            id="the wrong type",
        ),
        pytest.param(
            [("Add MS", "Max MS"), (" and CastEn[0]", "")],
            {"wrong-result"},
            ["max of fp32"],
            id="the wrong operator",
        ),
    ],
)
def test_faulty_variants_of_the_example(edits, expected, words):
    verdict = verdict_of(example(*edits))
    assert kinds(verdict) == expected, said(verdict)
    for word in words:
        assert word in said(verdict)


def test_a_race_that_needs_a_second_iteration():
    """The stores are awaited only after the next iteration has reloaded their slice."""
    load = op("TransLocMemToLocMS", sets=(0, 1))
    store = op("TransLocMSToLocMem", wait=(0, 1), sets=(0, 2), locGSAId=1)

    def run(body, iterations):
        mission = [*prologue(), xn(1, 64 << 13 | iterations), xn(2, 1 << 41), xn(3, 0), post(0, 2)]
        mission += [op("LoopGroup", startLoopInstrId=3, xnId=2, xmId=3), wait(0, 2)]
        entry = rank([*body, op("Loop", endInstrId=2, xnId=1)], mission, size=64 * iterations)
        del entry["sqes"][0]
        return verdict_of(document(entry, collective="all_reduce"))

    assert run([wait(0, 2), load, store], 5).ok
    assert run([load, wait(0, 2), store], 1).ok
    verdict = run([load, wait(0, 2), store], 5)
    assert kinds(verdict) == {"race"}
    assert "instruction 0, iteration 1" in said(verdict) and "2, iteration 0" in said(verdict)


@pytest.mark.parametrize(("second_slice", "expected"), [(2, set()), (9, {"race"})])
def test_the_loops_of_a_group_run_side_by_side(second_slice, expected):
    """The first loop is not cloned, and uses slice 17; the second has clones 8 slices apart."""
    lines = []
    for number, slice_id in enumerate((17, second_slice)):
        own = {"locMSId": slice_id, "sets": (number, 1)}
        lines += [op("TransLocMemToLocMS", locGSAId=10 + number, **own), wait(number, 1)]
        lines += [op("TransLocMSToLocMem", locGSAId=20 + number, **own), wait(number, 1)]
    lines += [op("Loop", startInstrId=first, endInstrId=first + 3, xnId=1) for first in (0, 4)]
    mission = [
        xn(0, 64),
        gsa(10, INPUT),
        gsa(11, INPUT + 64),
        gsa(20, OUTPUT),
        gsa(21, OUTPUT + 64),
    ]
    mission += [
        xn(1, 256 << 13 | 2),
        xn(2, 2 << 55 | 1 << 48 | 2 << 41),
        xn(3, 64 << 21 | 8 << 10 | 1),
    ]
    entry = rank(lines, [*mission, op("LoopGroup", startLoopInstrId=8, xnId=2, xmId=3)], size=512)
    del entry["sqes"][0]
    assert kinds(verdict_of(document(entry, collective="all_reduce"))) == expected


def test_transfers_are_not_ordered_by_their_issue():
    first = copy(0, 2, sets=(0, 1))
    assert alone(
        first, copy(2, 1, wait=(0, 1), sets=(0, 2)), wait(0, 2), collective="all_reduce"
    ).ok
    assert kinds(alone(first, copy(2, 1, sets=(0, 2)), wait(0, 3))) == {"race"}


def test_a_launch_may_not_end_before_its_transfers():
    assert "may still use rank 0 OUTPUT[0:64]" in said(alone(copy(0, 1), collective="all_reduce"))


def test_only_the_constant_may_stay_set():
    assert alone(ONES).ok
    verdict = alone(ONES, post(3, 6))
    assert kinds(verdict) == {"unmatched"} and "CKE[3:0006]" in said(verdict)
    assert "CKE[9" not in said(verdict)


def test_a_flag_does_not_count():
    sender = rank([ONES, signal(1), signal(1)])
    verdict = verdict_of(document(sender, rank([wait(8, 1)])))
    assert "a signal could be lost" in said(verdict)
    rows = verdict.findings[0].tasks
    assert [verdict.plan.rank_of(row) for row in rows] == [1, 0]
    assert alone(post(1, 1), post(1, 1), wait(1, 1)).ok


def test_several_missions_can_await_one_flag_without_clearing_it():
    first = [*prologue(), copy(0, 2, sets=(0, 1)), wait(1, 6), op("ClearCKE", clearMask=1)]
    readers = [[wait(0, 1, clearType=0), post(1, bit)] for bit in (2, 4)]
    assert verdict_of(document(rank(first, *readers))).ok
    readers[1].reverse()
    assert "could be missed" in said(verdict_of(document(rank(first, *readers))))


def test_missions_run_side_by_side_unless_they_share_a_stream():
    entry = rank(
        [*prologue(), copy(0, 2, sets=(0, 1)), wait(0, 1)], [copy(2, 1, sets=(1, 1)), wait(1, 1)]
    )
    assert kinds(verdict_of(document(entry))) == {"race"}
    for sqe in entry["sqes"]:
        sqe["stream"] = 0
    assert verdict_of(document(entry, collective="all_reduce")).ok


def test_dies_have_their_own_registers_and_flags():
    loader = [
        *prologue(),
        ONES,
        op("TransLocMemToLocMS", locMSId=0x8000, sets=(0, 1)),
        wait(0, 1),
        signal(1),
    ]
    storer = [
        xn(0, 64),
        gsa(0, OUTPUT),
        op("TransLocMSToLocMem", (8, 1), (0, 1), locMSId=0x8000),
        wait(0, 1),
    ]
    entry = rank(loader, storer)
    entry["sqes"][1]["die"] = 1
    across = [{"channel": 1, "src_rank": 0, "dst_rank": 0, "dst_die": 1}]
    assert verdict_of(document(entry, collective="all_reduce", channels=across)).ok
    assert kinds(verdict_of(document(entry))) == {"unmatched"}


@pytest.mark.parametrize(
    "exchange",
    [
        [
            op("TransRmtMemToLocMem", sets=(0, 1), locGSAId=1, reduceEn=1, reduceOpCode=10),
            wait(0, 1),
        ],
        [
            op("TransLocMemToRmtMem", sets=(0, 1), rmtGSAId=1, reduceEn=1, reduceOpCode=10),
            wait(0, 1),
        ],
        *(
            [
                *fetch,
                op("Add", wait=(8, 2), sets=(0, 1), msId0=1, dataType=6),
                op("TransLocMSToLocMem", (0, 1), (0, 2), locGSAId=1, locMSId=1),
                wait(0, 2),
            ]
            for fetch in (
                [
                    op("TransLocMSToRmtMS", sets=(0, 1), rmtMSId=1, setRmtCKEId=8, setRmtCKEMask=2),
                    wait(0, 1),
                ],
                [op("TransRmtMSToLocMS", sets=(8, 2), locMSId=1)],
                [
                    op("TransRmtMSToLocMS", sets=(0, 1), locMSId=2),
                    op("TransLocMSToLocMS", (0, 1), (8, 2), srcMSId=2, dstMSId=1),
                ],
                [
                    op("TransRmtMSToLocMem", sets=(0, 1), locGSAId=2),
                    op("TransLocMemToLocMS", (0, 1), (8, 2), locGSAId=2, locMSId=1),
                ],
            )
        ),
    ],
)
def test_all_reduces_by_the_other_transfers(exchange):
    lines = [*prologue(), ONES, copy(0, 1, sets=(0, 1)), op("TransLocMemToLocMS", sets=(0, 2))]
    lines += [wait(0, 3), signal(1), wait(8, 1), *exchange, signal(4), wait(8, 4)]
    launch = document(rank(lines), rank(lines), collective="AllReduce", dtype="int8", reduce="SUM")
    verdict = verdict_of(launch)
    assert verdict.ok, said(verdict)


@pytest.mark.parametrize("joined", [False, True])
def test_arguments_come_thirteen_to_an_sqe(joined):
    values = [7] * 12 + [64] + [7] * 12 + [INPUT, OUTPUT]
    loads = [op("LoadSqeArgsToXn", xnId=index + 1, sqeArgsId=index % 13) for index in range(25)]
    loads += [op("LoadSqeArgsToGSA", gsaId=0, sqeArgsId=12), op("LoadSqeArgsToGSA", gsaId=1)]
    entry = rank([*loads, copy(0, 1, lengthXnId=13, sets=(0, 1)), wait(0, 1)])
    entry["sqes"][0]["args"] = values
    if not joined:
        spans = ((0, 13), (13, 13), (26, 3))
        entry["sqes"] = [
            {"die": 0, "start": at, "count": n, "args": values[at : at + 13]} for at, n in spans
        ]
    assert verdict_of(document(entry, collective="all_reduce")).ok


@pytest.mark.parametrize(
    ("times", "expected"), [(4, set()), (3, {"wrong-result"}), (5, {"out-of-bounds"})]
)
def test_a_counted_jump_wraps_at_64_bits(times, expected):
    verdict = alone(
        *(xn(0, 16), xn(1, 2**64 - times), xn(2, 1), xn(3, 8)),
        *(copy(0, 1, sets=(0, 1)), wait(0, 1)),
        *(op("LoadGSAXn", gsAdId=register, gsAmId=register) for register in (0, 1)),
        *(op("LoadXX", xdId=1, xmId=1, xnId=2), jump(3, 1, 0)),
        collective="all_reduce",
    )
    assert kinds(verdict) == expected


def test_endless_jumps_stop():
    verdict = alone(xn(1, 5), jump(1, 0, 1), max_steps=100_000)
    assert kinds(verdict) == {"deadlock"} and "instruction 5 seems to jump for ever" in said(
        verdict
    )
    with pytest.raises(PlanError, match="more than 1000 steps, at rank 0, die 0, mission 0"):
        alone(xn(1, 5), copy(0, 1, sets=(0, 1)), wait(0, 1), jump(1, 0, 1), max_steps=1000)


def test_a_mission_that_repeats_its_work_for_ever_stops_early():
    with pytest.raises(PlanError, match="jumps back more than 1024 times"):
        alone(xn(1, 5), post(0, 1), wait(0, 1), jump(1, 0, 1), max_steps=50_000)


def test_a_wait_cannot_rely_on_the_earlier_of_two_settings():
    slow = [*prologue(), copy(0, 1, sets=(0, 1))]
    hasty = [post(0, 1), wait(0, 1, clearType=0), wait(0, 1)]
    assert "could be lost" in said(verdict_of(document(rank(slow, hasty))))


def test_a_second_setting_could_also_have_come_before_the_last_wait():
    one = [post(0, 1), wait(0, 1), post(0, 3)]
    assert "could be lost" in said(verdict_of(document(rank(one, [post(0, 1), wait(0, 3)]))))


def test_a_huge_loop_group_is_refused_before_it_runs():
    with pytest.raises(PlanError, match=r"steps, at .* instruction 24;"):
        verdict_of(example(("0x180020000000000", hex(127 << 55 | 1 << 41)), ("0x8000000", "8000")))


@pytest.mark.parametrize(
    ("lines", "kind", "words"),
    [
        ([copy(7, 1)], "uninitialized", "reads GSA[7] of rank 0 die 0 before"),
        ([xn(3072, 0)], "out-of-bounds", "a die has 3072"),
        ([post(1024, 1)], "out-of-bounds", "a die has 1024"),
        ([xn(0, 0), copy(0, 1)], "malformed", "length of 0"),
        ([copy(0, 1, lengthEn=0)], "out-of-bounds", "INPUT[0:4096], but that buffer has 64"),
        ([gsa(0, CCL - 1), copy(0, 1)], "out-of-bounds", "0x2ffff, which is in no buffer"),
        ([op("TransLocMemToLocMS", locMSId=1536)], "out-of-bounds", "1536 slices"),
        ([op("TransRmtMemToLocMS", channelId=5)], "malformed", "channel 5"),
        (["Load immediate[tokenInfo] to Xn[0]", copy(0, 1)], "malformed", "token"),
        ([op("LoadSqeArgsToXn", sqeArgsId=13)], "out-of-bounds", "an SQE has 13"),
        ([op("LoadSqeArgsToXn")], "malformed", "gives 0"),
        ([jump(0, 0, 1)], "out-of-bounds", "leads to instruction 64"),
        ([op("Loop")], "malformed", "only a LoopGroup"),
        ([xn(1, 1 << 41), op("LoopGroup", xnId=1)], "malformed", "not a Loop"),
        (
            [xn(1, 1 << 41), op("LoopGroup", startLoopInstrId=6, xnId=1), op("Loop")],
            "malformed",
            "in its body",
        ),
        (["Unsupported instruction with header: 0x0007"], "malformed", "instruction 4 is not"),
        ([post(1, 1), op("SetCKE", (1, 1), (1, 1)), wait(1, 1)], "malformed", "ambiguous"),
    ],
)
def test_faults_of_the_machine(lines, kind, words):
    verdict = alone(*lines)
    assert kinds(verdict) == {kind} and words in said(verdict)

"""HCCL's task dumps: finding them in logs, their meaning, and their faults."""

import random
import re
from pathlib import Path

import pytest
from hccl_dumps import SIZE, all_reduce, broadcast, in_test, printed, send

from plait import PlanError
from plait._formats.hccl import read
from plait._formats.hccl.marks import has_dump
from plait._formats.schedule import Claim, Source
from plait._formats.text import without_escapes
from plait.schedules.verdict import check_file, judge

EXAMPLE = Path(__file__).parents[2] / "examples" / "schedules" / "hccl_all_reduce.log"
each_variant = pytest.mark.parametrize("variant", ["A", "B", "V3"])
SUMMARY = (
    "[Main] Op summary, opIndex=0, collectiveType={}, rankCount=3, dataType=FP32, "
    "elementCount={}, reduceType={}, opGroupSize=3\n"
)
LAUNCH = "rankIdx:0, taskIdx:0, [TaskCcuGraph] node=0, rank=0, stream=0, rank=0, queueNum=1\n"


def verdicts(text):
    return [judge(schedule) for schedule in read(Source(Path("t.log"), text), Claim())]


def verdict(text):
    (only,) = verdicts(text)
    return only


def kinds(text):
    return {finding.kind for finding in verdict(text).findings}


def told(text):
    return "\n".join(map(str, verdict(text).findings))


@each_variant
def test_a_correct_dump(variant):
    text = printed(all_reduce(), variant)
    found = verdict(text)
    assert has_dump(text) and found.ok and found.schedule.steps == 48
    assert (found.plan.collective.name, found.plan.collective.chunks) == ("all_reduce", SIZE)


def drop_handshake(queues):
    del queues[0, 1][1], queues[1, 1][2]


def wait_before_post(queues):
    for side in (queues[0, 1], queues[1, 1]):
        side[1], side[2] = side[2], side[1]


def shift(queues):
    queues[2, 0][0] = ("LocalCopy", ("INPUT", 0, SIZE), ("INPUT_CCL", 4, SIZE))


def post_twice(queues):
    queues[0, 0][2:2] = [("LocalPostTo", 1)]
    queues[0, 1][0:0] = [("LocalWaitFrom", 1)]


def leave_unjoined(queues):
    del queues[0, 0][-1], queues[0, 1][-1]


def start_unbidden(queues):
    queues[0, 2] = [("LocalCopy", ("INPUT", 0, 4), ("SCRATCH", 0, 4)), ("LocalPostTo", 9)]
    queues[0, 0].append(("LocalWaitFrom", 9))


@each_variant
@pytest.mark.parametrize(
    ("mutate", "expected", "words"),
    [
        (lambda queues: queues[0, 1].pop(5), {"unmatched"}, "no wait"),
        (lambda queues: queues[0, 1].pop(3), {"wrong-result"}, "rank 1 is missing"),
        (lambda queues: queues[0, 1].insert(3, queues[0, 1][3]), {"wrong-result"}, "doubled"),
        (drop_handshake, {"race"}, "CCL[0:64]"),
        (wait_before_post, {"deadlock"}, "index 1 ("),
        (shift, {"uninitialized", "wrong-result"}, "rank 2 INPUT[0:60]"),
        (post_twice, {"race"}, "could be lost"),
        (leave_unjoined, {"race"}, "end with a local post"),
        (start_unbidden, {"race"}, "begin with a local wait"),
    ],
)
def test_faults(variant, mutate, expected, words):
    mutate(queues := all_reduce())
    found = verdict(printed(queues, variant))
    assert {finding.kind for finding in found.findings} == expected
    assert words in "\n".join(map(str, found.findings))
    assert (found.plan.collective.name, found.plan.collective.chunks) == ("all_reduce", SIZE)


def test_a_finding_points_at_its_line():
    drop_handshake(queues := all_reduce())
    text = printed(queues)
    for location in verdict(text).findings[0].locations:
        pattern = r"t.log:(\d+): rank (\d), queue (\d), index (\d+) \((\w+)\)"
        line, *parts = re.fullmatch(pattern, location).groups()
        head = "[rankId:{}, queueId:{}, index:{}] {}[".format(*parts)
        assert text.split("\n")[int(line) - 1].startswith(head)


@each_variant
def test_an_rdma_write_outlasts_its_task(variant):
    reuse = ("LocalCopy", ("INPUT", 0, SIZE), ("INPUT_CCL", 0, SIZE))
    assert "a send of 64 bytes" in verdict(printed(send("RDMA"), variant)).schedule.notes[0]
    assert kinds(printed(send("RDMA"), variant)) == set()
    assert kinds(printed(send("SDMA", reuse), variant)) == set()
    assert kinds(printed(send("RDMA", reuse), variant)) == (set() if variant == "V3" else {"race"})


@pytest.mark.parametrize(
    ("variant", "old", "new", "kind"),
    [
        ("A", "::SDMA, notifyType", "::RDMA, notifyType", "unmatched"),
        ("A", "::FIN", "::FIN_ACK", "unmatched"),
        ("B", "notifyId=3", "notifyId=4", "unmatched"),
        ("V3", "notifyId=00102", "notifyId=9", "unmatched"),
        ("A", "reduceOp=0", "reduceOp=2", "wrong-result"),
        ("V3", "dataType=4", "dataType=2", "wrong-result"),
        ("A", "::SDMA, dataType", "::RDMA, dataType", "malformed"),
    ],
)
def test_fields_that_matter(variant, old, new, kind):
    assert kinds(printed(all_reduce(), variant).replace(old, new, 1)) == {kind}


def test_a_reduce_takes_whole_elements():
    assert "no whole number of fp32" in told(printed(all_reduce()).replace("size=64", "size=62"))


def test_empty_copies_are_padding():
    queues = all_reduce()
    queues[0, 1].insert(0, ("LocalCopy", ("INPUT", 4096, 0), ("OUTPUT", 1 << 63, 0)))
    assert verdict(printed(queues)).ok


def test_one_lost_output_of_two_is_no_reduce():
    queues = all_reduce(2)
    for rank in range(2):
        total = ("OUTPUT_CCL", 0, SIZE)
        queues[rank, 0][1] = ("LocalCopy", ("INPUT", 0, SIZE), total)
        queues[rank, 1][3] = ("ReadReduce", 1 - rank, "SDMA", total, ("INPUT_CCL", 0, SIZE))
    queues[0, 0].append(("LocalCopy", total, ("OUTPUT", 0, SIZE)))
    assert "rank 1 OUTPUT[0:64] should hold the reduction" in told(printed(queues))
    del queues[1, 1][3], queues[1, 0][1]
    reduce = verdict(printed(queues))
    assert reduce.ok and "if both should" in reduce.schedule.warnings[0]


def test_a_broadcast_works_in_place():
    queues = broadcast(4, root=2)
    found = verdict(printed(queues))
    assert found.ok and (found.plan.collective.name, found.plan.collective.root) == ("broadcast", 2)
    del queues[3, 0][1]
    assert "rank 3 INPUT[0:64] should hold rank 2 INPUT[0:64]" in told(printed(queues))


def test_v3_states_its_operation():
    dump = printed(all_reduce(), "V3") + "op[0] Checker Success\n"
    found = verdict(
        SUMMARY.format("AllReduce", 16, "SUM") + re.sub(r"(rank \d), (\w+),", r"\1 \2", dump)
    )
    assert found.ok and "as stated" in found.schedule.notes[0] and not found.schedule.warnings
    assert "never written" in told(SUMMARY.format("AllReduce", 32, "SUM") + dump)
    assert "the operation is a max" in told(SUMMARY.format("AllReduce", 16, "MAX") + dump)
    assert kinds(SUMMARY.format("AllGather", 16, "SUM") + dump) == {"wrong-result"}


def test_launches_are_no_dump():
    assert not has_dump(LAUNCH)
    assert "tasks are not in the dump" in told(printed(all_reduce(), "V3") + LAUNCH)


@each_variant
def test_noise_changes_nothing(variant):
    clean = printed(all_reduce(), variant)
    noise = [
        "[ERROR] unmatched local_post: [rankId:0, queueId:5, index:15].",
        "[ERROR] between [rankId:0, queueId:1, index:2] and node [rankId:1, queueId:1, index:3]",
        "[ERROR][rankId:3]Missing buffer semantics",
        "",
    ]
    noisy = "".join(
        f"\x1b[32m[info][PID:7]\x1b[0m{line}  \x1b[K\n{noise[index % 4]}\n"
        for index, line in enumerate(clean.splitlines())
    )
    assert has_dump(noisy) and not has_dump("\n".join(noise))
    assert verdict(noisy).ok and verdict(noisy).plan.digest == verdict(clean).plan.digest


def test_escapes_go_and_lines_stay():
    assert without_escapes("\x1b]0;title\x07a\x1b[1;31mb\x1b(B\n\x1b\nc") == "ab\n\x1b\nc"


def test_several_dumps_and_a_bad_one():
    good = printed(all_reduce(2))
    log = (
        in_test("Suite.twice", good + good)
        + in_test("Suite.silent", "")
        + in_test("Suite.torn", good.replace("topicId=1]", "topi", 1))
        + in_test("Suite.last", printed(send("SDMA"), "B"))
    )
    found = verdicts(log)
    assert [(each.schedule.label, each.ok) for each in found] == [
        ("Suite.twice, lines 3-35", True),
        ("Suite.twice, lines 37-69", True),
        ("Suite.torn, lines 75-107", False),
        ("Suite.last, lines 110-119", True),
    ]
    assert found[2].plan is None and found[2].findings[0].locations == ("t.log:80",)


@each_variant
def test_a_torn_or_missing_line_is_reported(variant):
    lines = printed(all_reduce(2), variant).split("\n")
    at = next(index for index, line in enumerate(lines) if "Reduce" in line)
    line = lines[at]
    spliced = [line[:60] + lines[at + 1], line[:-3] + "[INFO] hello\n" + line[-3:]]
    for damaged in ("", *spliced, *(line[:end] for end in range(5, len(line), 23))):
        assert "malformed" in kinds("\n".join([*lines[:at], damaged, *lines[at + 1 :]])), damaged


def test_a_log_that_is_cut_short():
    log = in_test("Suite.case", printed(all_reduce()))
    found = verdict(log[: log.index("rank id is 2")])
    assert (
        "names rank 2" in found.findings[0].message and "ends before" in found.schedule.warnings[0]
    )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("rankId:0", "rankId:1000000000", "the limit is 4096"),
        ("rankId:0", "rankId:4000", "only 4 of its 4001 ranks"),
        ("remoteRank=1", "remoteRank=1000000000", "not in the dump"),
        ("offset=0", f"offset={1 << 64}", "beyond the limit"),
        ("size=64", "size=" + "9" * 3000, "at most 40 digits"),
        ("topicId=1", "topicId=1" + " " * 100_000, "longer than the limit"),
        ("LocalCopy", "LocalSwap", "not a known task"),
    ],
    ids=range(7),
)
def test_absurd_lines(old, new, words):
    assert words in told(printed(all_reduce()).replace(old, new, 1))


def test_no_dump():
    with pytest.raises(PlanError, match="no HCCL task dump"):
        verdicts("rank id is 0\n")


def garbled(text, rng):
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        if rng.random() < 0.6 and (numbers := list(re.finditer(r"\d+", text))):
            start, end = rng.choice(numbers).span()
            new = str(rng.choice([0, 1, 2, 3, 60, 128, -1, 1 << 39, 1 << 63, "٣", "²"]))
        else:
            end = start + rng.choice([0, 1, 9, 400])
            new = rng.choice(["", "\n", "]", "\x1b[", "\0", text[other : other + 150]])
        text = text[:start] + new + text[end:]
    return text


@each_variant
def test_garbled_dumps_get_a_verdict(variant):
    rng = random.Random(variant)
    seeds = [
        SUMMARY.format("AllReduce", 16, "SUM") + printed(all_reduce(), variant),
        in_test("Suite.case", printed(send("RDMA"), variant)),
        printed(broadcast(3, 1), variant),
    ]
    outcomes = {each.ok for seed in seeds * 20 for each in verdicts(garbled(seed, rng))}
    assert outcomes == {True, False}


def test_the_example():
    good, bad = check_file(EXAMPLE)
    assert good.ok and {finding.kind for finding in bad.findings} == {"race"}


def test_the_real_suite(corpus):
    found = list(check_file(corpus / "hccl" / "st_910_suite.log.gz"))
    assert [
        (
            each.schedule.steps,
            each.plan.ranks,
            each.plan.collective.name,
            each.plan.collective.chunks,
        )
        for each in found
    ] == [
        (5392, 16, "reduce_scatter", 16384),
        (3472, 16, "all_to_all", 65408),
        (3440, 16, "all_to_all", 128),
        (412, 4, "all_to_all", 262144),
        (1008, 16, "all_gather", 400),
    ]
    assert [each.ok for each in found] == [False, True, True, True, True]
    assert [
        (finding.kind, finding.locations[0].split(": ")[-1]) for finding in found[0].findings
    ] == [("unmatched", f"rank {rank}, queue 5, index 15 (LocalPostTo)") for rank in range(16)]

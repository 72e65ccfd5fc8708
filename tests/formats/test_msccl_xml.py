"""Verdicts on MSCCL and RCCL XML schedules."""

import csv
import random
import re
from pathlib import Path

import pytest
from msccl_xml_interpreter import first_fault
from xml_schedules import (
    GENERATORS,
    Block,
    Xml,
    chain_broadcast,
    chain_reduce,
    nop,
    pairs_all_reduce,
    ring,
    ring_all_gather,
    ring_all_reduce,
    step,
)

import plait
from plait._formats.msccl import read
from plait._formats.schedule import Claim, Source
from plait.plan.finding import KINDS
from plait.schedules.verdict import check_file, judge
from plait.view.picture import picture_of

EXAMPLE = Path(__file__).parents[2] / "examples/schedules/ring_all_reduce.xml"


def verdict_on(xml, **claim):
    (schedule,) = read(Source(Path("test.xml"), xml.text()), Claim(**claim))
    return judge(schedule)


def kinds(xml, **claim):
    return [finding.kind for finding in verdict_on(xml, **claim).findings]


def of_behaviour(verdict):
    """The warnings, but for the one that RCCL would not load the file."""
    return [text for text in verdict.schedule.warnings if not text.startswith("RCCL refuses")]


def one_rank(*blocks, scratch=40):
    return Xml("custom", 4, [[Block(list(steps)) for steps in blocks]], scratch)


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("ranks", [2, 3, 5])
def test_correct_schedules_pass(generate, ranks):
    verdict = verdict_on(generate(ranks))
    assert verdict.ok, verdict.findings
    assert not verdict.schedule.warnings


def test_the_example_passes_in_both_layouts():
    (verdict,) = check_file(EXAMPLE)
    assert verdict.ok
    assert [case.condition for case in verdict.schedule.cases] == ["in place", "out of place"]


def mutate(xml, rng):
    """Leaves alone what the interpreter does not know: chains of nops, and merged counts."""
    blocks = rng.choice(xml.gpus)
    block = rng.choice(blocks)
    steps = block.steps
    at = rng.randrange(len(steps))
    chosen, side = steps[at], rng.choice(["src", "dst"])
    is_plain = all(each["type"] not in ("nop", "re") for each in steps)
    match rng.randrange(9):
        case 0 | 1:
            chosen[f"{side}off"] += rng.choice([-2, -1, 1, 2])
        case 2:
            chosen[f"{side}buf"] = rng.choice("ios")
        case 3:
            chosen["hasdep"] ^= 1
        case 4 if chosen["type"] == "nop" or (is_plain and len(steps) > 1):
            del steps[at]
        case 5 if is_plain:
            steps[at], steps[at - 1] = steps[at - 1], steps[at]
        case 6 if is_plain:
            chosen |= {"depid": rng.randrange(-1, len(blocks)), "deps": rng.randrange(3)}
        case 7 if is_plain and block.send >= 0:
            chosen["type"] = rng.choice(["s", "r", "rcs", "rrs", "rrc", "rrcs", "cpy"])
        case 8 if is_plain:
            chosen["cnt"] += 1


def test_mutants_get_the_interpreters_verdict():
    seen = set()
    for seed in range(500):
        rng = random.Random(seed)
        xml = rng.choice([*GENERATORS, pairs_all_reduce, pairs_all_reduce])(3)
        layouts = [True, False][rng.random() < 0.3 :][: rng.choice([1, 2])]
        xml.header |= {"inplace": int(True in layouts), "outofplace": int(False in layouts)}
        for _ in range(rng.choice([1, 1, 2])):
            mutate(xml, rng)
        faults = filter(None, (first_fault(xml, in_place) for in_place in layouts))
        expected = min(faults, key=KINDS.index, default=None)
        assert next(iter(kinds(xml, root=1)), None) == expected, (seed, xml.text())
        seen.add(expected)
        if (plan := verdict_on(xml).plan).is_sketch and seed % 4 == 0:
            assert len(picture_of(plan)["tasks"]["kind"]) == len(plan)
    assert seen == {None, *KINDS} - {"malformed"}


def test_a_race_is_told_in_the_files_terms():
    xml = pairs_all_reduce(3)
    del xml.gpus[1][0].steps[0]
    xml.gpus[1][0].steps.insert(0, nop(2, 1))
    finding = verdict_on(xml).findings[0]
    assert finding.kind == "race"
    assert "rank 1 s[0:2]" in finding.message
    lines = xml.text().splitlines()
    found = {re.fullmatch(r"test.xml:(\d+): (.*)", place).groups() for place in finding.locations}
    assert {place: re.search('type="(.*?)"', lines[int(at) - 1])[1] for at, place in found} == {
        "rank 1, block 0, step 1 (re)": "re",
        "rank 1, block 1, step 1 (r)": "r",
    }


def test_a_fault_of_one_layout_names_it():
    xml = ring_all_gather(3)
    xml.header["outofplace"] = 1
    messages = [finding.message for finding in verdict_on(xml).findings]
    assert messages
    assert all(message.startswith("out of place: ") for message in messages)


WRITE, READ = step("cpy", "i0", "s0"), step("cpy", "s0", "o1")
PUBLISH = step("cpy", "i2", "s2", hasdep=1)


def waiting(number, action=READ):
    return action | {"depid": 0, "deps": number}


@pytest.mark.parametrize(
    ("producer", "consumer", "expected"),
    [
        ([WRITE | {"hasdep": 1}], [waiting(0)], []),
        ([WRITE, PUBLISH], [waiting(0)], []),  # the wait ends at the next step that publishes
        ([PUBLISH, WRITE], [waiting(0)], ["race"]),
        ([PUBLISH, WRITE], [waiting(1)], ["deadlock"]),
        ([WRITE, nop(hasdep=1)], [waiting(0)], ["deadlock"]),
        ([nop(), WRITE | {"hasdep": 1}], [waiting(1)], ["deadlock"]),  # it publishes 0
        ([WRITE | {"hasdep": 1}], [waiting(0) | {"depid": 7}], ["deadlock"]),
        ([WRITE | {"hasdep": 1}], [nop(0, 0), READ], ["malformed"]),
        ([WRITE | {"hasdep": 1}], [waiting(0), nop(0, 9)], []),  # a last nop is ignored
        ([waiting(0, PUBLISH)], [], ["deadlock"]),
    ],
)
def test_waits(producer, consumer, expected):
    assert kinds(one_rank(producer, consumer)) == expected


def relay(sends, receives):
    return Xml("custom", 4, [[Block(sends, send=1)], [Block(receives, recv=0)]], scratch=2)


SEND, RECEIVE = step("s", "i0"), step("r", dst="o0")


@pytest.mark.parametrize(
    ("xml", "kind", "shown"),
    [
        (relay([SEND, step("s", "i3")], [RECEIVE]), "unmatched", ["rank 0 i[3]"]),
        (relay([SEND], []), "unmatched", ["rank 0 i[0]"]),
        (relay([SEND], [RECEIVE, step("r", dst="s1")]), "unmatched", ["rank 1 s[1]"]),
        (relay([SEND | {"cnt": 2}], [RECEIVE]), "unmatched", ["rank 0 i[0:2]", "rank 1 o[0]"]),
        (relay([SEND], [step("r", dst="s2")]), "out-of-bounds", ["rank 1 s[2]"]),
        (relay([step("s", "i-1")], [RECEIVE]), "out-of-bounds", ["rank 0 i[-1]"]),
        (one_rank([PUBLISH, WRITE], [waiting(1)]), "deadlock", ["the progress of block 0"]),
        (one_rank([waiting(0) | {"depid": 7}]), "deadlock", ["the progress of block 7"]),
    ],
)
def test_a_file_whose_steps_do_not_fit_is_loaded_and_drawn(tmp_path, xml, kind, shown):
    xml.header["inplace"] = 0
    xml.write(tmp_path)
    plan = plait.load_plan(tmp_path / "test.xml")
    (finding,) = plait.check_plan(plan).findings
    assert (finding.kind, [finding]) == (kind, verdict_on(xml).findings)
    assert tuple(map(plan.origin_of, finding.tasks)) == finding.locations
    picture = picture_of(plan)
    for row, name in zip(finding.tasks, shown, strict=True):
        assert name in [picture["names"][each] for each in picture["tasks"]["operands"][row]]
    with pytest.raises(plait.PlanError, match=kind):
        plait.check.prove(plan)


def test_merged_re_steps_all_take_the_last_count():
    def chain(hasdep):
        sums = [step("re", "s0", "o0", hasdep=hasdep), step("re", "s1", "o0", 2)]
        return verdict_on(one_rank([step("cpy", "i0", "s0", 3), *sums]))

    merged, apart = chain(hasdep=0), chain(hasdep=1)
    assert [part.length for part in merged.plan.task(1).sources] == [2, 2, 2]
    assert "different cnt" in merged.schedule.warnings[0]
    assert [task.sources[0].length for task in apart.plan] == [3, 1, 2]


def test_only_the_first_chain_to_reach_16_steps_is_cut():
    plan = verdict_on(one_rank([step("re", "i1", "o0")] * 40)).plan
    assert [len(task.sources) - 1 for task in plan] == [16, 24]


def test_a_nop_does_not_delay_a_merged_re_step():
    sums = [step("re", "s2", "o1", wait=(0, 0)), nop(0, 1), step("re", "s0", "o1")]
    verdict = verdict_on(one_rank([PUBLISH, WRITE | {"hasdep": 1}], sums))
    assert [finding.kind for finding in verdict.findings] == ["race"]
    assert "do not delay" in verdict.schedule.warnings[0]


def exchange(count, messages=1, **header):
    def steps_of(rank):
        sends = [step("s", "i0", cnt=count)] * messages
        return [*sends, *[step("r", dst="o0", cnt=count)] * messages]

    header = {"inplace": 0, "proto": "Simple"} | header
    return Xml("custom", count, ring(2, steps_of), header=header, suits_rccl=False)


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (exchange(2), None),
        (exchange(4), "above 4 MiB"),  # a chunk above 1 MiB is a piece of its own
        (exchange(6), f"above {6 * ((2 << 20) // 3)} bytes"),
        (exchange(4, proto="LL"), None),
        (exchange(16, proto="LL"), "above 256 KiB"),
        (exchange(16, proto="LL128"), f"({16 * 288_000} bytes)"),
        (exchange(4, maxBytes=(4 << 20) + 4), None),  # MSCCL excludes the limit
        (exchange(4, maxBytes=(4 << 20) + 4, outofplace=1), "above 4 MiB"),
        (exchange(4, maxBytes=0, outofplace=1), "above 4 MiB"),
        (exchange(4, minBytes=4 << 20), "above 4 MiB"),
        (exchange(4, minBytes=(4 << 20) + 1), "deadlock"),
        (exchange(1, messages=3), "deadlock"),
        (exchange(1, messages=8, proto="LL"), None),
        (exchange(1 << 24, outofplace=1, maxBytes=0), f"above {(2 << 20) // 36 * 16} MiB"),
    ],
)
def test_full_fifos(xml, expected):
    verdict = verdict_on(xml)
    if expected == "deadlock":
        (finding,) = verdict.findings
        assert finding.kind == "deadlock"
        assert tuple(map(verdict.plan.origin_of, finding.tasks)) == finding.locations
    else:
        assert verdict.ok
        assert [expected in text for text in of_behaviour(verdict)] == [True] * bool(expected)


def test_a_step_that_forwards_needs_room_before_it_frees_any():
    xml = ring_all_gather(3)  # two pieces fill every FIFO of the ring
    xml.header["proto"] = "Simple"
    assert "above 6 MiB" in verdict_on(xml).schedule.warnings[0]


@pytest.mark.parametrize("generate", [chain_broadcast, chain_reduce])
def test_roots_are_deduced_or_stated(generate):
    for root in range(4):
        verdict = verdict_on(generate(4, root))
        assert verdict.ok
        assert verdict.plan.collective.root == root
        assert f"rank {root}" in verdict.schedule.notes[0]
        assert kinds(generate(4, root), root=(root + 1) % 4)


def test_a_stated_collective_overrides_the_label():
    xml = ring_all_reduce(3)
    assert kinds(xml, collective="all_to_all")[0] == "wrong-result"
    xml.coll = "custom"
    assert "results are not checked" in verdict_on(xml).schedule.notes[0]
    assert verdict_on(xml, collective="all_reduce").plan.collective.name == "all_reduce"


def test_what_a_gpu_runtime_would_not_load_is_still_correct():
    xml = one_rank([WRITE] * 65)
    assert "65 steps in a block, above RCCL's limit of 64" in verdict_on(xml).schedule.notes[-1]
    xml = ring_all_reduce(2)
    xml.header["nchannels"] = 0
    verdict = verdict_on(xml)
    assert verdict.ok
    assert "nchannels" in verdict.schedule.warnings[0]


GOOD = pairs_all_reduce(3).text()
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("</algo>", "", "cut short"),
        ('cnt="2"', "cnt=2", "line 5"),
        ("<algo", f'<!DOCTYPE algo [<!ENTITY e0 "x">{ENTITIES}]><algo a="&e12;"', "DOCTYPE"),
        ("<gpu", "<a>" * 9999 + "<gpu", "nested more than 16"),
        ("<algo", "<html><algo", "<html> is out of place"),
        ("<tb", "<step/><tb", "<step> is out of place"),
        ('ngpus="3"', 'ngpus="4"', "no <gpu> for rank 3"),
        ('coll="allreduce" nchunksperloop="6"', 'coll="alltoall" nchunksperloop="7"', "multiple"),
        ("allreduce", "send", "'send'; allowed"),
        ('inplace="1"', 'inplace="0"', "no call fits"),
        ('gpu id="1"', 'gpu id="0"', "two <gpu>"),
        ('tb id="1"', 'tb id="5"', "no block 1"),
        ('tb id="1"', 'tb id="0"', "0 twice"),
        ('send="1"', 'send="0"', "as its peer"),
        ('send="1"', 'send="-1"', "needs a peer"),
        ('send="1"', 'send="2"', "one block must own each end"),
        ('type="re"', 'type="ra"', "type='ra'"),
        ('srcbuf="i"', 'srcbuf="x"', "srcbuf='x'"),
        ('cnt="2"', f'cnt="{"9" * 9999}"', "a whole number"),
        (' hasdep="0"', "", "lacks the attribute hasdep"),
        ('<step s="0"', "\n" * 70_000 + '<step s="-1"', "bad.xml:70004"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_files_are_refused_by_name(tmp_path, old, new, expected):
    (tmp_path / "bad.xml").write_text(GOOD.replace(old, new, 1))
    (verdict,) = check_file(tmp_path / "bad.xml")
    (finding,) = verdict.findings
    assert finding.kind == "malformed"
    assert expected in str(finding)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("<gpu", "<a/>" * (1 << 22) + "<gpu", "more than 4194304 tags"),
        ('ngpus="3"', 'ngpus="1000000000"', "the limit is 4096"),
        ('loop="6"', 'loop="1000000000"', "the limit is 16777216"),
        ('s_chunks="4"', 's_chunks="1000000000"', "the limit is 16777216"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_past_a_limit_is_unknown(tmp_path, old, new, expected):
    (tmp_path / "big.xml").write_text(GOOD.replace(old, new, 1))
    (verdict,) = check_file(tmp_path / "big.xml")
    assert (verdict.outcome, verdict.findings) == ("unknown", [])
    assert expected in verdict.limit


def test_what_the_loaders_skip_is_skipped(tmp_path):
    text = GOOD.replace("<tb", '<!-- <tb> --><copy i_off="0"><step/></copy><tb\nmaxcount="1"')
    declaration = '\ufeff<?xml version="1.0" encoding="ISO-8859-1"?>\n'
    (tmp_path / "odd.xml").write_text(declaration + text, newline="\r\n")
    (verdict,) = check_file(tmp_path / "odd.xml")
    assert verdict.plan.digest == verdict_on(pairs_all_reduce(3)).plan.digest


def test_the_corpus_gets_its_verdicts(corpus):
    folder = corpus / "msccl"
    with (folder / "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if ".xml" in row["path"]]
    rows += [{"path": path, "kinds": ""} for path in folder.glob("large/*.gz")]
    assert len(rows) > 90
    for row in rows:
        (verdict,) = check_file(folder / row["path"])
        primary = verdict.findings[0].kind if verdict.findings else ""
        assert primary in row["kinds"].split(","), row
        assert primary or not of_behaviour(verdict), row
    for name, size in [("allreduce_a100_allpairs_4", 16), ("allgather_recursive_doubling_8", 8)]:
        (verdict,) = check_file(folder / f"wild/lang_{name}_1_Simple.xml")
        assert verdict.ok
        assert f"above {size} MiB" in of_behaviour(verdict)[0]

import copy
import csv
import json
import random
from pathlib import Path

import pytest
from mscclpp_plans import HANDSHAKE, check, plan, primary

from plait.errors import PlanError
from plait.schedules.verdict import check_file

EXAMPLE = Path(__file__).parents[2] / "examples/schedules/put_allgather.json"
OWN = "copy i0 > o{rank}"
PORTS = "signal {peer} port; wait {peer} port; nop"
GATHER, REDUCE = ("allgather", (1, 2, 3)), ("allreduce", (2, 2, 3))
SWAP = f"nop; {HANDSHAKE}"
CLOSE = "nop; signal {peer}; wait {peer}"
# One correct plan for each way to move data. Each of their nops, signals and waits is needed.
GOOD = {
    "put": (GATHER, f"{HANDSHAKE}; {OWN}; put i0 > {{peer}}.o{{rank}}; {CLOSE}"),
    "get": (GATHER, f"{HANDSHAKE}; {OWN}; get {{peer}}.i0 > o{{peer}}; {CLOSE}"),
    "re": (REDUCE, f"put i0:2 > {{peer}}.s0:2; {SWAP}; re i0:2 s0:2 > o0:2"),
    "rre": (REDUCE, f"copy i0:2 > s0:2; {SWAP}; rre i0:2 {{peer}}.s0:2 > o0:2"),
    "res": (
        REDUCE,
        f"put i{{peer}} > {{peer}}.s0; {SWAP}; res i{{rank}} s0 > o{{rank}} {{peer}}.s1; "
        f"{SWAP}; copy s1 > o{{peer}}",
    ),
    "rres": (
        REDUCE,
        f"{HANDSHAKE}; rres i{{rank}} {{peer}}.i{{rank}} > o{{rank}} {{peer}}.o{{rank}}; {CLOSE}",
    ),
    "glres": (REDUCE, f"{HANDSHAKE}; glres g.i{{rank}} > g.o{{rank}}; {CLOSE}"),
    "gstore": (GATHER, f"gstore i0 > g.s{{rank}}; {SWAP}; copy s0:2 > o0:2"),
    "port put": (
        GATHER,
        f"{OWN}; nop; put o{{rank}} > {{peer}}.s0 port; {PORTS}; copy s0 > o{{peer}}",
    ),
    "pws": (
        GATHER,
        f"{OWN}; nop; pws o{{rank}} "
        f"> {{peer}}.s0 port; wait {{peer}} port; nop; copy s0 > o{{peer}}",
    ),
    "ppkt": (REDUCE, "ppkt i0:2 > {peer}.s0:2; repkt i0:2 s0:2 > o0:2"),
    "respkt": (
        REDUCE,
        "ppkt i{peer} > {peer}.s0; respkt i{rank} s0 > o{rank} {peer}.s1; upkt s1 > o{peer}",
    ),
    "recpkt": (
        REDUCE,
        "ppkt i{peer} > {peer}.s0; recpkt i{rank} s0 > o{rank} s1; "
        "rppkt s1 > {peer}.s2; upkt s2 > o{peer}",
    ),
    "recspkt": (
        REDUCE,
        "ppkt i{peer} > {peer}.s0; recspkt i{rank} s0 > o{rank} s1 {peer}.s2; upkt s2 > o{peer}",
    ),
    "port ppkt": (
        GATHER,
        f"{OWN}; cpkt i0 > s0; nop; ppkt s0 > {{peer}}.s1 port; upkt s1 > o{{peer}}",
    ),
    "port rppkt": (
        GATHER,
        f"{OWN}; cpkt i0 > s0; rppkt s0 > {{peer}}.s1 port; upkt s1 > o{{peer}}",
    ),
    "gstorepkt": (GATHER, "cpkt i0 > s{rank}; gstorepkt s{rank} > g.s{rank}; upkt s0:2 > o0:2"),
}


def good(name):
    job, block = GOOD[name]
    return plan(*job, [block])


def local(*blocks, sizes=(2, 2, 2), **settings):
    """One rank, whose output must be its input."""
    return plan("allreduce", sizes, blocks, ranks=1, **settings)


def ops_of(document, rank=0):
    return document["gpus"][rank]["threadblocks"][0]["ops"]


def warnings(document):
    return "\n".join(check(document).schedule.warnings)


@pytest.mark.parametrize("name", GOOD)
def test_a_good_plan_passes_and_fails_without_any_one_op_or_with_any_index_shifted(name):
    assert primary(good(name)) == "ok"
    for position, op in enumerate(ops_of(good(name))):
        mutant = good(name)
        del ops_of(mutant)[position]
        expected = {"nop": "race", "signal": "unmatched", "wait": "unmatched"}.get(op["name"])
        assert primary(mutant) == expected if expected else primary(mutant) != "ok", op
        for key in ("src_buff", "dst_buff") if "src_buff" in op else ():
            mutant = good(name)
            ops_of(mutant)[position][key][-1]["index"] += 1
            assert primary(mutant) != "ok", (op, key)


def test_a_finding_names_the_line_the_op_and_the_lost_nop():
    lines = EXAMPLE.read_text().splitlines()
    assert check("\n".join(lines)).ok
    put = next(number for number, line in enumerate(lines, 1) if '"put"' in line)
    del lines[put + 2]
    verdict = check("\n".join(lines))
    assert verdict.findings[0].locations == (f"plan.json:{put}: rank 0, block 0, op 3 (put)",)
    assert "rank 1 o[0] when rank 1 may have returned" in verdict.findings[0].message
    assert "op 3 (put) and op 4 (signal)" in verdict.schedule.notes[0]


def test_a_remote_buffer_is_used_only_once_its_kernel_has_started():
    block = f"{OWN}; put i0 > {{peer}}.o{{rank}}; {SWAP}"
    assert "may not have entered" in check(plan(*GATHER, [block])).findings[0].message


def test_a_port_reads_its_source_until_it_is_flushed():
    def sending(how):
        block = f"copy i0 > s1; nop; {how}; nop; copy i0 > s1; {OWN}; nop; wait {{peer}} port"
        return plan(*GATHER, [block + "; nop; copy s0 > o{peer}"])

    assert primary(sending("pws s1 > {peer}.s0 port")) == "race"
    assert primary(sending("pwsf s1 > {peer}.s0 port")) == "ok"
    assert primary(sending("pws s1 > {peer}.s0 port; flush {peer} port")) == "ok"


def test_a_put_that_may_outlast_the_kernel_is_a_warning():
    assert "op 2 (pws) is not flushed" in warnings(good("pws"))
    assert not warnings(plan(*GATHER, [f"{GOOD['pws'][1]}; {SWAP}"]))


@pytest.mark.parametrize(("between", "expected"), [("barrier 2", "ok"), ("nop", "race")])
def test_a_proxy_keeps_the_order_of_requests_from_two_blocks(between, expected):
    blocks = [
        f"put i0 > {{peer}}.s0 0/2 port; {between}; {PORTS}; {OWN}; copy s0 > o{{peer}}",
        f"put i0 > {{peer}}.s0 1/2 port; {between}",
    ]
    assert primary(plan(*GATHER, blocks)) == expected


def test_packets():
    assert "packet flag of rank 0 s[1]" in check(local("upkt s1 > o0")).findings[0].message
    assert primary(local("upkt s0:2 > o0:2; cpkt i0:2 > s0:2")) == "deadlock"
    assert primary(local("cpkt i0:2 > s0:2; copy s0:2 > o0:2")) == "uninitialized"
    reused = [
        "cpkt i0 > s0; nop; sem_acquire 0; nop; cpkt i1 > s0",
        "upkt s0 > o0; nop; sem_release 0; nop; upkt s0 > o1",
    ]
    assert primary(local(*reused, semaphores=[0])) == "race"


def test_a_wait_holds_up_the_packets_behind_it_even_without_a_nop():
    blocks = ["sem_acquire 0; cpkt i0:2 > s0:2", "upkt s0:2 > o0:2; nop; sem_release 0"]
    assert primary(local(*blocks, semaphores=[0])) == "deadlock"


def test_block_groups_split_whole_ranges():
    def staged(between):
        return local(
            *(
                f"copy i0:2 > s0:2 {n}/3; {between}; copy s0 > o0 {n}/3; copy s1 > o1 {n}/3"
                for n in range(3)
            )
        )

    assert primary(staged("barrier 3")) == "ok"
    assert primary(staged("barrier 4")) == "unmatched"
    messages = " ".join(finding.message for finding in check(staged("nop")).findings)
    assert "rank 0 s[1/3:2/3]" in messages


def test_blocks_that_meet_in_a_circle_hang():
    blocks = ["barrier 2; sem_release 0", "sem_acquire 0; barrier 2; copy i0:2 > o0:2"]
    assert primary(local(*blocks, semaphores=[0])) == "deadlock"


def test_two_releasers_are_both_known_only_at_the_second_acquire():
    fillers = [f"copy i{n} > s{n}; nop; sem_release 0" for n in range(2)]
    patient = "sem_acquire 0; sem_acquire 0; nop; copy s0:2 > o0:2"
    hasty = "sem_acquire 0; nop; copy s0 > o0; nop; sem_acquire 0; nop; copy s1 > o1"
    assert primary(local(*fillers, patient, semaphores=[0])) == "ok"
    assert primary(local(*fillers, hasty, semaphores=[0])) == "race"


def test_a_block_that_takes_the_token_of_another_can_hang_both():
    blocks = ["sem_acquire 0; sem_release 0", "sem_acquire 0", "sem_release 0; copy i0:2 > o0:2"]
    assert primary(local(*blocks, semaphores=[0])) == "deadlock"


def explored(blocks, initial):
    """The faults that some interleaving of one rank's blocks has."""
    faults, seen, states = set(), set(), [((0,) * len(blocks), tuple(initial))]
    while states:
        if (state := states.pop()) in seen:
            continue
        seen.add(state)
        places, counts = state
        heads = {n: ops[places[n]] for n, ops in enumerate(blocks) if places[n] < len(ops)}
        written = [number for name, number in heads.values() if name == "write"]
        if len(set(written)) < len(written):
            faults.add("race")
        free = {n: op for n, op in heads.items() if op[0] != "sem_acquire" or counts[op[1]]}
        if heads and not free:
            faults.add("deadlock")
        for n, (name, number) in free.items():
            moved, changed = list(places), list(counts)
            moved[n] += 1
            changed[number] += {"sem_acquire": -1, "sem_release": 1}.get(name, 0)
            states.append((tuple(moved), tuple(changed)))
    return faults


def compare_with_exploration(seed):
    rng = random.Random(seed)
    blocks, initial = [[] for _ in range(3)], [rng.choice((0, 0, 1)) for _ in range(2)]
    has_one_acquirer = seed % 2
    for _ in range(rng.randint(2, 5)):
        number = rng.randrange(2)
        giver = rng.choice(blocks)
        taker = blocks[number] if has_one_acquirer else rng.choice(blocks)
        data = [("write", rng.randrange(2))] * (rng.random() < 0.4)
        giver += [*data, ("sem_release", number)]
        taker += [("sem_acquire", number), *data]
    if rng.random() < 0.3:
        rng.shuffle(rng.choice(blocks))
    texts = [
        "; nop; ".join(f"copy i0 > s{n}" if name == "write" else f"{name} {n}" for name, n in ops)
        for ops in blocks
    ]
    verdict = check(plan("custom", (1, 1, 2), texts, ranks=1, semaphores=initial))
    found, real = {finding.kind for finding in verdict.findings}, explored(blocks, initial)
    found |= {"race" for text in verdict.schedule.warnings if "nothing orders the two" in text}
    assert "deadlock" in real or "deadlock" not in found, texts
    if has_one_acquirer or real == {"race"}:
        assert found == real, texts
    elif real and not found:
        assert "blocks compete" in verdict.schedule.warnings[0], texts
    return frozenset(real), frozenset(found)


def test_semaphores_agree_with_an_exploration_of_every_interleaving():
    outcomes = {compare_with_exploration(seed)[0] for seed in range(120)}
    assert {frozenset(), frozenset({"race"}), frozenset({"deadlock"})} <= outcomes


def test_pipelines_are_proved_for_one_round_and_for_several():
    filler = "[copy i0 > s0 | nop | sem_release 0]"
    each_round = local(
        filler, "[sem_acquire 0 | nop | copy s0 > o0]", sizes=(1, 1, 1), semaphores=[0]
    )
    assert primary(each_round) == "ok"
    once = local(filler, "sem_acquire 0; nop; copy s0 > o0", sizes=(1, 1, 1), semaphores=[0])
    assert check(once).findings[0].message.startswith("with 3 pipeline rounds")
    assert primary(once | {"max_message_size": 1 << 22}) == "ok"
    assert primary(local("[copy i0:2 > o0:2]")) == "uninitialized"


def test_reused_scratch_needs_a_way_to_hold_the_filler_back():
    def staged(take, give, credit):
        blocks = [
            f"[{take} nop | copy i0 > s0 | nop | sem_release 0]",
            f"[sem_acquire 0 | nop | copy s0 > o0 | nop {give}]",
        ]
        return local(*blocks, sizes=(1, 1, 1), semaphores=[0, credit], reuse_resources=True)

    assert "above 67108864 bytes pipelines reuse scratch" in warnings(staged("", "", 0))
    assert not warnings(staged("", "", 0) | {"max_message_size": 64 << 20})
    # 64 MiB hold 16 rounds.
    assert not warnings(staged("sem_acquire 1 |", "| sem_release 1", 16))
    assert "may overwrite" in warnings(staged("sem_acquire 1 |", "| sem_release 1", 17))


@pytest.mark.parametrize("inplace", [False, True])
def test_a_claim_replaces_the_collective(inplace):
    blocks = [["wait 1; nop; copy s0 > o0"], ["put i0 > 0.s0; copy i0 > o0; nop; signal 0"]]
    document = plan("test", (1, 1, 1), blocks, inplace=inplace)
    assert "not checked" in check(document).schedule.notes[0]
    assert primary(document, collective="broadcast", root=1) == "ok"
    assert primary(document, collective="broadcast", root=0) != "ok"
    assert primary(document, collective="all_reduce") == "wrong-result"


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("get 0.i0 > o1", "which the kernel swaps"),
        ("flush 0 port", "appears to do nothing"),
        ("put i0 s0 > 0.o0 0.o1", "several buffers"),
        ("nop;" * 65, "64 ops"),
        ("cpkt i0 > s0; copy i0 > s1", "twice their offset"),
        ("copy i0:2 > s0:2; copy s1 > o1", "needs a nop"),
        ("sem_acquire 0", "starts at 1 and ends at 0"),
    ],
)
def test_quirks_of_the_kernel_are_warnings(block, expected):
    assert expected in warnings(local(block, semaphores=[1]))


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("glre g.i0 > o0", "(glre) is not an op"),
        ("signal 5", "entry 5 of the block's memory channels"),
        ("sem_release 0", "entry 0 of the rank's semaphores"),
        ("copy i0:2 > o0", "1 and 2 chunks"),
        ("copy i0 > 0.o0", "needs a local buffer"),
        ("cpkt i0 > o0", "not scratch"),
        ("pws i0 > 0.o0", "needs a port channel"),
        ("copy i0 > o0 2/2", "tb_id 2 in a group of 2"),
    ],
)
def test_an_op_that_makes_no_sense_is_malformed(block, expected):
    (finding,) = check(local(block)).findings
    assert finding.kind == "malformed"
    assert expected in finding.message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"input_chunks": 2', '"input_chunks": 1000000000', "1000000000 chunks in a buffer"),
        ('"input_chunks": 2', '"input_chunks": "2"', "Expected `int`, got `str`"),
        ('"output_chunks": 2', '"output_chunks": 1', "has 1 output_chunks, but"),
        ('"tbg_size": 2', '"tbg_size": 1000000000', "tbg_size"),
        ('"num_chunks": 1', '"num_chunks": 1048576', "steps with 1048576 pipeline rounds"),
        ('"allreduce"', '"sum"', "allowed: allreduce"),
        ('"test"', "[" * 100_000, "Expected `str`"),
        ('"inplace"', '"x": ' + "[" * 100_000, "nested too deeply"),
        ('"inplace"', '\n\n,"inplace"', "line 3"),
        ("]}]}]}", "", "truncated"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_json_is_refused_with_its_cause(old, new, expected):
    text = json.dumps(local("[copy i0 > o0 0/2 | nop]"))
    with pytest.raises(PlanError, match=expected):
        check(text.replace(old, new) if new else text[:-6])


def mangled(document, rng):
    document = copy.deepcopy(document)
    slots, containers = [], [document]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            slots.append((container, key))
            containers += [container[key]] * isinstance(container[key], dict | list)
    container, key = rng.choice(slots)
    if rng.random() < 0.3:
        del container[key]
    elif isinstance(container[key], str):
        container[key] = rng.choice([*GOOD, "pipeline", "barrier", "port", "switch", "s", "o"])
    else:
        container[key] = rng.choice([0, 1, 2, -1, 1000, 1 << 30, 1 << 70, None, [], 0.5])
    return document


def test_a_mangled_plan_gets_a_verdict_or_a_plan_error():
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        try:
            outcomes.add(primary(mangled(good(rng.choice([*GOOD])), rng)))
        except PlanError:
            outcomes.add("refused")
    assert {"ok", "malformed", "refused"} <= outcomes


def test_the_verdicts_of_the_corpus(corpus):
    with (corpus / "msccl/expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if ".json" in row["path"]]
    assert rows
    for row in rows:
        (verdict,) = check_file(corpus / "msccl" / row["path"])
        assert verdict.ok == (row["verdict"] == "ok"), row["path"]
        assert verdict.ok or verdict.findings[0].kind in row["kinds"], row["path"]

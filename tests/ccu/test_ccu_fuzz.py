"""Random input. The generators take a count, so that they can also be run for longer."""

import json
import random
from collections import Counter
from contextlib import suppress

from microcode import (
    CCL,
    EXAMPLE,
    INPUT,
    OUTPUT,
    document,
    example,
    example_log,
    gsa,
    kinds,
    op,
    rank,
    said,
    verdict_of,
    xn,
)

from plait.ccu import OPERATIONS, Instruction, encode, log, parse
from plait.ccu.forms import programs_in
from plait.ccu.listing import from_assembly
from plait.errors import PlanError

TEXT = EXAMPLE.with_suffix(".ccu").read_text()
ODDITIES = [b"\0", b"\xff", b"\n", b"[", b"]", b":", b";", b"-", b"9" * 30, b"\x1b[", "²٣".encode()]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        piece = chance.choice(
            [b"", chance.choice(ODDITIES), chance.randbytes(1), data[other : other + 90]]
        )
        data[at : at + chance.choice([0, 1, 1, 32])] = piece
    return bytes(data)


def test_damaged_files_raise_only_plan_errors(count=240, seed=1):
    chance, binary = random.Random(seed), from_assembly(TEXT).to_binary()
    samples = [
        TEXT.encode(),
        binary,
        binary.hex("\n", 32).encode(),
        "\n".join(example_log()).encode(),
    ]
    outcomes = Counter()
    for turn in range(count):
        try:
            for listing in programs_in(damaged(samples[turn % 4], chance)):
                listing.to_text()
            outcomes["read"] += 1
        except PlanError:
            outcomes["refused"] += 1
    assert len(outcomes) == 2


def test_spliced_logs_are_reported_or_right(count=40, seed=2):
    """Each rank's output is cut into blocks, as a buffer would, and the blocks are interleaved."""
    chance, lines = random.Random(seed), example_log()
    outputs = [
        "\n".join(lines[0::2]) + "\n",
        "\n".join(lines[1::2]).replace("Xn[5]", "Xn[6]") + "\n",
    ]
    truth = {one.pid: one.instructions for one in log.listings("".join(outputs))}
    torn = 0
    for _ in range(count):
        rests, text = list(outputs), ""
        while any(rests):
            which, size = chance.randrange(2), chance.randint(200, 4096)
            text, rests[which] = text + rests[which][:size], rests[which][size:]
        listings = log.listings(text) if log.is_log(text) else []
        if any(listing.damage for listing in listings):
            torn += 1
        else:
            assert all(listing.instructions == truth[listing.pid] for listing in listings)
    assert torn


def test_damaged_launches_raise_only_plan_errors(count=100, seed=3):
    chance = random.Random(seed)
    values = [None, -1, 0, 1, 2, 13, 10**9, 2**64, 1.5, "", "0x", "gather", [], [{}], {}, True]
    for _ in range(count):
        launch = node = json.loads(EXAMPLE.read_text()) | {"root": 0, "max_steps": 2000}
        while True:
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or chance.random() < 0.1:
                break
            node = node[key]
        node[key] = chance.choice(values)
        with suppress(PlanError):
            said(verdict_of(launch))


def test_damaged_programs_get_a_verdict(count=100, seed=4):
    chance, found = random.Random(seed), set()
    original = list(from_assembly(TEXT).instructions.values())
    for _ in range(count):
        program = list(original)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(program))
            name, fields = program[at]
            if chance.random() < 0.3:
                name = chance.choice(list(OPERATIONS))
                fields = {field: chance.randrange(2) for field in OPERATIONS[name].layout}
            field, (_, width) = chance.choice(list(OPERATIONS[name].layout.items()))
            flipped = fields[field] ^ 1 << chance.randrange(chance.choice([min(width, 3), width]))
            program[at] = Instruction(name, fields | {field: flipped})
        source = {"hex": b"".join(map(encode, program)).hex()}
        try:
            found |= kinds(verdict_of(example() | {"microcode": source, "max_steps": 3000}))
        except PlanError as error:
            assert "steps" in str(error)
    assert {"race", "unmatched", "out-of-bounds", "malformed"} <= found


def endings(missions):
    """Every way that missions can end, by trying all interleavings of steps and completions."""
    start = ((0,) * len(missions), 0, frozenset(), ("input", None, None))
    seen, pending, ends = {start}, [start], set()
    while pending:
        counters, flags, flying, memory = pending.pop()
        following = []
        for transfer in flying:
            fields, cells = missions[transfer[0]][transfer[1]].fields, list(memory)
            cells[fields["dstGSAId"] % 3] = (transfer, memory[fields["srcGSAId"] % 3])
            following.append(
                (counters, flags | fields["setCKEMask"], flying - {transfer}, tuple(cells))
            )
        for number, at in enumerate(counters):
            if at == len(missions[number]):
                continue
            name, fields = missions[number][at]
            if fields["waitCKEMask"] & ~flags:
                continue
            after = (
                flags & ~(fields["waitCKEMask"] * fields["clearType"]) & ~fields.get("clearMask", 0)
            )
            after |= fields["setCKEMask"] if name == "SetCKE" else 0
            issued = {(number, at)} if name.startswith("Trans") else set()
            following.append(
                (
                    (*counters[:number], at + 1, *counters[number + 1 :]),
                    after,
                    flying | issued,
                    memory,
                )
            )
        if not following:
            ends.add((counters == tuple(map(len, missions)), flags, memory))
        pending += [state for state in following if state not in seen]
        seen.update(following)
    return ends


def random_missions(chance):
    """Mostly pairs of a set and a later wait, so that many programs are correct."""
    missions = [[] for _ in range(chance.randint(2, 3))]
    flags = 0
    for _ in range(chance.randint(2, 5)):
        number = chance.randrange(len(missions))
        awaited = flags & chance.choice([0, 7, 7, chance.randrange(8)])
        sets = chance.choice([1, 2, 4, 3]) & ~awaited
        common = {"wait": (0, awaited), "clearType": int(chance.random() < 0.75)}
        flags &= ~(awaited * common["clearType"])
        source, destination = chance.choice([(0, 1), (0, 2), (2, 1), (1, 2)])
        ends = {"srcGSAId": 3 * number + source, "dstGSAId": 3 * number + destination}
        line, flags = chance.choice(
            [
                *[(op("SetCKE", sets=(0, sets), **common), flags | sets)] * 3,
                *[
                    (
                        op(
                            "TransLocMemToLocMem",
                            sets=(0, sets),
                            lengthXnId=number,
                            **ends,
                            **common,
                        ),
                        flags | sets,
                    )
                ]
                * 2,
                (op("ClearCKE", clearMask=sets, **common), flags & ~sets),
            ]
        )
        missions[number].append(line)
    chance.choice(missions).append(op("SetCKE", wait=(0, flags)))
    return missions


def test_proved_programs_end_alike_in_every_interleaving(count=250, seed=5):
    chance, outcomes = random.Random(seed), Counter()
    for _ in range(count):
        missions = random_missions(chance)
        programs = [
            [xn(n, 64), gsa(3 * n, INPUT), gsa(3 * n + 1, OUTPUT), gsa(3 * n + 2, CCL), *lines]
            for n, lines in enumerate(missions)
        ]
        verdict = verdict_of(document(rank(*programs)))
        ends = endings([[parse(line) for line in lines] for lines in missions])
        if any("reaches no output" in warning for warning in verdict.schedule.warnings):
            ends = {(has_ended, flags, memory[:2]) for has_ended, flags, memory in ends}
        is_sound = len(ends) == 1 and next(iter(ends))[:2] == (True, 0)
        assert is_sound or not verdict.ok, missions
        if not verdict.ok and kinds(verdict) <= {
            "deadlock",
            "unmatched",
        }:
            assert any(end[:2] != (True, 0) for end in ends), missions
        outcomes[verdict.ok, is_sound] += 1
    assert min(outcomes[True, True], outcomes[False, False]) > count // 10

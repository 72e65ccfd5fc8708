import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._formats import batch
from plait._formats.batch import matching
from plait._formats.schedule import Claim, Source
from plait.errors import PlanError
from plait.schedules.verdict import check_file, judge

EXAMPLE = Path(__file__).parents[2] / "examples/schedules/halo.batch"
SMALL, LARGE = 64 << 10, (64 << 10) + 1


def send(peer, size=LARGE, tag=0):
    return "send", peer, size, tag


def recv(peer, size=LARGE, tag=0):
    return "recv", peer, size, tag


def text_of(ranks):
    lines = ["plait-batch 1", f"ranks {len(ranks)}"]
    for rank, batches in enumerate(ranks):
        lines.append(f"rank {rank}")
        for items in batches:
            lines.append("batch")
            for verb, peer, size, tag in items:
                lines.append(f"{verb} {size} {'to' if verb == 'send' else 'from'} {peer} tag {tag}")
    return "\n".join(lines)


def check(pattern):
    text = pattern if isinstance(pattern, str) else text_of(pattern)
    (schedule,) = batch.read(Source(Path("p.batch"), text), Claim())
    return judge(schedule)


def primary(pattern):
    findings = check(pattern).findings
    return findings[0].kind if findings else "ok"


def send_then_receive(size, count=1):
    return [[[send(peer, size)] * count, [recv(peer, size)] * count] for peer in (1, 0)]


REAL = [
    ("ok", [[[send(1), recv(1)]], [[send(0), recv(0)]]]),
    ("ok", send_then_receive(SMALL)),
    ("deadlock", send_then_receive(LARGE)),
    ("ok", send_then_receive(SMALL, 64)),
    ("deadlock", send_then_receive(SMALL, 81)),  # Real ranks may have up to 1 MiB more credit.
    ("ok", [[[send(1, tag=1), send(1, tag=2)]], [[recv(0, tag=2)], [recv("any", tag=1)]]]),
    ("unmatched", [[[send(1, 8), send(1, 9)]], [[recv(0, 9), recv(0, 8)]]]),
    ("unmatched", [[[send(1, tag=1)]], [[recv(0, tag=2)]]]),
    ("ok", [[[send(0), recv(0), send(None)]], []]),
    ("unmatched", [[[send(0, 8)], [recv(0, 8)]], []]),
]


def run_patterns(world):
    """Per pattern, whether it ran to its end on this rank."""
    outcomes = []
    for expected, ranks in REAL:
        comm = world.split(0)
        comm.timeout = 60 if expected == "ok" else 0.2
        try:
            for items in ranks[world.rank]:
                comm.batch_send_recv(
                    (plait.Send if verb == "send" else plait.Recv)(
                        np.zeros(size, np.uint8), plait.ANY if peer == "any" else peer, tag
                    )
                    for verb, peer, size, tag in items
                )
            outcomes.append(True)
        except plait.PlaitError:
            outcomes.append(False)
        world.barrier()
        comm.abort()
    return outcomes


def test_verdicts_agree_with_real_ranks():
    assert [primary(ranks) for _, ranks in REAL] == [expected for expected, _ in REAL]
    completed = [all(ranks) for ranks in zip(*plait.spawn(run_patterns, 2), strict=True)]
    assert completed == [expected == "ok" for expected, _ in REAL]


def test_a_pattern_may_count_only_on_the_credit_that_is_always_there():
    assert primary(send_then_receive(SMALL, 65)) == "deadlock"


def can_go_wrong(ranks, small=SMALL):
    """Visits every order in which ranks post batches and messages arrive."""
    items = [
        (rank, number, *item)
        for rank, batches in enumerate(ranks)
        for number, own in enumerate(batches)
        for item in own
    ]
    # Batches posted; messages on their way; those that have arrived; posted receives.
    states, seen = [((0,) * len(ranks), (), (), ())], set()

    def fits(message, receive):
        sender, _, _, to, _, tag = items[message]
        return (
            items[receive][0] == to
            and items[receive][3] in (sender, "any")
            and items[receive][5] == tag
        )

    def without(group, one):
        return tuple(each for each in group if each != one)

    while states:
        if (state := states.pop()) in seen:
            continue
        seen.add(state)
        posted, flying, arrived, receives = state
        pair = next(((m, r) for r in receives for m in arrived if fits(m, r)), None)
        if pair:
            if items[pair[0]][4] != items[pair[1]][4]:
                return True
            states.append((posted, flying, without(arrived, pair[0]), without(receives, pair[1])))
            continue
        before = len(states)
        for message in {items[m][:1] + items[m][3:4]: m for m in reversed(flying)}.values():
            states.append((posted, without(flying, message), (*arrived, message), receives))
        busy = {items[n][0] for n in receives}
        busy |= {items[n][0] for n in flying + arrived if items[n][4] > small}
        for rank, number in enumerate(posted):
            if rank not in busy and number < len(ranks[rank]):
                new = [n for n, item in enumerate(items) if item[:2] == (rank, number)]
                states.append(
                    (
                        (*posted[:rank], number + 1, *posted[rank + 1 :]),
                        tuple(sorted([*flying, *(n for n in new if items[n][2] == "send")])),
                        arrived,
                        tuple(sorted([*receives, *(n for n in new if items[n][2] == "recv")])),
                    )
                )
        if len(states) == before and (arrived or receives):
            return True
    return False


def compare_with_brute_force(seed):
    rng = random.Random(seed)
    ranks = [[[]] for _ in range(rng.randint(2, 4))]
    sizes, tags = rng.choice([[8], [LARGE], [8, LARGE]]), rng.randint(1, 2)
    for _ in range(rng.randint(2, 6)):
        sender, receiver = rng.sample(range(len(ranks)), 2)
        size, tag = rng.choice(sizes), rng.randrange(tags)
        source = "any" if rng.random() < 0.4 else sender
        for rank, item in (sender, send(receiver, size, tag)), (receiver, recv(source, size, tag)):
            ranks[rank] += [[]] * (rng.random() < 0.6)
            ranks[rank][-1] += [item] * (rng.random() < 0.98)
    if rng.random() < 0.5:
        rng.shuffle(rng.choice(ranks))
    verdict = check(ranks)
    assert verdict.ok != can_go_wrong(ranks), text_of(ranks)
    if verdict.ok:
        assert bool(verdict.schedule.warnings) == can_go_wrong(ranks, small=-1), text_of(ranks)
    return verdict.findings[0].kind if verdict.findings else "ok"


def test_verdicts_agree_with_brute_force():
    assert set(map(compare_with_brute_force, range(200))) == {"ok", "unmatched", "deadlock"}


def test_a_deadlock_lists_its_cycle():
    (finding,) = check([[[send((r + 1) % 3)], [recv((r - 1) % 3)]] for r in range(3)]).findings
    assert finding.kind == "deadlock"
    assert [place.split(":")[1] for place in finding.locations] == ["5", "10", "15"]
    assert "rank 1, batch 1, line 12 (recv from rank 0)" in finding.message


def test_a_hang_that_only_larger_messages_cause_is_a_warning():
    verdict = check(send_then_receive(8))
    assert verdict.ok
    assert "above 65536 bytes" in verdict.schedule.warnings[0]


def test_a_receive_from_any_rank_can_take_the_message_of_a_later_one():
    verdict = check([[[recv("any")], [recv(1)]], [[send(0)]], [[send(0)]]])
    assert [finding.kind for finding in verdict.findings] == ["unmatched"] * 2
    assert "line 5 takes the message of line 10" in verdict.schedule.notes[0]


def test_a_server_for_many_ranks_needs_no_search():
    assert primary([[[recv("any")]] * 99] + [[[send(0)]]] * 99) == "ok"


def test_rounds_of_requests_and_replies_need_no_search():
    server = [[recv("any")] * 30, [send(rank) for rank in range(1, 31)]] * 3
    assert primary([server] + [[[send(0)], [recv(0)]] * 3] * 30) == "ok"


def test_a_search_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("plait._formats.batch.matching.MAX_EFFORT", 1000)
    server = [[recv("any")], [send(0, tag=1), recv(0, tag=1)]] * 30
    with pytest.raises(PlanError, match="too many ways"):
        check([server] + [[[send(0)]]] * 30)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("recv x[4:8] float32 from 1", []),
        ("recv y[0:4] float32 from 1", []),
        ("recv x[3:7] float32 from 1", ["bytes 12 to 15 of x"]),
        ("send x[15:16] to 1", ["bytes 15 to 15 of x"]),
        ("send x[2:2] to 1", []),
        ("batch\nrecv x[0:4] float32 from 1", []),
    ],
)
def test_what_is_received_into_overlaps_nothing_in_its_batch(other, expected):
    verdict = check(f"plait-batch 1\nranks 2\nrank 0\nrecv x[0:4] float32 from 1\n{other}")
    races = [finding.message for finding in verdict.findings if finding.kind == "race"]
    assert len(races) == len(expected)
    assert all(part in race for part, race in zip(expected, races, strict=True))


def test_dtypes_must_agree_and_units_are_bytes():
    head = "plait-batch 1\nranks 2\nrank 0\nsend 1 KiB to 1\nrank 1\n"
    assert primary(head + "recv 1024 from 0") == "ok"
    assert "expects 256 of int32" in check(head + "recv 256 int32 from 0").findings[0].message


def test_the_example_passes_however_it_is_typed(tmp_path):
    text = EXAMPLE.read_text().upper().replace(" ", " \t").replace("\n", " # x\r\n\r\n")
    (tmp_path / "typed").write_bytes(text.encode("utf-8-sig"))
    for path in EXAMPLE, tmp_path / "typed":
        (verdict,) = check_file(path)
        assert (verdict.ok, verdict.schedule.steps, verdict.schedule.warnings) == (True, 12, ())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("batch 1", "batch 2", "line 1: the version is '2'"),
        ("ranks 3", "ranks 1000000000", "line 3: ranks is '1000000000'; allowed: 1 to 4096"),
        ("float64", "float", "line 4: the dtype"),
        ("\nrank 2", "\nrank 1", "listed twice"),
        ("to 1", "to 3", "line 10: the peer is '3'; allowed: 0 to 2"),
        ("to 1", "to any", "the peer is 'any'"),
        ("to 1", "from 1", 'goes "to"'),
        ("[256:257]", "[257:256]", "ends before it starts"),
        ("send 1 ", "send 1000000000000 ", "more than 1099511627776 bytes"),
        ("send 1 ", "send -1 ", "line 23: cannot read"),
    ],
)
def test_a_bad_line_is_refused_with_its_number(old, new, expected):
    with pytest.raises(PlanError, match=expected):
        check(EXAMPLE.read_text().replace(old, new))


def check_mangled(seed):
    rng, words = random.Random(seed), EXAMPLE.read_text().replace("\n", " \n ").split(" ")
    odd = [
        "",
        "\n",
        "9" * 19,
        "9" * 5000,
        "-1",
        "²",
        "٣",
        "\u017fend",
        "\0",
        "[",
        "x[:]",
        "gib",
        "#",
    ]
    for _ in range(rng.randint(1, 3)):
        words[rng.randrange(len(words))] = rng.choice(rng.choice([odd, words]))
    try:
        return primary(" ".join(words))
    except PlanError:
        return "refused"


def test_only_plan_errors_escape_the_parser():
    assert {"ok", "unmatched", "refused"} <= set(map(check_mangled, range(300)))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_model_has_the_messengers_sizes():
    claims = f"""
        #include "core/p2p/matcher.hpp"
        static_assert(plait::Matcher::kEagerBytes == {matching.SMALL_BYTES});
        static_assert(plait::Matcher::kCreditBytes == {matching.CREDIT_BYTES});
        static_assert(plait::Matcher::kLeastCostBytes == {matching.LEAST_COST_BYTES});
    """
    sources = Path(__file__).parents[2] / "csrc"
    command = ["c++", "-std=c++20", "-fsyntax-only", "-I", sources, "-x", "c++", "-"]
    done = subprocess.run(command, input=claims, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr

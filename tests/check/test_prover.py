"""The prover's interface, its facts about correct plans, and its limits."""

import random
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest

from plait.algorithms import build_plan
from plait.check import check_plan, prove, prover, walk
from plait.errors import ArgumentError, PlanError
from plait.plan import Builder, TaskKind
from plait.plan.finding import MAX_ALIKE
from plait.plan.model import Table


def exchange(order):
    plan = Builder("all_reduce", 3)
    sent = {rank: rank.send(rank.input, to=rank.peers) for rank in plan.ranks}
    for rank in plan.ranks:
        parts = [rank.input if peer is rank else rank.receive(sent[peer]) for peer in plan.ranks]
        order(rank, parts)
    return plan.build()


def test_same_bits_needs_the_same_order_and_grouping():
    def grouped_on_rank_0(rank, parts):
        if rank.rank == 0:
            rank.reduce(parts[:2], rank.output)
            parts = [rank.output, parts[2]]
        rank.reduce(parts, rank.output)

    def own_first(rank, parts):
        rank.reduce(parts[rank.rank :] + parts[: rank.rank], rank.output)

    assert prove(exchange(lambda rank, parts: rank.reduce(parts, rank.output))).same_bits
    assert not prove(exchange(own_first)).same_bits
    assert not prove(exchange(grouped_on_rank_0)).same_bits


def test_synchronises():
    assert prove(build_plan("all_reduce", "ring", 4)).synchronises
    assert prove(build_plan("broadcast", "direct", 4)).synchronises
    assert not prove(build_plan("broadcast", "star", 4)).synchronises


def test_contributions_find_the_final_reduce():
    plan = build_plan("all_reduce", "ring", 4)
    contributions = prove(plan).contributions
    assert sorted(contributions[plan.tasks.kind == TaskKind.REDUCE]) == [2] * 4 + [3] * 4 + [4] * 4
    assert not contributions[plan.tasks.kind >= TaskKind.SIGNAL].any()


def test_prove_remembers_by_digest_within_bounds(monkeypatch):
    monkeypatch.setattr(prover, "REMEMBERED_PROOFS", 2)
    monkeypatch.setattr(prover, "_proofs", type(prover._proofs)())
    plans = [build_plan("barrier", "star", ranks) for ranks in (2, 3, 4)]
    report = prove(plans[0])
    assert prove(replace(plans[0], name="other")) is report
    prove(plans[1]), prove(plans[2])
    assert prove(plans[0]) is not report


def test_prove_lists_the_findings_every_time():
    plan = Builder("all_reduce", 1, name="idle").build()
    assert not check_plan(plan)
    for _ in range(2):
        with pytest.raises(PlanError, match="'idle' is not a correct all_reduce:\nwrong-result"):
            prove(plan)
    with pytest.raises(ArgumentError, match="plan is a Builder"):
        prove(Builder("barrier", 1))


def test_start_up_loads_no_file_format():
    code = (
        "import sys; from plait.check import prove; from plait.plan import Builder;"
        "prove(Builder('barrier', 1).build());"
        "sys.exit(sorted({'msgspec', 'rich', 'plait.plan.text_reader'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_error_in_the_progress_callback_stops_the_proof():
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_plan(build_plan("all_reduce", "ring", 128), interrupt)


def test_terabytes_are_proved_by_intervals():
    plan = Builder("all_reduce", 1, chunks=1 << 44, lengths="uniform")
    [rank] = plan.ranks
    rank.copy(rank.input[:-1], rank.output[:-1])
    assert "output[17592186044415] should hold" in str(check_plan(plan.build()))
    rank.copy(rank.input[-1], rank.output[-1])
    assert check_plan(plan.build())


def test_short_lived_streams_share_clock_entries(monkeypatch):
    """With an entry for each stream, these clocks would take 400 million steps to join."""
    monkeypatch.setattr(walk, "BASE_STEPS", 0)
    monkeypatch.setattr(walk, "STEPS_PER_ROW", 8)
    plan = Builder("all_reduce", 1, chunks=20_000, lengths="uniform")
    [main] = plan.ranks
    for unit in range(20_000):
        transfer = main.stream()
        main.signal(transfer)
        transfer.wait(main)
        transfer.copy(main.input[unit], main.output[unit])
        transfer.signal(main)
        main.wait(transfer)
    assert check_plan(plan.build())


@pytest.mark.parametrize(
    ("limit", "need"), [("BASE_BYTES", "MiB of memory"), ("BASE_STEPS", "steps")]
)
def test_plan_that_doubles_its_intervals_is_refused(monkeypatch, limit, need):
    monkeypatch.setattr(walk, limit, 1 << 19)
    plan = Builder("all_reduce", 1, chunks=1 << 40, lengths="uniform")
    [rank] = plan.ranks
    for power in range(40):
        rank.copy(rank.input[: 1 << power], rank.input[1 << power : 2 << power])
    with pytest.raises(PlanError, match=f"too large to prove: it needs more than .* {need}"):
        check_plan(plan.build())


def test_too_many_symbolic_chunks_are_refused():
    plan = Builder("all_reduce", 1, chunks=1 << 40)
    plan.ranks[0].copy(plan.ranks[0].input, plan.ranks[0].output)
    with pytest.raises(PlanError, match="too large to prove"):
        check_plan(plan.build())


def test_value_that_doubles_itself():
    plan = Builder("all_reduce", 1)
    [rank] = plan.ranks
    rank.copy(rank.input, rank.output)
    for _ in range(200):
        rank.reduce([rank.output, rank.output], rank.output)
    assert "rank 0 is counted 1000 times or more" in str(check_plan(plan.build()))


def test_empty_plan_on_many_ranks_gets_a_short_report():
    report = check_plan(Builder("all_to_all", 4096).build())
    assert len(report.findings) <= MAX_ALIKE + 1
    assert "not shown" in report.findings[-1].message


def damaged(owner, chance):
    """With one column changed: a wild number in it, or another length."""
    values = {field.name: getattr(owner, field.name) for field in fields(owner)}
    name = chance.choice([k for k, v in values.items() if isinstance(v, np.ndarray | Table)])
    if isinstance(values[name], Table):
        return replace(owner, **{name: damaged(values[name], chance)})
    column = values[name].tolist()
    wild = chance.choice([-(1 << 63), (1 << 63) - 1, 1 << 31, 1 << 48, -2, -1, 0, 1, 2, 3, 4])
    if not column or chance.random() < 0.1:
        return replace(owner, **{name: chance.choice([column[1:], [*column, wild], []])})
    column[chance.randrange(len(column))] = wild
    return replace(owner, **{name: column})


def test_any_column_contents_give_a_report():
    chance, kinds = random.Random(0), set()
    plans = [
        build_plan("all_reduce", "ring", 3, hosts=[0, 0, 1]),
        build_plan("all_gather", "direct", 2),
        build_plan("all_to_all", "pairwise", 2),
    ]
    plans += [
        replace(plan, collective=replace(plan.collective, lengths="uniform"), scratch_symbols=[])
        for plan in plans
    ]
    for _ in range(4000):
        plan = chance.choice(plans)
        for _ in range(chance.randint(1, 3)):
            plan = damaged(plan, chance)
            if chance.random() < 0.5:
                plan = replace(plan, slices=damaged(plan.slices, chance))
        kinds |= {finding.kind for finding in check_plan(plan).findings}
    assert kinds >= {"malformed", "out-of-bounds", "unmatched", "race", "wrong-result"}

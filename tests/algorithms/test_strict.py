"""PLAIT_DETERMINISTIC=strict."""

import numpy as np
import pytest
from reference import COMPLEX, FLOATS, assert_same, lay_out, ops_for, reduced

import plait
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import IN_RANK_ORDER
from plait.algorithms.order import reduces_in_rank_order
from plait.plan import Builder
from plait.plan.collective import REDUCING

pytestmark = pytest.mark.usefixtures("forked_ranks")

RANKS, PERIOD = 5, 61


def inexact(rank, dtype):
    real, imaginary = np.random.default_rng(rank).normal(size=(2, PERIOD))
    return (real + 1j * imaginary if dtype in COMPLEX else real).astype(dtype)


def all_results_agree(comm):
    """The same values at many positions of arrays of many sizes. Returns their reductions."""
    results = []
    for dtype in FLOATS + COMPLEX:
        for op in ops_for(dtype):
            own = inexact(comm.rank, dtype)
            first = comm.all_reduce(own.copy(), op)
            if dtype in FLOATS:
                assert_same(first, reduced([inexact(r, dtype) for r in range(comm.size)], op))
            results.append(first.tobytes())
            for count, how in ((1, "plain"), (900, "plain"), (9001, "plain"), (4099, "shared")):
                x = lay_out(comm, np.resize(own, count * comm.size), how)
                expected, context = np.resize(first, x.size), (dtype, op, count)
                part = comm.reduce_scatter(x, op, out=lay_out(comm, x[:count], how))
                assert_same(part, expected[comm.rank * count :][:count], context)
                at_root = comm.reduce(lay_out(comm, x, how), 3, op)
                if comm.rank == 3:
                    assert_same(at_root, expected, context)
                assert_same(comm.all_reduce(x, op), expected, context)
    return results


def test_bits_depend_on_the_values_alone(monkeypatch, on_hosts):
    monkeypatch.setenv("PLAIT_DETERMINISTIC", "strict")
    runs = plait.spawn(all_results_agree, RANKS) + on_hosts(all_results_agree, [0, 1, 0, 1, 1])
    monkeypatch.setenv("PLAIT_ALGORITHM", "nhr")
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "256K")
    runs += on_hosts(all_results_agree, range(RANKS))
    assert all(run == runs[0] for run in runs)


def scans_round_in_rank_order(comm):
    for dtype in FLOATS:
        inputs = [inexact(rank, dtype) for rank in range(comm.rank + 1)]
        for count in (1, 9001):
            x = np.resize(inputs[-1], count)
            assert_same(comm.scan(x.copy()), np.resize(reduced(inputs, "sum"), count))
            if (result := comm.exscan(x)) is not None:
                assert_same(result, np.resize(reduced(inputs[:-1], "sum"), count))
    with pytest.raises(plait.ArgumentError, match="strict: mesh, or a plan"):
        comm.scan(np.ones(4), algorithm="doubling")
    return comm.scan(np.ones(1, int), algorithm="doubling").item()


def test_scans_keep_the_promise(monkeypatch, on_hosts):
    monkeypatch.setenv("PLAIT_DETERMINISTIC", "strict")
    monkeypatch.setenv("PLAIT_ALGORITHM", "doubling")
    assert plait.spawn(scans_round_in_rank_order, 18) == list(range(1, 19))
    assert on_hosts(scans_round_in_rank_order, [0, 1, 0, 1, 1]) == list(range(1, 6))


def test_a_scan_in_another_order_is_noticed():
    plan = Builder("scan", 2)
    first, second = plan.ranks
    second.reduce([second.input, second.receive(first.send(first.input, to=second))], second.output)
    first.copy(first.input, first.output)
    assert plait.check_plan(plan.build())
    assert not reduces_in_rank_order(plan.build())


def one_shot(order, layout="either"):
    plan = Builder("all_reduce", 3, layout=layout)
    sent = {rank: rank.send(rank.input, to=rank.peers) for rank in plan.ranks}
    for rank in plan.ranks:
        own = rank.output if layout == "aliased" else rank.input
        parts = [own if peer is rank else rank.receive(sent[peer]) for peer in plan.ranks]
        rank.reduce([parts[index] for index in order], rank.output)
    return plan.build()


def test_what_cannot_keep_the_promise_is_refused(monkeypatch):
    monkeypatch.setenv("PLAIT_DETERMINISTIC", "strict")

    def body(comm):
        for algorithm in ("ring", "rhd", one_shot([2, 1, 0])):
            with pytest.raises(plait.ArgumentError, match="strict: one_shot, two_shot, star"):
                comm.all_reduce(np.ones(4), algorithm=algorithm)
            assert (comm.all_reduce(np.ones(4, int), algorithm=algorithm) == 3).all()
        for algorithm in ("star", one_shot([0, 1, 2]), one_shot([0, 1, 2], "aliased")):
            assert (comm.all_reduce(np.ones(4), algorithm=algorithm) == 3).all()
        assert comm.all_gather(np.ones(1), algorithm="ring").tolist() == [1, 1, 1]

    plait.spawn(body, 3)


@pytest.mark.parametrize("collective", sorted(REDUCING))
def test_the_catalog_knows_which_algorithms_reduce_in_rank_order(collective):
    for name in ALGORITHMS[collective]:
        hosts = None if name == "direct" else [0, 1, 0, 1, 1]
        plan = plait.build_plan(collective, name, 5, hosts=hosts)
        assert reduces_in_rank_order(plan) == (name in IN_RANK_ORDER), name

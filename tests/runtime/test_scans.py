"""scan and exscan against NumPy. test_collectives.py also draws them among its random calls."""

import operator
from itertools import accumulate

import numpy as np
import pytest
from reference import REDUCIBLE, assert_same, lay_out, ops_for, reduced, values

import plait
from plait.plan import Builder

pytestmark = pytest.mark.usefixtures("forked_ranks")

ALGORITHMS = [None, "mesh", "doubling"]
PYTHON = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": max,
    "min": min,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def same(got, wanted):
    assert (type(got), got) == (type(wanted), wanted)


def chain(collective, ranks):
    """Each rank hands the running sum to the next."""
    plan, lower = Builder(collective, ranks, name="chain"), []
    for rank in plan.ranks:
        message = rank.send(*lower, rank.input, to=plan.ranks[rank.rank + 1 :][:1])
        if terms := [*lower, rank.input] if collective == "scan" else lower:
            rank.reduce(terms, rank.output)
        lower = [receiver.receive(message) for receiver in message.deliveries]
    return plan.build()


@pytest.mark.parametrize("ranks", [1, 2, 6])
def test_running_sums_of_any_size_and_layout(transport, ranks, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")  # the largest size takes dozens of rounds

    def body(comm):
        for count in (0, 1, 3, 100_003):
            rows = np.random.default_rng(count).integers(1 << 40, size=(comm.size, count))
            own, sums = rows[comm.rank], rows.cumsum(axis=0)
            for algorithm in ALGORITHMS:
                for how in ("plain", "strided", "shared"):
                    x, out = lay_out(comm, own, how), lay_out(comm, -own, how)
                    result = comm.exscan(x, out=out, algorithm=algorithm)
                    assert result is (out if comm.rank else None)
                    assert_same(out, sums[comm.rank - 1] if comm.rank else -own)
                    assert comm.scan(x, out=out, algorithm=algorithm) is out
                    assert_same(out, sums[comm.rank])
                    assert_same(x, own)

                    assert comm.exscan(x, algorithm=algorithm) is (x if comm.rank else None)
                    assert_same(x, sums[comm.rank - 1] if comm.rank else own)
                    x[...] = own
                    assert comm.scan(x, algorithm=algorithm, async_op=True).wait() is x
                    assert_same(x, sums[comm.rank])

    plait.spawn(body, ranks)


def test_every_dtype_and_op():
    def body(comm):
        for dtype in REDUCIBLE:
            for op in ops_for(dtype, "scan"):
                inputs = [values(rank, 77, dtype, op) for rank in range(comm.rank + 1)]
                for algorithm in ALGORITHMS:
                    result = comm.scan(inputs[-1].copy(), op, algorithm=algorithm)
                    assert_same(result, reduced(inputs, op), (dtype, op))
                    result = comm.exscan(inputs[-1].copy(), op, algorithm=algorithm)
                    if comm.rank:
                        assert_same(result, reduced(inputs[:-1], op), (dtype, op))

    plait.spawn(body, 4)


def test_numbers_give_numbers(transport):
    def body(comm):
        integers = (2**62, 2**62 + 5, -3, 10**30)
        cases = [(integers, op) for op in PYTHON]
        cases += [
            ((0.1, 0.2, 0.3, 1e17), "sum"),
            (np.float32([0.1, 3, 7, 0.9]), "prod"),
            ((1, 2, 0.5, 2j), "sum"),  # a higher rank's type has no effect
        ]
        for numbers, op in cases:
            wanted, own = [None, *accumulate(numbers, PYTHON[op])], numbers[comm.rank]
            for algorithm in ALGORITHMS:
                same(comm.scan(own, op, algorithm=algorithm), wanted[comm.rank + 1])
                work = comm.exscan(own, op, algorithm=algorithm, async_op=True)
                same(work.wait(), wanted[comm.rank])
        out = np.array(-1)
        assert comm.exscan(10, out=out) is (out if comm.rank else None)
        assert out == (10 * comm.rank or -1)

    plait.spawn(body, 4)


def test_a_plan_of_one_s_own(transport):
    def body(comm):
        inclusive, exclusive = chain("scan", comm.size), chain("exscan", comm.size)
        assert comm.scan(np.arange(3), algorithm=inclusive).tolist() == [
            each * (comm.rank + 1) for each in range(3)
        ]
        for number in (3, 0.5):
            same(comm.scan(number, algorithm=inclusive), number * (comm.rank + 1))
            same(comm.exscan(number, algorithm=exclusive), number * comm.rank or None)
        with pytest.raises(plait.ArgumentError, match="a plan for scan on 3 ranks; allowed: one"):
            comm.exscan(1, algorithm=inclusive)

    plait.spawn(body, 3)


def test_refused_calls_leave_the_communicator_usable():
    def body(comm):
        for name in ("scan", "exscan"):
            method = getattr(comm, name)
            for x in (np.ones(2), 1, 0.5):
                with pytest.raises(plait.ArgumentError, match=f"op is 'avg'; allowed for {name}"):
                    method(x, "avg")
            with pytest.raises(plait.ArgumentError, match=f"allowed for {name}: mesh, doubling"):
                method(np.ones(2), algorithm="ring")
        x = np.ones(2)
        x.flags.writeable = False
        with pytest.raises(plait.ArgumentError, match="or pass out="):
            comm.scan(x)
        return comm.exscan(x.copy() if comm.rank else x)

    first, second = plait.spawn(body, 2)
    assert (first, second.tolist()) == (None, [1, 1])


@pytest.mark.parametrize("algorithm", ["mesh", "doubling"])
@pytest.mark.parametrize("odd_one", [("exscan", 2), ("scan", 3)])
def test_rank_0_learns_of_a_mismatch_though_it_needs_no_data(algorithm, odd_one):
    def body(comm):
        name, count = odd_one if comm.rank == 2 else ("scan", 2)
        with pytest.raises(plait.MismatchError):
            getattr(comm, name)(np.ones(count), algorithm=algorithm)

    plait.spawn(body, 3)

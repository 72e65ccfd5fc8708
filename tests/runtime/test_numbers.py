"""Python numbers and NumPy scalars, against Python's own arithmetic and NumPy's."""

import functools
import math
import operator

import ml_dtypes
import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")

PYTHON = {
    "sum": sum,
    "prod": math.prod,
    "max": max,
    "min": min,
    "avg": lambda values: sum(values) / len(values),
    "and": functools.partial(functools.reduce, operator.and_),
    "or": functools.partial(functools.reduce, operator.or_),
    "xor": functools.partial(functools.reduce, operator.xor),
}
INTEGERS = [
    (2**62, 2**62, 2**62),
    (10**10, -(10**10), 10**10 + 1),
    (2**64 - 1, -(2**63), 1),
    (10**100, 3, -(2**383)),
    (True, False, True),
    (True, 2, 3),
]


def same(got, wanted):
    assert (type(got), got) == (type(wanted), wanted)


def test_integers_are_exact(transport):
    def body(comm):
        for values in INTEGERS:
            for op, reference in PYTHON.items():
                own, wanted = values[comm.rank], reference(values)
                same(comm.all_reduce(own, op), wanted)
                same(comm.all_reduce(own, op, algorithm="ring", async_op=True).wait(), wanted)
                same(comm.reduce(own, 1, op), wanted if comm.rank == 1 else None)

    plait.spawn(body, 3)


def test_numbers_of_different_types_meet():
    def body(comm):
        for values, total in [
            ((0, 1.5, 2), 3.5),
            ((1, 0.5, 2j), 1.5 + 2j),
            ((0, np.float32(1.5), np.float32(2)), 3.5),
            ((2**62, np.int64(2**62), True), 2**63 + 1),
            ((np.float16(60000), np.float32(60000), 0.0), 120000.0),
        ]:
            same(comm.all_reduce(values[comm.rank]), total)
        assert math.isnan(comm.all_reduce([1, math.nan, 2.0][comm.rank], "max"))
        assert comm.all_gather([1, 2.5, True][comm.rank]).tolist() == [1, 2.5, 1]

    plait.spawn(body, 3)


def test_numpy_scalars_keep_their_dtype_and_reduce_as_arrays_do():
    def body(comm):
        for kind in (np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float64, np.complex64):
            x = kind(100 + comm.rank)
            for op in ("sum", "prod"):
                same(comm.all_reduce(x, op), comm.all_reduce(np.array(x), op)[()])
            same(comm.broadcast(x, 1), kind(101))
            gathered = comm.all_gather(x)
            assert (gathered.dtype, gathered.tolist()) == (kind, [100, 101])
        same(comm.all_reduce(np.float16(40000), "avg"), np.float16(40000))
        moment = np.datetime64(comm.rank, "100ms")
        same(comm.broadcast(moment, 1), np.datetime64(1, "100ms"))

    plait.spawn(body, 2)


def test_numbers_are_broadcast_and_gathered():
    def body(comm):
        for value in (7, 2**70, -0.5, 1j, True, np.float32(3)):
            for placeholder in (0, 0.0, None):
                own = value if comm.rank == 2 else placeholder
                same(comm.broadcast(own, 2), value)
                same(comm.broadcast(own, 2, async_op=True).wait(), value)
        ranks = comm.gather(comm.rank, 1)
        if comm.rank == 1:
            assert (ranks.dtype, ranks.tolist()) == (np.int64, [0, 1, 2])
        else:
            assert ranks is None
        large = [2**63, -1, 2**63 + 1]
        assert comm.all_gather(large[comm.rank]).tolist() == large

    plait.spawn(body, 3)


def test_a_result_goes_to_out_only_if_it_fits():
    def body(comm):
        total, joined = np.zeros((), np.int64), np.zeros(2, np.int32)
        assert comm.all_reduce(3, out=total) is total
        assert comm.all_gather(comm.rank + 1, out=joined) is joined
        for too_much in (2**62, 0.25):
            with pytest.raises(plait.ArgumentError, match="out has dtype int64; allowed: one that"):
                comm.all_reduce(too_much, out=total)
        return total.item(), joined.tolist(), comm.all_reduce(1)

    assert plait.spawn(body, 2) == [(6, [1, 2], 2)] * 2

"""Calls whose lengths, counts and strides change every time, against NumPy."""

import os
import tracemalloc

import numpy as np
import pytest

import plait
from plait._runtime.planning.planner import Planner

pytestmark = pytest.mark.usefixtures("forked_ranks")


def laid_out(values, rng):
    """The values in random memory: axes in any order, with gaps, and forwards or backwards."""
    order = rng.permutation(values.ndim)
    steps = rng.choice([1, 1, 2, -1, -3], values.ndim)
    memory = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize("ranks", [2, 3])
def test_random_lengths_counts_and_strides(ranks, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")  # so that many calls take several rounds

    def body(comm):
        common, own = np.random.default_rng(ranks), np.random.default_rng(comm.rank)
        rank, peer = comm.rank, (comm.rank + 1) % ranks

        def check(call, given, expected, **options):
            out = laid_out(np.zeros_like(expected), own)
            call(laid_out(given, own), out=out, **options)
            np.testing.assert_array_equal(out, expected)

        for _ in range(60):
            row = tuple(common.integers(1, 7, common.integers(3)))
            dtype = common.choice(["u1", "i2", "f4", "f8", "c16"])
            table = common.integers(2 ** common.integers(1, 12), size=(ranks, ranks))
            blocks = [[common.integers(9, size=(n, *row)).astype(dtype) for n in t] for t in table]
            counts, root = table[0].tolist(), int(common.integers(ranks))
            joined = np.concatenate(blocks[0])
            total = (joined * sum(range(1, ranks + 1))).astype(dtype)
            rows = slice(sum(counts[:rank]), sum(counts[: rank + 1]))

            check(comm.all_reduce, joined * (rank + 1), total)
            np.testing.assert_array_equal(
                comm.all_reduce(laid_out(joined * (rank + 1), own)), total
            )
            found = comm.broadcast(laid_out(joined * (rank == root), own), root)
            np.testing.assert_array_equal(found, joined)
            check(comm.all_gather, blocks[0][rank], joined, counts=counts)
            check(comm.reduce_scatter, joined * (rank + 1), total[rows], counts=table[0])
            check(comm.scatter, joined, joined[rows], root=root, counts=tuple(counts))
            check(
                comm.all_to_all,
                np.concatenate(blocks[rank]),
                np.concatenate([sent[rank] for sent in blocks]),
                send_counts=table[rank],
                recv_counts=table[:, rank],
            )
            found = laid_out(np.zeros_like(joined), own)
            sent = laid_out(joined, own)
            comm.batch_send_recv([plait.Send(sent, peer), plait.Recv(found, (rank - 1) % ranks)])
            np.testing.assert_array_equal(found, joined)

    plait.spawn(body, ranks)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16", "S3"])
def test_transposed_matrices_of_every_element_size(dtype):
    rng = np.random.default_rng(0)
    with plait.init() as comm:
        for shape in [(1024, 64), (3, 50, 40), *rng.integers(1, 300, (20, 2))]:
            values = rng.integers(100, size=shape).astype(dtype)
            x, out = np.asfortranarray(values), np.zeros(shape, dtype, order="F")[..., ::-1]
            np.testing.assert_array_equal(comm.all_gather(x), values)
            np.testing.assert_array_equal(comm.all_gather(values, out=out), values)


def test_calls_of_different_sizes_may_be_pending_together():
    def body(comm):
        arrays = [np.full(size, size) for size in range(512, 600)]
        results = plait.wait_all([comm.all_reduce(x, async_op=True) for x in arrays])
        return [(x.min(), x.max()) for x in results]

    assert plait.spawn(body, 2)[0] == [(2 * size, 2 * size) for size in range(512, 600)]


def test_python_plans_once_for_a_class_of_sizes():
    def body(comm):
        queries, select = [], Planner.select
        Planner.select = lambda self, *given: queries.append(given[0]) or select(self, *given)
        for size in range(256, 512):
            comm.all_reduce(np.ones(size))
            comm.all_gather(np.ones(size - comm.rank), counts=[size, size - 1])
        return [query.collective for query in queries]

    assert plait.spawn(body, 2)[0] == ["all_reduce", "all_gather"]


def test_lengths_that_differ_within_a_class_are_a_mismatch():
    def body(comm):
        comm.all_reduce(np.ones(300))
        with pytest.raises(plait.MismatchError, match=r"count 300.*count 301"):
            comm.all_reduce(np.ones(300 + comm.rank))

    plait.spawn(body, 2)


def resident_bytes():
    with open("/proc/self/statm") as file:  # noqa: PTH123
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_strided_array_is_never_copied_whole():
    def body(comm):
        x = np.ones((4000, 2000), order="F")
        before = resident_bytes()
        tracemalloc.start()
        comm.all_reduce(x)
        comm.send(x, 1) if comm.rank == 0 else comm.recv(x, 0)
        assert tracemalloc.get_traced_memory()[1] + resident_bytes() - before < x.nbytes / 3
        return x.min(), x.max()

    assert plait.spawn(body, 2) == [(2, 2)] * 2

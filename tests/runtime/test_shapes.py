"""Ranks whose arrays have equally many elements, in shapes that do or do not agree."""

import numpy as np
import pytest

import plait
from plait.algorithms import ALGORITHMS

pytestmark = pytest.mark.usefixtures("forked_ranks")


def mismatch(world, call):
    """The error, which the ranks that could do without the odd one get from their next call."""
    comm = world.split(0)
    with pytest.raises(plait.MismatchError) as caught:
        call(comm)
        comm.barrier()
    comm.close()
    return str(caught.value)


def test_no_rank_finishes_a_reduction_while_two_others_differ(transport):
    def body(world):
        shape = [(6,), (2, 3), (6, 1), (3, 2)][world.rank]
        for algorithm in ALGORITHMS["all_reduce"]:
            with world.split(0) as comm, pytest.raises(plait.MismatchError) as caught:
                comm.all_reduce(np.ones(shape), algorithm=algorithm)
            assert "rank 1 has shape (2, 3)" in str(caught.value)
            assert "rank 3 has shape (3, 2)" in str(caught.value)

    plait.spawn(body, 4)


def test_every_operation_compares_shapes(transport):
    def body(world):
        rank = world.rank
        x = np.ones((4, 6) if rank else (6, 4))
        shared = world.empty((64, 32) if rank else (32, 64))
        rows = len(x)
        for call in (
            lambda comm: comm.all_reduce(shared),
            lambda comm: comm.all_reduce(x, async_op=True).wait(),
            lambda comm: comm.reduce(x, 0),
            lambda comm: comm.broadcast(x, 0),
            lambda comm: comm.all_gather(x),
            lambda comm: comm.all_gather(x, counts=[rows, rows]),
            lambda comm: comm.gather(x, 0),
            lambda comm: comm.gather(x, 0, algorithm="ring"),
            lambda comm: comm.scatter(None if rank else np.ones((12, 4)), 0, out=x),
            lambda comm: comm.reduce_scatter(x),
            lambda comm: comm.reduce_scatter(np.ones((2, 4) if rank else (4, 2))),
            lambda comm: comm.all_to_all(x),
            lambda comm: comm.all_to_all(
                x, send_counts=[rows // 2] * 2, recv_counts=[rows // 2] * 2
            ),
            lambda comm: comm.all_reduce(np.ones((2, 2, 2, *x.shape))),
        ):
            assert "has shape" in mismatch(world, call)
        text = mismatch(world, lambda comm: comm.recv(x, 0) if rank else comm.send(x, 1))
        assert "rank 0 sends shape (6, 4), but rank 1 expects shape (4, 6)" in text

    plait.spawn(body, 2)


def test_a_repeated_call_still_compares_shapes():
    def body(world):
        def call(comm):
            x = np.ones((2, 3))
            for last in (False, False, True):
                y = np.ones((3, 2)) if last and comm.rank else x
                comm.recv(y, 0) if comm.rank else comm.send(y, 1)

        assert "expects shape (3, 2)" in mismatch(world, call)

    plait.spawn(body, 2)


def test_flat_arrays_axes_of_one_and_counted_axes_match():
    def body(comm):
        rank = comm.rank
        for shapes in ([(2, 3), (6,), (1, 6)], [(2, 3), (1, 2, 3), (2, 1, 3, 1)]):
            x = np.ones(shapes[rank])
            assert comm.all_reduce(x).sum() == 18
            assert comm.all_gather(x).size == 18
            for algorithm in ("star", "ring"):
                comm.gather(x, 1, algorithm=algorithm)
            y = np.empty_like(x)
            comm.batch_send_recv([plait.Send(x, (rank + 1) % 3), plait.Recv(y, (rank - 1) % 3)])
            assert (y == 3).all()

        counts = [0, 1, 4]
        block, whole = np.ones((counts[rank], 2, 3)), np.ones((5, 2, 3))
        assert comm.all_gather(block, counts=counts).shape == whole.shape
        assert comm.reduce_scatter(whole, counts=counts).shape == block.shape
        # Off the root, a rank need not know the counts.
        comm.gather(block, 0, counts=None if rank else counts)
        comm.scatter(None if rank else whole, 0, out=block, counts=None if rank else counts)
        assert comm.all_to_all(whole, send_counts=counts).shape == (3 * counts[rank], 2, 3)
        comm.scatter(None if rank else np.ones((3, 2, 3)), 0, out=np.empty((2, 3)))

    plait.spawn(body, 3)

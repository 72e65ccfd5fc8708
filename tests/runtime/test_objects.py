"""Python objects of every size, in collectives and messages."""

import tracemalloc

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")


def objects(seed):
    """Pickles on both sides of each size at which the protocol changes, and large buffers."""
    rng = np.random.default_rng(seed)
    yield None
    for size in (*range(225, 245, 3), *range(480, 500, 3), 65_500, 65_536, 300_000):
        yield rng.bytes(size + seed)
    large = rng.random((300, 100 + seed))
    yield {"c": large, "fortran": large.T.copy("F"), "strided": large[:, ::2], "small": large[0]}
    yield [bytearray(rng.bytes(70_001)), rng.integers(9, size=70_003, dtype="u1"), large]
    yield large if seed == 1 else "small"


def test_collectives():
    def body(comm):
        for turn, everyone in enumerate(zip(*map(objects, range(comm.size)), strict=True)):
            own, root = everyone[comm.rank], turn % comm.size
            np.testing.assert_equal(comm.broadcast_object(own, root), everyone[root])
            np.testing.assert_equal(comm.all_gather_object(own), list(everyone))
            expected = list(everyone) if comm.rank == root else None
            np.testing.assert_equal(comm.gather_object(own, root), expected)

    plait.spawn(body, 3)


def test_messages():
    def body(comm):
        right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
        for tag, (own, expected) in enumerate(zip(objects(comm.rank), objects(left), strict=True)):
            work = comm.send_object(own, right, tag, async_op=True)
            if tag % 2:
                found, status = comm.recv_object(left, plait.ANY, status=True)
                assert (status.source, status.tag, status.dtype) == (left, tag, "object")
            else:
                found = comm.recv_object(plait.ANY, tag, async_op=True).wait()
            np.testing.assert_equal(found, expected)
            work.wait()
        assert comm.send_object(1, None) is comm.recv_object(None) is None

    for ranks in (1, 3):
        plait.spawn(body, ranks)


def test_a_large_array_is_not_copied_by_pickle_and_arrives_as_the_receivers_own():
    def body(comm):
        x = np.ones(2_000_000)
        tracemalloc.start()
        if comm.rank == 0:
            comm.send_object({"x": x}, 1)
            comm.broadcast_object([x], 0)
            assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
            received = []
        else:
            received = [comm.recv_object(0)["x"], comm.broadcast_object(None, 0)[0]]
        for array in [*received, *comm.all_gather_object(x)]:
            assert array.flags.aligned
            array += 1
            assert (array == 2).all()
        assert (x == 1).all()

    plait.spawn(body, 2)


def test_an_object_does_not_match_an_array():
    def body(comm):
        if comm.rank:
            return comm.send(np.zeros(8, np.uint8), 0)
        with pytest.raises(plait.MismatchError, match=r"uint8.*object"):
            comm.recv_object(1)
        return None

    plait.spawn(body, 2)


class FailsToLoad:
    def __reduce__(self):
        return int, ("no number",)


def test_a_failure_to_pickle_or_unpickle_leaves_the_communicator_usable():
    def body(comm):
        peer = 1 - comm.rank
        with pytest.raises(plait.ArgumentError, match="what pickle can write"):
            comm.send_object((n for n in "a"), peer)
        for padding in (b"", bytes(100_000)):
            work = comm.send_object([FailsToLoad(), padding], peer, async_op=True)
            with pytest.raises(ValueError, match="no number"):
                comm.recv_object(peer)
            with pytest.raises(ValueError, match="no number"):
                comm.all_gather_object([FailsToLoad(), padding])
            work.wait()
        return comm.all_gather_object(comm.rank)

    assert plait.spawn(body, 2) == [[0, 1]] * 2

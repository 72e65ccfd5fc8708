"""Arrays from `comm.empty`: many of them, and across a fork."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


def heap_bytes(comm):
    return os.fstat(comm._endpoint.process.native.heap_fd).st_blocks * 512


@contextmanager
def child(afterwards):
    """A forked child that runs `afterwards` once the block has ended, and must return true."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.dup2(reader, 0)
            os.closerange(3, 4096)  # as a daemon does
            os.read(0, 1)
            os._exit(0 if afterwards() else 1)
        finally:
            os._exit(2)
    try:
        yield
    finally:
        os.close(reader), os.close(writer)
        status = os.waitpid(pid, 0)[1]
    assert status == 0


def test_large_arrays_of_any_size_keep_their_own_memory():
    """They start at a huge page, so the heap has gaps between them, which later ones fill."""

    def body(comm):
        rng, arrays = np.random.default_rng(0), {}
        for turn in range(1, 40):
            x = arrays[turn] = comm.empty(int(rng.integers(1 << 19, 7 << 20)), np.uint8)
            x[:] = turn
            comm.all_reduce(x)
            if len(arrays) > 5:
                del arrays[rng.choice(list(arrays))]
            assert all(x.min() == x.max() == 2 * made for made, x in arrays.items())

    plait.spawn(body, 2)


def test_many_small_arrays_share_mappings_and_never_memory():
    def body(comm):
        rng, kept = np.random.default_rng(0), {}
        for number in range(90_000):
            kept[number] = comm.empty(int(rng.choice([0, 1, 4, 9, 100])), np.int32)
            kept[number][:] = number
            if number % 5 == 0:
                kept.pop(int(rng.integers(number + 1)), None)
        assert len(kept) > 70_000
        assert all((array == number).all() for number, array in kept.items())
        assert len(Path("/proc/self/maps").read_text().splitlines()) < 2000
        neighbours = [comm.empty(1500) for _ in range(3)]
        for array in neighbours:
            array[:] = 1
        comm.all_reduce(neighbours[1], algorithm="direct")
        assert [array.mean() for array in neighbours] == [1, 2, 1]
        del kept, array, neighbours
        return heap_bytes(comm)

    assert max(plait.spawn(body, 2)) <= os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("size", [4, 1000, 1 << 18])
@pytest.mark.parametrize("closes", [False, True])
def test_what_a_child_inherits_stays_until_the_child_has_ended(size, closes):
    def body(comm):
        arrays = {"old": comm.empty(size)}
        arrays["old"][:] = 7

        def read_and_overwrite():
            intact = (arrays["old"] == 7).all()
            arrays["old"][:] = -1
            return intact

        with child(read_and_overwrite):
            new_owner = plait.init() if not closes else comm.close() or plait.init()
            del arrays["old"]
            new = new_owner.empty(size)
            new[:] = 3
        assert (new == 3).all()
        del new
        return heap_bytes(new_owner)

    def alone(comm):
        with plait.init() as own:
            comm.close()
            return body(own)

    assert plait.spawn(alone, 1)[0] <= os.sysconf("SC_PAGESIZE")


def test_a_child_s_own_arrays_and_its_drops_leave_the_parent_s_alone():
    def body(comm):
        arrays = [comm.empty(10), comm.empty(10_000)]

        def drop_and_allocate():
            arrays.clear()
            for size in (10, 10_000):
                plait.init(rank=0, size=1).empty(size)[:] = -1
            return True

        with child(drop_and_allocate):
            arrays += [comm.empty(10), comm.empty(10_000)]
            for array in arrays:
                array[:] = 5
        return all((array == 5).all() for array in arrays)

    assert plait.spawn(body, 1) == [True]

"""`agree` and `shrink`, with ranks that leave at chosen places.

An abort or a shrink fails a peer that is still in the collective before it, so tests agree first.
"""

import os
import threading
import time

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


@pytest.fixture(params=["shm", "tcp"], autouse=True)
def transport(request, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", request.param)


def test_without_a_failure():
    def body(comm):
        answers = [comm.agree(), comm.agree(comm.rank != 1), comm.agree("yes"), comm.all_reduce(1)]
        with pytest.raises(plait.ArgumentError, match="flag is"):
            comm.agree(np.ones(2))
        assert comm.agree(True)
        same = comm.shrink()
        with pytest.raises(plait.PeerLostError, match="has revoked"):
            comm.barrier()
        return answers, same.all_gather_object(comm.rank), comm.agree(True)

    assert plait.spawn(body, 3) == [([True, False, True, 3], [0, 1, 2], True)] * 3


def test_one_rank():
    def body(comm):
        return comm.agree(True), comm.agree(False), comm.shrink().shrink().all_reduce(5)

    assert plait.spawn(body, 1) == [(True, False, 5)]


@pytest.mark.parametrize("how", ["close", "abort"])
def test_a_rank_that_leaves_is_lost(how):
    def body(comm):
        other = comm.split(0)  # so that rank 0's process still answers
        assert comm.agree(True)
        if comm.rank == 0:
            getattr(comm, how)()
            with pytest.raises(plait.PlaitError, match="closed"):
                comm.agree(True)
            return other.barrier()
        answers = comm.agree(True), comm.agree(comm.rank != 2)
        with pytest.raises(plait.PeerLostError) as caught:
            comm.barrier()
        rest = comm.shrink().all_gather_object(comm.rank)
        other.barrier()
        return answers, caught.value.ranks, rest

    assert plait.spawn(body, 4)[1:] == [((True, False), (0,), [1, 2, 3])] * 3


def test_a_rank_that_shrinks_says_no_to_those_that_agree():
    def body(comm):
        if comm.rank == 3:
            return comm.abort()
        answer = comm.agree(True) if comm.rank else False
        return answer, comm.shrink().all_reduce(1)

    assert plait.spawn(body, 4)[:3] == [(False, 3)] * 3


def test_shrinking_ends_the_waits_of_ranks_that_have_lost_nobody():
    def body(comm):
        row = comm.split(comm.rank // 2)
        assert comm.agree(True)
        if comm.rank == 0:
            return row.abort(), comm.abort()
        try:
            row.barrier()
            comm.recv_object(1) if comm.rank == 2 else comm.barrier()
        except plait.PeerLostError:
            survivors = comm.shrink()
        return survivors.split(survivors.rank % 2).all_gather_object(comm.rank), row.shrink().size

    assert plait.spawn(body, 4)[1:] == [([1, 3], 1), ([2], 2), ([1, 3], 2)]


def test_a_late_rank_is_waited_for_unless_a_timeout_is_set():
    def body(comm):
        time.sleep(0.6 * (comm.rank == 0))
        comm = comm.shrink()
        comm.barrier()
        assert comm.agree(True)
        comm.timeout = 1
        time.sleep(2.5 * (comm.rank == 0))
        try:
            survivors = comm.shrink()
        except plait.PeerLostError as error:
            return str(error)
        return comm.size, survivors.all_gather_object(comm.rank), survivors.timeout

    first, *others = plait.spawn(body, 3)
    assert "given up rank 0" in first
    assert others == [(3, [1, 2], 1)] * 2


def test_shrinking_again_and_again_leaves_nothing_behind():
    def body(comm):
        counts = []
        for _ in range(2):
            for _ in range(15):
                comm = comm.shrink()
                comm.barrier()
                assert comm.agree(True)
            time.sleep(0.3)  # When two ranks dial each other, one connection closes a moment later.
            counts.append((len(os.listdir("/proc/self/fd")), threading.active_count()))  # noqa: PTH208
            assert comm.agree(True)
        return counts

    for early, late in plait.spawn(body, 3):
        assert late == early

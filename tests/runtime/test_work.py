"""async_op, and several threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")


def test_work_finishes_with_nobody_waiting():
    def body(comm):
        x, y = np.ones(3_000_000), np.zeros(500_000)
        works = [
            comm.all_reduce(x, async_op=True),
            comm.recv(y, 1 - comm.rank, async_op=True),
            comm.send(np.ones_like(y), 1 - comm.rank, async_op=True),
        ]
        deadline = time.monotonic() + 30
        while (x.min(), y.min()) != (2, 1):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert [work.wait() for work in works[1:]] == [1 - comm.rank, None]
        assert works[0].wait() is works[0].wait() is x
        assert all(work.done() for work in works)

    plait.spawn(body, 2)


def test_callbacks_run_once_and_in_order():
    def body(comm):
        seen, last = [], threading.Event()
        if comm.rank:
            comm.recv(np.empty(0), 0)
        works = [comm.all_reduce(number, async_op=True) for number in range(20)]
        for work in works:
            work.add_done_callback(lambda done: seen.append(done.wait()))
        works[-1].add_done_callback(lambda _: last.set())
        if comm.rank == 0:
            assert not works[0].done()
            comm.send(np.empty(0), 1)
        assert last.wait(30)
        comm.close()
        return seen

    in_order, _ = plait.spawn(body, 2)
    assert in_order == list(range(0, 40, 2))


def test_communicators_progress_independently():
    """The ranks wait in opposite orders, so one thread must keep both going."""

    def body(comm):
        first, second = comm.split(0), comm.split(0)
        if comm.rank:
            first, second = second, first
        x, y = np.ones(1_000_000), np.ones(1_000_000)
        work = first.all_reduce(x, async_op=True)
        second.all_reduce(y)
        return work.wait().min(), y.min()

    assert plait.spawn(body, 2) == [(2, 2)] * 2


def test_threads_share_a_communicator():
    def body(comm):
        def chat(tag):
            for turn in range(150):
                x, y = np.full(turn * 100, tag), np.empty(turn * 100, int)
                peer = 1 - comm.rank
                comm.batch_send_recv([plait.Send(x, peer, tag), plait.Recv(y, peer, tag)])
                assert (y == tag).all()

        with ThreadPoolExecutor(3) as pool:
            chats = [pool.submit(chat, tag) for tag in range(3)]
            for turn in range(150):
                assert (comm.all_reduce(np.full(turn * 500, turn)) == 2 * turn).all()
            for each in chats:
                each.result()

    plait.spawn(body, 2)


def test_a_work_carries_its_error():
    def body(comm):
        called = threading.Event()
        work = comm.all_reduce(np.ones(3 + comm.rank), async_op=True)
        work.add_done_callback(lambda _: called.set())
        assert called.wait(30)
        assert work.done()
        with pytest.raises(plait.MismatchError, match="count 3"):
            work.wait()

    plait.spawn(body, 2)


def test_closing_finishes_sends_and_drops_receives():
    def body(comm):
        x = np.full(2_000_000, comm.rank)
        if comm.rank:
            time.sleep(0.3)
            comm.recv(x, 0)
            return x.max()
        comm.send(x, 1, async_op=True)
        never = comm.recv(np.empty(1), 1, async_op=True)
        comm.close()
        with pytest.raises(plait.PlaitError, match="closed"):
            never.wait()
        return 0

    assert plait.spawn(body, 2) == [0, 0]

"""Messages as MPI matches them: wildcards, probes, status, cancelling and shorter messages."""

import time

import numpy as np
import pytest

import plait
from plait import ANY, Status

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")

SIZES = [0, 3, 9000, 300_000]  # the last waits for its receive


def test_any_tag_takes_one_senders_messages_in_their_order():
    tags = [5, -2, 5, 2**40, 0, 1, 1, 7]
    sizes = (SIZES * 2)[::-1]

    def body(comm):
        if comm.rank:
            sent = [np.full(size, at, np.int32) for at, size in enumerate(sizes)]
            works = [comm.send(x, 0, tag, async_op=True) for x, tag in zip(sent, tags, strict=True)]
            comm.barrier()
            return plait.wait_all(works)
        comm.barrier()
        for at, (size, tag) in enumerate(zip(sizes, tags, strict=True)):
            expected, x = Status(1, tag, size, 4 * size, "int32"), np.full(size, -1, np.int32)
            assert comm.probe() == comm.probe(1, tag) == expected
            assert comm.recv(x, ANY if at % 2 else 1, ANY, status=True) == expected
            assert (x == at).all()
        assert comm.probe(block=False) is None
        return None

    plait.spawn(body, 2)


def test_any_source_takes_messages_in_the_order_of_arrival():
    def body(comm):
        for sender in (3, 1, 2):
            if comm.rank == sender:
                comm.send(np.array([sender]), 0, tag=sender)
            elif comm.rank == 0:
                comm.probe(sender)
            comm.barrier()
        return [comm.recv(np.empty(1, int), ANY, ANY) for _ in range(3 * (comm.rank == 0))]

    assert plait.spawn(body, 4)[0] == [3, 1, 2]


def test_a_message_goes_to_the_first_receive_that_takes_it():
    patterns = [(1, 9), (ANY, 4), (1, ANY), (1, 4), (ANY, ANY), (ANY, 4)]

    def body(comm):
        if comm.rank:
            comm.barrier()
            for at, tag in enumerate([4, 4, 4, 9, 4, 4]):
                comm.send(np.array([at]), 0, tag)
            return None
        found = np.empty((len(patterns), 1), int)
        works = [
            comm.recv(x, *each, async_op=True) for x, each in zip(found, patterns, strict=True)
        ]
        comm.barrier()
        plait.wait_all(works)
        return found.ravel().tolist(), [work.status.tag for work in works]

    assert plait.spawn(body, 2)[0] == ([3, 0, 1, 2, 4, 5], [9, 4, 4, 4, 4, 4])


def test_polling_with_probe_finds_a_late_message():
    def body(comm):
        if comm.rank:
            time.sleep(0.1)
            return comm.send(np.arange(6.0).reshape(2, 3), 0, 8)
        assert comm.probe(None) is None
        while (status := comm.probe(block=False)) is None:
            time.sleep(0.001)
        assert comm.probe(1, 7, block=False) is None
        x = np.empty(status.count, status.dtype)
        comm.recv(x, status.source, status.tag)
        return x.tolist()

    assert plait.spawn(body, 2)[0] == [0, 1, 2, 3, 4, 5]


def test_a_probe_for_a_rank_that_has_left_is_an_error():
    def body(comm):
        if comm.rank == 0:
            with pytest.raises(plait.PeerLostError, match="rank 1"):
                comm.probe(1)

    plait.spawn(body, 2)


@pytest.mark.parametrize("step", [1, 3])
def test_a_shorter_message_fills_the_start_on_request(step):
    def body(comm):
        for size in SIZES:
            if comm.rank:
                comm.send(np.arange(size), 0)
                continue
            memory = np.full(400_000 * step, -1)
            expected = memory.copy()
            expected[::step][:size] = np.arange(size)
            assert comm.recv(memory[::step], 1, up_to=True, status=True).count == size
            np.testing.assert_array_equal(memory, expected)

    plait.spawn(body, 2)


@pytest.mark.parametrize(
    ("sent", "words"), [(np.ones(5), "count 5"), (np.ones(2, "f4"), "float32")]
)
def test_a_longer_message_or_another_dtype_is_still_a_mismatch(sent, words):
    def body(comm):
        if comm.rank:
            return comm.send(sent, 0)
        x = np.zeros(4)
        with pytest.raises(plait.MismatchError, match=words):
            comm.recv(x, 1, up_to=True)
        return x.tolist()

    assert plait.spawn(body, 2)[0] == [0] * 4


def test_a_cancelled_receive_leaves_its_message_to_the_next():
    def body(comm):
        if comm.rank:
            comm.barrier()
            work = comm.send(np.ones(300_000), 0, async_op=True)
            assert not work.cancel()
            return work.wait()
        first, second, called = np.zeros(300_000), np.zeros(300_000), []
        works = [comm.recv(x, 1, async_op=True) for x in (first, second)]
        works[0].add_done_callback(called.append)
        assert works[0].cancel()
        assert (works[0].done(), works[0].wait(), works[0].status) == (True, None, None)
        comm.barrier()
        assert works[1].wait() == 1
        assert not works[1].cancel()
        assert [work.cancelled() for work in works] == [True, False]
        assert called == works[:1]
        return first.max(), second.min()

    assert plait.spawn(body, 2)[0] == (0, 1)


def test_a_cancel_that_races_with_its_message_loses_nothing():
    def body(comm):
        x = np.empty(1, int)
        for turn in range(300):
            comm.barrier()
            if comm.rank:
                comm.send(np.array([turn]), 0)
                continue
            work = comm.recv(x, 1, async_op=True)
            comm.recv(x, 1) if work.cancel() else work.wait()
            assert x[0] == turn

    plait.spawn(body, 2)


def test_wait_any_returns_the_one_that_is_done_whichever_communicator_has_it():
    def body(comm):
        other = comm.split(0)
        if comm.rank:
            for sender, tag in ((other, 2), (comm, 0), (other, 1)):
                time.sleep(0.02)
                sender.send(np.array([tag]), 0, tag)
                comm.barrier()
            return None
        waiting = [
            receiver.recv(np.empty(1, int), 1, tag, async_op=True)
            for tag, receiver in enumerate([comm, other, other])
        ]
        order = []
        while waiting:
            order.append(waiting.pop(plait.wait_any(waiting)).status.tag)
            comm.barrier()
        return order

    assert plait.spawn(body, 2)[0] == [2, 0, 1]


def test_wait_any_outlives_a_peer_that_it_does_not_need():
    def body(comm):
        if comm.rank == 2:
            time.sleep(0.5)
            comm.send(np.ones(1), 0)
        elif comm.rank == 0:
            works = [comm.recv(np.empty(1), peer, async_op=True) for peer in (ANY, 2)]
            assert plait.wait_any(works) == 0
            assert works[1].cancel()

    plait.spawn(body, 3)


def test_wait_any_returns_a_work_that_has_failed():
    def body(comm):
        works = [comm.all_reduce(np.ones(2 + comm.rank), async_op=True)]
        assert plait.wait_any(works) == 0
        with pytest.raises(plait.MismatchError):
            plait.wait_all(works)

    plait.spawn(body, 2)


def test_the_waits_take_only_works():
    with plait.init() as comm:
        works = (comm.all_reduce(number, async_op=True) for number in (1, 2))
        assert plait.wait_all(works) == [1, 2]
        assert plait.wait_all([]) == []
        with pytest.raises(plait.ArgumentError, match="empty"):
            plait.wait_any([])
        for wait in (plait.wait_all, plait.wait_any):
            with pytest.raises(plait.ArgumentError, match=r"works\[1\] is of type NoneType"):
                wait([comm.barrier(async_op=True), None])

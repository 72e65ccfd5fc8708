"""send, recv and batch_send_recv."""

import time

import numpy as np
import pytest
from reference import MOVABLE, assert_same, values

import plait
from plait import Recv, Send

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")

SIZES = [0, 1, 1000, 65_536, 65_537, 3_000_001]


def test_messages_of_every_size_and_dtype():
    def body(comm):
        cases = [(size, np.uint8) for size in SIZES] + [(7, dtype) for dtype in MOVABLE]
        for size, dtype in cases:
            sent = values(size, size, dtype)
            if comm.rank == 0:
                assert comm.send(sent, 1) is None
            else:
                received = np.empty(2 * size, dtype)[::2]
                assert comm.recv(received, 0) == 0
                assert_same(received, sent)

    plait.spawn(body, 2)


def test_one_tag_keeps_its_order_and_other_tags_overtake():
    def body(comm):
        messages = [
            (tag, values([abs(tag), n], n, np.uint8)) for tag in (5, -6, 2**40) for n in SIZES
        ]
        if comm.rank == 0:
            for work in [comm.send(data, 1, tag, async_op=True) for tag, data in messages]:
                work.wait()
        else:
            for tag, data in sorted(messages, key=lambda message: -message[0]):
                received = np.empty_like(data)
                comm.recv(received, 0, tag)
                assert_same(received, data)

    plait.spawn(body, 2)


def test_any_source_reports_the_sender():
    def body(comm):
        if comm.rank:
            for size in (1, 100_000):
                comm.send(np.full(size, comm.rank), 0, tag=size)
            return None
        seen = []
        for size in (1, 1, 1, 100_000, 100_000, 100_000):
            x = np.empty(size, int)
            source = comm.recv(x, plait.ANY, size, async_op=size > 1)
            seen.append(source.wait() if size > 1 else source)
            assert (x == seen[-1]).all()
        return sorted(seen)

    assert plait.spawn(body, 4)[0] == [1, 1, 2, 2, 3, 3]


def test_receives_match_in_posting_order_across_any_and_named():
    def body(comm):
        if comm.rank:
            comm.barrier()
            for number in range(4):
                comm.send(np.array(number), 0)
            return None
        slots = np.zeros((4, 1), int)
        peers = [1, plait.ANY, plait.ANY, 1]
        works = [comm.recv(x, peer, async_op=True) for x, peer in zip(slots, peers, strict=True)]
        comm.barrier()
        return [work.wait() for work in works], slots.ravel().tolist()

    assert plait.spawn(body, 2)[0] == ([1] * 4, [0, 1, 2, 3])


def test_a_sender_that_runs_far_ahead_loses_nothing():
    def body(comm):
        x = np.empty(2000, int)
        for number in range(3000):
            if comm.rank == 0:
                x[:] = number
                comm.send(x, 1)
            else:
                time.sleep(0.2 * (number == 0))
                comm.recv(x, 0)
                assert x[0] == x[-1] == number

    plait.spawn(body, 2)


def test_none_is_nobody_and_a_rank_may_send_to_itself():
    with plait.init() as comm:
        x, y = np.arange(100_000), np.zeros(100_000, int)
        assert comm.send(x, None) is comm.recv(y, None) is comm.batch_send_recv([]) is None
        assert comm.recv(y, None, async_op=True).wait() is None
        comm.send(x, 0)
        x += 1
        assert comm.recv(y, 0) == 0
        assert_same(y, x - 1)


@pytest.mark.parametrize("ranks", [2, 5])
def test_batches_never_deadlock(ranks):
    """Several items per peer and tag, self-sends, empty and huge items, and ranks with none."""

    def body(comm):
        for seed in range(25):
            rng = np.random.default_rng(seed)
            sends, receives, expected = [], [], []
            for index in range(rng.integers(1, 14)):
                sender, receiver, tag = map(int, rng.integers((ranks, ranks, 2)))
                size = rng.choice([*SIZES, 20_000_000 if seed == 3 else 5])
                if comm.rank not in (sender, receiver):
                    continue
                data = values([seed, index], size, np.uint8)
                if comm.rank == sender:
                    sends.append(Send(data, receiver, tag))
                if comm.rank == receiver:
                    receives.append(Recv(np.empty_like(data), sender, tag))
                    expected.append(data)
            if sends or receives:
                comm.batch_send_recv(sends + receives if seed % 2 else receives + sends)
            for item, data in zip(receives, expected, strict=True):
                assert_same(item.x, data, seed)

    plait.spawn(body, ranks)


def test_a_batch_is_validated_before_anything_moves():
    def body(comm):
        other, x, y = 1 - comm.rank, np.zeros(4), np.zeros((2, 2))
        stray = Send(np.ones(4), other)
        for items, error, text in [
            ([stray, Send(x, 2)], plait.ArgumentError, r"items\[1\].peer is 2"),
            ([stray, (x, other)], plait.ArgumentError, r"items\[1\] is of type tuple"),
            ([stray, Recv(b"text", other)], plait.ArgumentError, "read-only"),
            ([stray, Recv(x, other), Recv(x[2:], other)], plait.ArgumentError, "overlaps"),
            ([Send(x, other), Recv(x, other)], plait.ArgumentError, "overlaps"),
            ([stray, Send(x, comm.rank)], plait.ArgumentError, "itself"),
            ([stray, Send(x, comm.rank), Recv(y[0], comm.rank)], plait.MismatchError, "count 4"),
        ]:
            with pytest.raises(error, match=text):
                comm.batch_send_recv(items)
        comm.batch_send_recv([Send(x + 5, other), Recv(x, other), Send(x, None)])
        columns = [Recv(y[:, 0], other), Recv(y[:, 1], other)]
        comm.batch_send_recv([*columns, Send(x[:2], other), Send(x[:2] + 1, other)])
        return y.tolist()

    assert plait.spawn(body, 2) == [[[5, 6], [5, 6]]] * 2


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ((4, "int32"), (5, "int32")),
        ((0, "int32"), (1, "int32")),
        ((4, "int32"), (4, "float32")),
        ((500_000, "int8"), (499_999, "int8")),
    ],
)
def test_a_message_that_does_not_fit_is_a_mismatch(sent, expected):
    def body(comm):
        x = np.zeros(*expected)
        with pytest.raises(plait.MismatchError) as caught:
            comm.recv(x, 0) if comm.rank else comm.send(np.ones(*sent), 1)
            comm.barrier()
        assert not x.any()
        return str(caught.value)

    for message in plait.spawn(body, 2):
        assert f"rank 0 sends count {sent[0]} of dtype {sent[1]}" in message
        assert f"rank 1 expects count {expected[0]} of dtype {expected[1]}" in message

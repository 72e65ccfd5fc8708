"""What the engine does differently for repeated messages, and for tiny and very large sizes."""

from pathlib import Path

import numpy as np
import pytest

import plait
from plait import Recv, Send
from plait._util.sizes import parse_size

pytestmark = pytest.mark.usefixtures("forked_ranks")

CACHE_FILE = Path("/sys/devices/system/cpu/cpu0/cache/index3/size")
CACHE_BYTES = parse_size("the cache", CACHE_FILE.read_text() if CACHE_FILE.exists() else "32M")


def pattern(seed, size):
    return np.resize(np.random.default_rng(seed).integers(0, 256, 10007, np.uint8), size)


def unaligned(size, offset, empty=np.empty):
    """Bytes at this offset in a page, between zeros; and a check that those still are."""
    frame = empty(size + 8192, np.uint8)
    frame[:] = 0
    start = 1 + (offset - frame.ctypes.data - 1) % 4096
    before, middle, after = np.split(frame, [start, start + size])
    return middle, lambda: not (before.any() or after.any())


def test_messages_beyond_the_caches():
    def body(comm):
        peer, size = 1 - comm.rank, CACHE_BYTES // 2 + 4099
        for turn, offset in enumerate((16, 3 + comm.rank)):
            (x, _), (y, is_fenced) = unaligned(size, offset), unaligned(size, 16)
            x[:], small = pattern([turn, comm.rank], size), np.zeros(1, np.uint8)
            items = [Send(x, peer), Send(pattern(turn, 1), peer), Recv(y, peer), Recv(small, peer)]
            comm.batch_send_recv(items)
            x[:] = 0  # The send has ended, so this must not show.
            assert np.array_equal(y, pattern([turn, peer], size))
            assert (is_fenced(), small[0]) == (True, pattern(turn, 1)[0])
        comm.send(y, peer) if comm.rank else comm.recv(x, peer)
        assert comm.rank or np.array_equal(x, pattern([1, 0], size))

    plait.spawn(body, 2)


def test_a_pipe_keeps_its_cells_through_lopsided_traffic():
    def body(comm):
        chance, peer = np.random.default_rng(0), 1 - comm.rank
        data = pattern(0, 3 << 20)
        for _ in range(400):
            counts = chance.integers(0, 4, 2)
            sizes = [(1 << chance.integers(10, 21, n)) + chance.integers(-2, 3, n) for n in counts]
            starts = [chance.integers(0, 4096, n) for n in counts]
            parts = [
                [data[start : start + size] for start, size in zip(*both, strict=True)]
                for both in zip(starts, sizes, strict=True)
            ]
            rooms = [unaligned(len(part), chance.integers(64)) for part in parts[0] + parts[1]]
            rooms = rooms[: counts[0]] if comm.rank else rooms[counts[0] :]
            sends = [Send(part, peer) for part in parts[comm.rank]]
            comm.batch_send_recv(sends + [Recv(room, peer) for room, _ in rooms])
            for (room, is_fenced), part in zip(rooms, parts[peer], strict=True):
                assert np.array_equal(room, part)
                assert is_fenced()

    plait.spawn(body, 2)


def test_a_large_message_of_a_sender_that_gave_up_is_not_taken():
    def body(comm):
        other, x = comm.split(0), np.ones(1 << 20, np.uint8)
        if comm.rank == 0:
            work = other.send(x, 1, async_op=True)
            other.send(x[:1], 1, tag=1)
            comm.barrier()
            other.abort()
            x[:] = 2
            comm.barrier()
            with pytest.raises(plait.PlaitError):
                work.wait()
        else:
            other.recv(x[:1], 0, tag=1)  # The offer came before it.
            comm.barrier()
            comm.barrier()
            with pytest.raises(plait.PeerLostError):
                other.recv(x, 0)
        comm.barrier()

    plait.spawn(body, 2)


def test_outputs_beyond_the_caches():
    def body(comm):
        size = CACHE_BYTES // 4 + 4099
        blocks = [pattern(rank, size) for rank in range(2)]
        for empty in (np.empty, comm.empty):
            x, frame = empty(size, np.uint8), empty(2 * size + 6, np.uint8)
            x[:], frame[:] = blocks[comm.rank], 0
            out = comm.all_gather(x, out=frame[3:-3])
            assert np.array_equal(out, np.concatenate(blocks))
            comm.all_to_all(np.concatenate([x, ~x]), out=out)
            assert np.array_equal(~out if comm.rank else out, np.concatenate(blocks))
            assert not frame[:3].any()
            assert not frame[-3:].any()

    plait.spawn(body, 2)


def test_sums_and_broadcasts_beyond_the_caches():
    def body(comm):
        size = CACHE_BYTES // 2 + 4 * 1031
        values = [pattern(rank, size // 4).astype("f4") for rank in range(2)]
        for empty, offset in ((np.empty, 16), (np.empty, 4), (comm.empty, 16), (comm.empty, 80)):
            (x, _), (y, is_fenced) = unaligned(size, 16, empty), unaligned(size, offset, empty)
            x, y = x.view("f4"), y.view("f4")
            x[:] = values[comm.rank]
            assert np.array_equal(comm.all_reduce(x, out=y), sum(values))
            assert np.array_equal(comm.broadcast(y if comm.rank else x, 0), values[0])
            assert is_fenced()

    plait.spawn(body, 2)


@pytest.mark.parametrize("ranks", [2, 3])
def test_copies_that_share_a_pass_across_rounds(ranks):
    """Blocks end in different rounds, so a held copy meets full, short and empty ones."""

    def body(comm):
        chance, rank = np.random.default_rng(0), comm.rank
        for turn in range(30):
            sizes = chance.choice([0, 9, 1 << 16, 200_001, 1 << 20, 1_300_003], (ranks, ranks))
            blocks = [
                [pattern([a, b], n) for b, n in enumerate(row)] for a, row in enumerate(sizes)
            ]
            counts = {"send_counts": sizes[rank], "recv_counts": sizes[:, rank]}
            result = comm.all_to_all(np.concatenate(blocks[rank]), **counts)
            assert np.array_equal(result, np.concatenate([row[rank] for row in blocks]))

            expected = np.concatenate(blocks[0])
            out = np.zeros_like(expected)
            own = out[sizes[0, :rank].sum() :][: sizes[0, rank]]
            own[:] = blocks[0][rank]
            comm.all_gather(own if turn % 2 else own.copy(), out=out, counts=sizes[0])
            assert np.array_equal(out, expected)
            assert np.array_equal(comm.all_reduce(out, algorithm="two_shot"), expected * ranks)

    plait.spawn(body, ranks)


def test_a_repeated_call_takes_its_arguments_as_python_does():
    def body(comm):
        x = np.ones(2)
        for _ in range(3):
            assert comm.reduce(x, 0) is comm.reduce(root=0, x=x) is comm.reduce(x, op="sum", root=0)
            for arguments, keywords in (
                ((x,), {}),
                ((), {"root": 0}),
                ((x,), {"op": "sum"}),
                ((x, 0), {"root": 0}),
                ((x, 0), {"colour": None}),
                ((x, 0, "sum", None), {}),
            ):
                with pytest.raises(TypeError):
                    comm.reduce(*arguments, **keywords)
        with pytest.raises(AttributeError):
            plait.Communicator.reduce(object(), x, 0)

    plait.spawn(body, 1)


def test_sizes_round_the_payload_of_a_flag_back_to_back():
    def body(comm):
        chance, rank = np.random.default_rng(0), comm.rank
        for turn in range(3000):
            sizes = chance.integers(0, 40, (2, 2))
            data = chance.integers(0, 256, (2, 2, 40), np.uint8)
            blocks = [[data[a, b, : sizes[a, b]] for b in range(2)] for a in range(2)]
            both = data[:, 0, : sizes[0, 0]]
            if turn % 3 == 0:
                name = ("one_shot", "two_shot", "ring")[turn // 3 % 3]
                result, expected = comm.all_reduce(both[rank].copy(), algorithm=name), sum(both)
            elif turn % 3 == 1:
                result = comm.all_gather(blocks[rank][0], counts=sizes[:, 0])
                expected = np.concatenate([blocks[0][0], blocks[1][0]])
            else:
                counts = {"send_counts": sizes[rank], "recv_counts": sizes[:, rank]}
                result = comm.all_to_all(np.concatenate(blocks[rank]), **counts)
                expected = np.concatenate([blocks[0][rank], blocks[1][rank]])
            assert np.array_equal(result, expected)

    plait.spawn(body, 2)


@pytest.mark.usefixtures("transport")
def test_repeated_messages_are_checked_like_the_first():
    def body(comm):
        peer, x, y = 1 - comm.rank, np.arange(8.0) + comm.rank, np.zeros(16)
        frozen = np.zeros(8)
        frozen.flags.writeable = False
        for into in (y[:8], y[:8], y[::2], y[8:]):
            comm.batch_send_recv((Recv(into, peer, -5), Send(x, None), Send(x, peer, -5)))
            assert into.tolist() == (np.arange(8.0) + peer).tolist()
            assert (comm.send(x[::-1], peer, tag=3), comm.recv(into, peer, 3)) == (None, peer)
            assert into.tolist() == (np.arange(8.0) + peer)[::-1].tolist()
        for wrong in (
            [Send(y[:8], peer), Recv(y[7:15], peer)],
            [Recv(y[:8], peer), Recv(y[:8], peer)],
            [Recv(frozen, peer)],
            [Send(x, 2)],
            [Send(x, -1)],
            [Send(x, 1 << 70)],
            [Send(x, peer, 1 << 63)],
            [Send(x, peer, 1.0)],
            [Send(x, comm.rank)],
            [(x, peer, 0)],
        ):
            with pytest.raises(plait.ArgumentError):
                comm.batch_send_recv(wrong)
        comm.batch_send_recv([])
        comm.batch_send_recv([Send(x.view(np.int64), peer), Recv(y[:8].view(np.int64), peer)])
        comm.barrier()
        with pytest.raises(plait.PlaitError, match="int64"):
            comm.batch_send_recv([Send(x, peer), Recv(y[:8].view(np.int64), peer)])

    plait.spawn(body, 2)

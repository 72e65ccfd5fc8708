"""What the engine does differently for repeated messages, and for tiny and very large sizes."""

import ctypes
import errno
import platform
import struct
from pathlib import Path

import numpy as np
import pytest

import plait
from plait import Recv, Send
from plait.sizes import parse_size

pytestmark = pytest.mark.usefixtures("forked_ranks")

CACHE_FILE = Path("/sys/devices/system/cpu/cpu0/cache/index3/size")
CACHE_BYTES = parse_size("the cache", CACHE_FILE.read_text() if CACHE_FILE.exists() else "32M")


def pattern(seed, size):
    return np.resize(np.random.default_rng(seed).integers(0, 256, 10007, np.uint8), size)


def forbid_reading_other_processes():
    """As a container may: a seccomp filter under which process_vm_readv fails."""
    number = {"x86_64": 310, "aarch64": 270}[platform.machine()]
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    rules = [(load, 0, 0, 0), (jump_if_equal, 0, 1, number)]
    rules += [(give, 0, 0, 0x50000 | errno.EPERM), (give, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    no_new_privileges, set_seccomp, filtering = 38, 22, 2
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(set_seccomp, word(filtering), program) == 0


@pytest.mark.parametrize("forbidden", [(), (0,), (0, 1)])
def test_messages_beyond_the_caches(forbidden):
    def body(comm):
        if comm.rank in forbidden:
            forbid_reading_other_processes()
        peer, size = 1 - comm.rank, CACHE_BYTES // 4 + 4099
        for turn in range(2):
            frame, small = np.zeros(size + 6, np.uint8), np.zeros(1, np.uint8)
            items = [Send(pattern([turn, comm.rank], size), peer), Send(pattern(turn, 1), peer)]
            comm.batch_send_recv([*items, Recv(frame[3:-3], peer), Recv(small, peer)])
            items[0].x[:] = 0  # The send has ended, so this must not show.
            assert np.array_equal(frame[3:-3], pattern([turn, peer], size))
            assert (frame[:3].any(), frame[-3:].any(), small[0]) == (0, 0, pattern(turn, 1)[0])

    plait.spawn(body, 2)


def test_a_large_message_of_a_sender_that_gave_up_is_not_taken():
    def body(comm):
        other, x = comm.split(0), np.ones(CACHE_BYTES // 4 + 1, np.uint8)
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

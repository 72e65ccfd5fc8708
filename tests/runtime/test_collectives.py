"""Every operation against NumPy, between real processes."""

import array
import mmap
import resource

import numpy as np
import pytest
from reference import (
    FLOATS,
    REDUCIBLE,
    assert_same,
    ops_for,
    reduced,
    run_random_calls,
    values,
)

import plait
from plait.algorithms import ALGORITHMS

pytestmark = pytest.mark.usefixtures("forked_ranks")

RANKS = [1, 2, 3, 5, 8]


@pytest.mark.parametrize("ranks", RANKS)
def test_every_algorithm_matches_numpy(ranks, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")  # so that modest arrays take several rounds

    def body(comm):
        for collective, algorithms in ALGORITHMS.items():
            for index, algorithm in enumerate([None, *algorithms]):
                seeds = range(100 * index, 100 * index + 12)
                run_random_calls(comm, seeds, collective=collective, algorithm=algorithm)

    plait.spawn(body, ranks)


@pytest.mark.parametrize("ranks", RANKS)
def test_long_random_sequences_match_numpy(ranks):
    seeds = range(10_000 * ranks, 10_000 * ranks + 2000 // ranks)
    assert plait.spawn(run_random_calls, ranks, seeds) == [len(seeds)] * ranks


@pytest.mark.parametrize(
    ("transport", "ranks"), [("tcp", 2), ("tcp", 5), ("mixed", 5)], indirect=["transport"]
)
def test_between_hosts(transport, ranks, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")
    plait.spawn(run_random_calls, ranks, range(500))


def test_large_arrays_take_many_rounds(transport):
    plait.spawn(lambda comm: run_random_calls(comm, range(60), max_rows=100_000), 3)


def test_every_dtype_and_op():
    def body(comm):
        for dtype in REDUCIBLE:
            for op in ops_for(dtype):
                for count in (1, 77, 40_001):
                    inputs = [values([rank, count], count, dtype, op) for rank in range(comm.size)]
                    result = comm.all_reduce(inputs[comm.rank].copy(), op)
                    assert_same(result, reduced(inputs, op), (dtype, op, count))

    plait.spawn(body, 3)


def test_a_repeated_call_follows_its_arguments():
    """The engine remembers calls; what it remembers must never stand in for another."""

    def body(comm):
        for turn in range(3):
            for shape in ((6,), (2, 3), (6, 1)):
                for dtype in ("int32", "float32"):
                    x = np.full(shape, comm.rank + turn, dtype)
                    gathered = comm.all_gather(x)
                    assert_same(gathered, np.concatenate([x - comm.rank, x - comm.rank + 1]))
                    out = np.empty_like(x)
                    assert comm.all_reduce(x, "max", out=out) is out
                    assert (out == turn + 1).all()
                    assert (x == comm.rank + turn).all()
                    assert comm.all_reduce(x) is x
                    assert (x == 2 * turn + 1).all()
            whole = np.zeros(8)
            comm.all_reduce(whole[:4], out=whole[4:])
            with pytest.raises(plait.ArgumentError, match="overlaps"):
                comm.all_reduce(whole[:4], out=whole[2:6])
            comm.all_reduce(whole)
            whole.flags.writeable = False
            with pytest.raises(plait.ArgumentError, match="read-only"):
                comm.all_reduce(whole)

    plait.spawn(body, 2)


def test_all_ranks_get_the_same_bits_on_every_run():
    def body(comm):
        results = []
        for dtype in FLOATS:
            for algorithm in ALGORITHMS["all_reduce"]:
                x = np.random.default_rng(comm.rank).normal(size=30_001).astype(dtype)
                results.append(comm.all_reduce(x, algorithm=algorithm).tobytes())
        return results

    runs = plait.spawn(body, 5) + plait.spawn(body, 5)
    assert all(run == runs[0] for run in runs)


def test_half_precision_accumulates_in_single():
    def body(comm):
        large = comm.all_reduce(np.full(5, 60_000, np.float16), "avg")
        small = comm.all_reduce(np.full(5, 1 if comm.rank else 2048, np.float16))
        return large.tolist(), small.tolist()

    assert plait.spawn(body, 3) == [([60_000] * 5, [2050] * 5)] * 3


def test_zero_dimensional_arrays_and_numbers():
    def body(comm):
        rank = comm.rank
        assert comm.all_reduce(np.array(rank + 1.0)).shape == ()
        assert comm.all_gather(np.array(rank)).tolist() == [0, 1, 2]
        assert comm.broadcast(np.array(rank), 2) == 2
        numbers = [
            comm.all_reduce(rank + 1),
            comm.all_reduce(rank, "avg"),
            comm.all_reduce(rank / 2, "max"),
            comm.all_reduce(1j),
            comm.all_reduce(rank == 1, "or"),
            comm.all_reduce(rank > 0),
            comm.all_reduce(np.uint8(100)),
            comm.all_reduce(rank, async_op=True).wait(),
        ]
        return [(type(number), number) for number in numbers]

    expected = [6, 1.0, 1.0, 3j, True, 2, np.uint8(44), 3]
    assert plait.spawn(body, 3) == [[(type(number), number) for number in expected]] * 3


def test_blocks_may_be_stacked_and_only_the_root_needs_counts():
    def body(comm):
        rank, table = comm.rank, np.arange(6).reshape(3, 2)
        assert_same(comm.all_gather(table[rank], out=np.empty_like(table)), table)
        assert_same(comm.reduce_scatter(table, out=np.empty(2, int)), 3 * table[rank])
        counts = [0, 1, 2] if rank == 0 else None
        joined = comm.gather(np.full(rank, rank), 0, counts=counts)
        return comm.scatter(joined, 0, out=np.empty(rank, int), counts=counts).tolist()

    assert plait.spawn(body, 3) == [[], [1], [2, 2]]


def test_buffer_objects():
    def body(comm):
        numbers = array.array("d", [1, comm.rank])
        assert comm.all_reduce(numbers) is numbers
        text = b"root" if comm.rank == 0 else bytearray(4)
        comm.broadcast(text, 0)
        with mmap.mmap(-1, 2) as mapped:
            comm.all_gather(bytes([comm.rank]), out=mapped)
            return numbers.tolist(), bytes(text), mapped[:]

    assert plait.spawn(body, 2) == [([2, 1], b"root", b"\0\1")] * 2


def test_a_read_only_dlpack_tensor_is_only_read():
    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    frozen = np.arange(3.0)
    frozen.flags.writeable = False
    with plait.init() as comm:
        assert_same(comm.all_gather(Tensor(frozen)), frozen)
        with pytest.raises(plait.ArgumentError, match="read-only"):
            comm.all_reduce(Tensor(frozen))


def test_dlpack_tensors():
    pytest.importorskip("torch")

    def body(comm):
        import torch

        for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.complex64):
            tensor = torch.arange(12).reshape(3, 4).to(dtype)
            view = tensor.T[::2]
            assert comm.all_reduce(view) is view
            assert tensor[1].tolist() == [8, 5, 12, 7]
        eighth = torch.tensor([comm.rank + 1.0]).to(torch.float8_e4m3fn)
        assert comm.all_gather(eighth).astype(float).tolist() == [1, 2]
        assert comm.all_reduce(torch.tensor([comm.rank == 0]), "or").item()
        assert comm.all_reduce(torch.empty(0, 3)).shape == (0, 3)
        assert comm.all_reduce(torch.nn.Parameter(torch.ones(1))).item() == 2
        for bad in (torch.tensor([1j]).conj(), torch.ones(2, device="meta")):
            with pytest.raises(plait.ArgumentError, match="x is tensor"):
                comm.all_reduce(bad)

    plait.spawn(body, 2)


def test_objects(transport):
    def body(comm):
        own = {"rank": comm.rank, "data": b"x" * 300_000 * comm.rank}
        return (
            comm.broadcast_object(own, 1),
            comm.gather_object(own, 2),
            comm.all_gather_object(own),
        )

    objects = [{"rank": rank, "data": b"x" * 300_000 * rank} for rank in range(3)]
    assert plait.spawn(body, 3) == [
        (objects[1], objects if rank == 2 else None, objects) for rank in range(3)
    ]


def test_more_than_two_to_the_31_elements_with_bounded_memory():
    def body(comm):
        x = np.full(2**31 + 77, comm.rank + 1, np.uint8)
        x[-3:] = [7, 8, comm.rank]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        comm.all_reduce(x)
        assert (x[:-3].min(), x[:-3].max(), x[-3:].tolist()) == (3, 3, [14, 16, 1])
        x[-1] = 40 + comm.rank
        comm.send(x, 1) if comm.rank == 0 else comm.recv(x, 0)
        assert x[-1] == 40
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before

    assert max(plait.spawn(body, 2)) < 32 << 10  # KiB

"""Buffers, datatypes and reductions, against NumPy and against type maps written out in full."""

import random

import numpy as np
import pytest
from mpi_ranks import on_ranks


def draw_type(MPI, draw, depth):
    """A datatype, and the offset of each of its bytes."""
    if not depth:
        basic = draw.choice([MPI.BYTE, MPI.SHORT, MPI.DOUBLE])
        return basic, list(range(basic.size))
    base, inner = draw_type(MPI, draw, depth - 1)
    extent, count, length = base.extent, draw.randint(0, 4), draw.randint(0, 3)
    stride = draw.randint(-4, 4)
    lengths = [draw.randint(0, 3) for _ in range(count)]
    starts = [draw.randint(-9, 9) for _ in range(count)]
    ragged = [(start, item) for start, n in zip(starts, lengths, strict=True) for item in range(n)]
    regular = [(block * stride, item) for block in range(count) for item in range(length)]
    made, items, unit = draw.choice(
        [
            (base.Create_vector(count, length, stride), regular, extent),
            (base.Create_hvector(count, length, stride), regular, 1),
            (base.Create_indexed(lengths, starts), ragged, extent),
            (MPI.Datatype.Create_struct(lengths, starts, [base] * count), ragged, 1),
            (base.Create_resized(stride, 8 * length), [(0, 0)], 0),
        ]
    )
    return made, [start * unit + item * extent + at for start, item in items for at in inner]


def test_a_datatype_selects_the_bytes_of_its_type_map():
    def body(MPI, comm):
        memory, middle = np.random.default_rng(0).integers(0, 255, 1 << 23, np.uint8), 1 << 22
        moved = 0
        for seed in range(600):
            draw = random.Random(seed)
            datatype, offsets = draw_type(MPI, draw, draw.randint(1, 3))
            assert datatype.size == len(offsets)
            if offsets:
                assert (datatype.true_lb, datatype.true_ub) == (min(offsets), max(offsets) + 1)
            # Long enough to be cut into rounds and segments in the middle of an item.
            count = draw.choice([1, 3, 400_000 // max(abs(datatype.extent), datatype.size, 1)])
            places = middle + np.add.outer(np.arange(count) * datatype.extent, offsets).astype(int)
            spec = [memory[middle:], count, datatype.Commit()]
            flat = np.zeros(places.size, np.uint8)
            comm.Sendrecv(spec, 1 - comm.rank, recvbuf=[flat, MPI.BYTE])
            assert (flat == memory[places.ravel()]).all()
            flat *= comm.rank
            comm.Bcast(spec if comm.rank else [flat, MPI.BYTE], 1)
            assert (flat == memory[places.ravel()]).all()
            moved += places.size
        return moved

    assert min(on_ranks(body, 2)) > 10_000_000


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_columns_are_transposed_with_alltoallw(transport, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    whole = np.arange(500 * 700.0).reshape(500, 700)

    def body(MPI, comm):
        rows, columns = (np.array_split(np.arange(n), comm.size) for n in whole.shape)
        mine, out = whole[rows[comm.rank]], np.zeros((500, len(columns[comm.rank])))
        sent = [
            MPI.DOUBLE.Create_subarray(mine.shape, (len(mine), len(c)), (0, c[0])) for c in columns
        ]
        taken = [
            MPI.DOUBLE.Create_subarray(out.shape, (len(r), out.shape[1]), (r[0], 0)) for r in rows
        ]
        places = [1] * comm.size, [0] * comm.size
        specs = [
            [x, places, [t.Commit() for t in types]] for x, types in ((mine, sent), (out, taken))
        ]
        request = comm.Ialltoallw(*specs)
        for datatype in sent + taken:
            datatype.Free()
        request.Wait()
        return out

    assert (np.hstack(on_ranks(body, 3)) == whole).all()


@pytest.mark.parametrize("length", [5, 100_003])
def test_reductions(length):
    def operand(rank, dtype):
        return np.random.default_rng(rank).integers(0, 4, length).astype(dtype)

    def body(MPI, comm):
        def first_set(first, second, datatype):
            """The first of the two that is not zero, which is associative but does not commute."""
            one, other = np.frombuffer(first, "i"), np.frombuffer(second, "i")
            np.copyto(other, one, where=one != 0)

        cases = [
            (MPI.SUM, "g", np.add),
            (MPI.PROD, "G", np.multiply),
            (MPI.MAX, "e", np.maximum),
            (MPI.LAND, "h", lambda a, b: (a * b != 0).astype("h")),
            (MPI.Op.Create(first_set), "i", lambda a, b: np.where(a != 0, a, b)),
        ]
        for op, dtype, combine in cases:
            prefixes = [operand(0, dtype)]
            for rank in range(1, comm.size):
                prefixes.append(combine(prefixes[-1], operand(rank, dtype)))
            x, out = operand(comm.rank, dtype), np.zeros(length, dtype)
            comm.Allreduce(x, out, op)
            assert (out == prefixes[-1]).all()
            comm.Iscan(x, out, op).Wait()
            assert not comm.rank or (out == prefixes[comm.rank]).all()
            counts = [1, length - 2, 1]
            comm.Reduce_scatter(MPI.IN_PLACE, x, counts, op)
            assert (
                x[: counts[comm.rank]] == np.split(prefixes[-1], [1, length - 1])[comm.rank]
            ).all()
        pairs = np.zeros(length, np.dtype("d,i", align=True))
        pairs["f0"], pairs["f1"] = operand(comm.rank, "d"), comm.rank
        comm.Allreduce(MPI.IN_PLACE, [pairs, MPI.DOUBLE_INT], MPI.MAXLOC)
        return pairs["f1"]

    winners = np.argmax([operand(rank, "d") for rank in range(3)], axis=0)
    assert all((found == winners).all() for found in on_ranks(body, 3))


def test_a_message_may_be_shorter_and_is_matched_by_its_type_signature():
    def body(MPI, comm):
        record = MPI.Datatype.Create_struct([2, 1], [0, 8], [MPI.INT, MPI.DOUBLE]).Commit()
        room, status = np.zeros(4, np.dtype("2i,d")), MPI.Status()
        comm.Sendrecv(np.array([7, 8], "i"), 0, recvbuf=[room, record], status=status)
        assert (status.Get_count(record), status.Get_elements(record)) == (MPI.UNDEFINED, 2)
        twice = record.Create_contiguous(2).Commit()
        comm.Sendrecv([room.copy(), 1, twice], 0, recvbuf=[room[1:], record], status=status)
        assert status.Get_count(record) == 2
        comm.Sendrecv(np.ones(1), 0, recvbuf=(raw := bytearray(9)))
        return room["f0"].tolist(), bytes(raw)

    assert on_ranks(body, 1) == [([[7, 8], [7, 8], [0, 0], [0, 0]], np.ones(1).tobytes() + b"\0")]


def test_an_empty_block_may_have_any_dtype():
    def body(MPI, comm):
        own, out = np.arange(3) if comm.rank == 1 else np.empty(0), np.zeros(3, int)
        comm.Gatherv(own, [out, [0, 3, 0]], root=2)
        return out.tolist()

    assert on_ranks(body, 3)[2] == [0, 1, 2]


def test_tensors_are_buffers():
    pytest.importorskip("torch")

    def body(MPI, comm):
        import torch

        x = torch.ones(3, dtype=torch.bfloat16, requires_grad=False)
        comm.Allreduce(MPI.IN_PLACE, x)
        with pytest.raises(BufferError, match="not contiguous"):
            comm.Bcast(torch.ones(4)[::2])
        return x.tolist()

    assert on_ranks(body, 2) == [[2, 2, 2]] * 2


def test_shared_windows():
    def body(MPI, comm):
        window = MPI.Win.Allocate_shared(
            8 * comm.rank, 8, comm=comm.Split_type(MPI.COMM_TYPE_SHARED)
        )
        memory, unit = window.Shared_query(MPI.PROC_NULL)
        counter = np.ndarray(1, "l", memory)
        assert window.Shared_query(2)[0].address == memory.address + unit
        for _ in range(300):
            window.Lock(1)
            seen = int(counter[0])
            comm.Iprobe()  # lets another rank have the core
            counter[0] = seen + 1
            window.Unlock(1)
        window.Fence()
        window.Free()
        return int(counter[0])

    assert on_ranks(body, 3) == [900] * 3


def test_objects_with_large_arrays_are_copies():
    def body(MPI, comm):
        import pickle

        def own(rank):
            return {
                "rank": rank,
                "arrays": [np.full(20_000 * rank + n, rank, "h") for n in (3, 50_001)],
            }

        mine, status, everyone = own(comm.rank), MPI.Status(), [own(rank) for rank in range(3)]
        found = [
            (comm.bcast(mine, 1), everyone[1]),
            (comm.allgather(mine), everyone),
            (comm.gather(mine, 2) or everyone, everyone),
            (comm.scatter(everyone), everyone[comm.rank]),
            (comm.alltoall([mine] * 3), everyone),
            (comm.allreduce([mine]), everyone),
        ]
        if comm.rank == 0:
            request = comm.isend(mine, 1)
            mine["arrays"][1][:] = 9
            request.wait()
            for _ in range(3):
                comm.send(everyone, 1)
        elif comm.rank == 1:
            found += [
                (comm.recv(), own(0)),
                (comm.recv(), everyone),
                (comm.irecv().wait(), everyone),
            ]
            comm.Probe(status=status)
            comm.Recv(plain := bytearray(status.Get_count()))
            found.append((pickle.loads(plain), everyone))
        mine["arrays"][1][:] = 9
        for got, expected in found:
            np.testing.assert_equal(got, expected)
        array = found[1][0][2]["arrays"][1]
        return len(found), array.flags.writeable, array.flags.aligned

    assert on_ranks(body, 3) == [(6, True, True), (10, True, True), (6, True, True)]

"""Where MPI hangs or corrupts, there is an error that names the cause."""

import ctypes
import mmap
import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from mpi_ranks import on_ranks

import plait


def outcomes(function, ranks=2):
    """The class, the text and the ranks of each rank's error, or None."""

    def main(_):
        from plait import MPI

        try:
            function(MPI, MPI.COMM_WORLD)
            MPI.Finalize()
        except MPI.Exception as error:
            assert isinstance(error, plait.PlaitError)
            return error.Get_error_string().partition(": ")[::2], error.ranks
        return None

    return plait.spawn(main, ranks)


def test_a_message_that_does_not_fit_leaves_the_communicator_usable():
    def body(MPI, comm):
        errors, memory = [], np.zeros(100_001)
        for sent, room in ((np.ones(3), 2), (np.ones(100_001), 100_000), (np.ones(2, "l"), 2)):
            sending = comm.Isend(sent, 1 - comm.rank, tag=4)
            with pytest.raises(plait.MismatchError) as caught:
                comm.Irecv(memory[:room]).Wait() if room > 2 else comm.Recv(memory[:room])
            sending.Wait()
            errors.append(str(caught.value))
        assert not memory[2:].any()
        return errors, comm.allreduce(1)

    errors, total = on_ranks(body, 2)[0]
    start = "the message with tag 4 does not match: rank 1 sends"
    assert total == 2
    assert errors[0] == (
        f"MPI_ERR_TRUNCATE: {start} 24 bytes of float64, "
        "but rank 0 expects at most 16 bytes of float64"
    )
    assert errors[1].startswith(f"MPI_ERR_TRUNCATE: {start} 800008 bytes")
    assert errors[2].startswith(f"MPI_ERR_TYPE: {start} 16 bytes of int64")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda M, c: c.Allreduce(M.IN_PLACE, np.ones(2 + c.rank)), "count 3"),
        (lambda M, c: c.Allreduce(M.IN_PLACE, np.ones(2), [M.SUM, M.MAX][c.rank]), "op max"),
        (lambda M, c: c.Bcast(np.ones(2, "dl"[c.rank])), "datatype int64"),
        (lambda M, c: c.Alltoall(np.ones(2, "dl"[c.rank]), np.ones(2, "dl"[c.rank])), "datatype"),
        (lambda M, c: c.Bcast(np.ones(2), root=c.rank), "root 1"),
        (lambda M, c: c.Gatherv(np.ones(2), [np.ones(9), [2, 3]]), "rank 1 sends"),
        (lambda M, c: c.allreduce(1) if c.rank else c.Barrier(), "barrier"),
    ],
)
def test_collectives_that_differ(call, words):
    for (error_class, text), _ in outcomes(call):
        assert error_class == "MPI_ERR_NOT_SAME"
        assert words in text


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize("call", ["Barrier", "recv"])
def test_a_wait_for_a_rank_that_has_finalized(call, transport, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    (error_class, text), ranks = outcomes(lambda M, c: c.rank or getattr(c, call)())[0]
    assert (error_class, ranks) == ("MPI_ERR_PROC_FAILED", (1,))
    assert text.startswith("rank 1 finalized MPI")


def test_a_deadlock():
    for (_, text), ranks in outcomes(lambda M, c: c.Send(np.ones(1 << 20), 1 - c.rank, 7)):
        assert text.startswith("deadlock in send(tag 7): rank 0 and rank 1 wait for each other")
        assert ranks == (0, 1)


def test_a_stopped_rank_is_no_deadlock():
    def body(MPI, comm):
        pids = comm.allgather(os.getpid())
        if comm.rank == 2:
            time.sleep(0.2)
            os.kill(pids[1], signal.SIGSTOP)
            time.sleep(8)
            os.kill(pids[1], signal.SIGCONT)
            comm.send("late", 1)
            return None
        word = comm.recv(source=comm.rank + 1)
        comm.send(word, comm.rank - 1 if comm.rank else MPI.PROC_NULL)
        return word

    assert on_ranks(body, 3) == ["late", "late", None]


def test_bad_arguments():
    def body(MPI, comm):
        x, freed, vector = np.zeros(4), comm.Dup(), MPI.DOUBLE.Create_vector(3, 1, 2)
        MPI.Intracomm(freed).Free()
        for error_class, words, call in [
            (MPI.ERR_RANK, "dest is 1", lambda: comm.Send(x, 1)),
            (MPI.ERR_TAG, "tag is -3", lambda: comm.send(0, 0, tag=-3)),
            (MPI.ERR_ROOT, "root is 2", lambda: comm.bcast(0, 2)),
            (MPI.ERR_BUFFER, "bytes 0 to 39 of a buffer of 32", lambda: comm.Bcast([x, 5])),
            (MPI.ERR_BUFFER, "covers bytes", lambda: comm.Recv([bytearray(3), 1, MPI.INT])),
            (MPI.ERR_BUFFER, "covers bytes", lambda: comm.Allgatherv(x, [x.copy(), [4], [1], "d"])),
            (MPI.ERR_BUFFER, "overlaps", lambda: comm.Allreduce(x[1:], x[:3])),
            (MPI.ERR_TYPE, "not been committed", lambda: comm.Bcast([x, 1, vector])),
            (MPI.ERR_BUFFER, "covers bytes", lambda: comm.Bcast([x[:1], 1, vector.Commit()])),
            (MPI.ERR_COUNT, "more than any", lambda: comm.Bcast([x, 1 << 62])),
            (
                MPI.ERR_OP,
                "MPI.BAND is not defined for MPI_DOUBLE",
                lambda: comm.Scan(None, x, MPI.BAND),
            ),
            (MPI.ERR_COMM, "freed", lambda: freed.Barrier()),
            (MPI.ERR_COMM, "null", lambda: MPI.COMM_NULL.rank),
            (MPI.ERR_COMM, "COMM_WORLD cannot be freed", comm.Free),
        ]:
            with pytest.raises(MPI.Exception, match=words) as caught:
                call()
            assert caught.value.Get_error_class() == error_class
        return comm.allreduce(1)

    assert on_ranks(body, 1) == [1]


def test_what_needs_a_real_mpi():
    def body(MPI, comm):
        window = MPI.Win.Allocate_shared(8)
        for feature, call in [
            ("remote memory access", lambda: MPI.Win.Create(np.zeros(1), comm=comm)),
            ("remote memory access", lambda: window.Put(np.zeros(1), 0)),
            ("MPI-IO", lambda: MPI.File.Open(comm, "data")),
            ("dynamic processes", lambda: comm.Spawn("python")),
            ("handles for C", comm.py2f),
            ("handles for C", lambda: MPI._addressof(comm)),
        ]:
            with pytest.raises(NotImplementedError, match=f"needs a real MPI.*{feature}"):
                call()
        # A GPU's memory is mapped like this.
        closed = mmap.mmap(-1, 4096)
        address = ctypes.addressof(ctypes.c_char.from_buffer(closed))
        ctypes.CDLL(None).mprotect(ctypes.c_size_t(address), ctypes.c_size_t(4096), 0)
        interface = {"data": (address, False), "typestr": "<f8", "shape": (4,)}
        with pytest.raises(BufferError, match="GPU need a real MPI"):
            comm.Bcast(SimpleNamespace(__cuda_array_interface__=interface))

    on_ranks(body, 1)

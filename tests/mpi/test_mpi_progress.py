"""Programs that finish under MPI's rules finish here."""

import threading
import time

import numpy as np
import pytest
from mpi_ranks import on_ranks


@pytest.fixture(params=["shm", "tcp"], autouse=True)
def transport(request, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", request.param)


def test_roots_and_leaves_run_ahead():
    def body(MPI, comm):
        rank, seen = comm.rank, []
        if rank:  # They make no collective call until rank 0 has made all of its own.
            comm.recv(source=0)
        x, out, total = np.zeros(3), np.zeros(2), np.zeros(3)
        column = MPI.DOUBLE.Create_vector(2, 1, 2).Commit()
        for step in range(200):
            x[:] = step + rank
            comm.Reduce(x, total, root=1)
            comm.Scan(x[:2], out)
            seen.append(out[0])
            comm.Bcast([x, 1, column])
            comm.Scatter(np.arange(6.0) + step, out)
            word, words = comm.bcast("w" * step * 9), comm.gather("w" * step * 9, root=1)
            seen += [total[0], *x, *out, len(word), words]
            seen.append(comm.scatter([step] * 3))
        for peer in () if rank else (1, 2):
            comm.send(None, peer)
        return seen

    for rank, seen in enumerate(on_ranks(body, 3)):
        is_root, expected = rank == 1, []
        for step in range(200):
            expected += [sum(range(step, step + rank + 1)), (3 * step + 3) * is_root]
            expected += [step, step + rank, step, step + 2 * rank, step + 2 * rank + 1, 9 * step]
            expected += [["w" * step * 9] * 3 if is_root else None]
            expected.append(step)
        assert seen == expected


def test_the_leaves_of_a_reduction_of_objects_run_ahead():
    def body(MPI, comm):
        if not comm.rank:
            comm.recv(), comm.recv()
        total = comm.reduce([comm.rank])
        comm.send(None, 0 if comm.rank else MPI.PROC_NULL)
        return total

    assert on_ranks(body, 3) == [[0, 1, 2], None, None]


def test_small_sends_outlast_their_credit():
    def body(MPI, comm):
        x, firsts = np.zeros(4000), []
        for step in range(600):
            x[:] = step
            comm.Send(x, 1 - comm.rank)
        for _ in range(600):
            comm.Recv(x)
            firsts.append(x[-1])
        return firsts

    assert on_ranks(body, 2) == [list(range(600))] * 2


def test_synchronous_and_buffered_sends():
    def body(MPI, comm):
        large = np.full(100_000, comm.rank)
        request = comm.issend("now", 1 - comm.rank, tag=1)
        comm.Bsend(large, 1 - comm.rank, tag=2)
        large[:] = -1
        time.sleep(0.05)
        assert not request.Test()
        comm.Barrier()
        message = comm.mprobe(tag=1)
        assert not comm.Iprobe(tag=1)
        comm.Recv(large)
        status = MPI.Status()
        assert message.recv(status) == "now"
        request.Wait()
        MPI.Flush_buffer()
        return set(large), status.tag

    assert on_ranks(body, 2) == [({1}, 1), ({0}, 1)]


def test_calls_outlive_their_freed_communicator_and_no_message_reaches_the_next():
    def body(MPI, comm):
        first = comm.Dup()
        first.send("never received", 1 - comm.rank)
        first.Barrier()
        first.Free()
        second, x = comm.Dup(), np.full(100_000, comm.rank)
        assert not second.Iprobe()
        second.Barrier()  # or the peer's probe might find the next message
        requests = [second.Irecv(out := x.copy()), second.Isend(x, 1 - comm.rank)]
        second.Free()
        MPI.Request.Waitall(requests)
        return set(out)

    assert on_ranks(body, 2) == [{1}, {0}]


def test_receives_that_a_finalized_peer_leaves_unmatched():
    def body(MPI, comm):
        if comm.rank:
            return None
        never, own = comm.irecv(source=1), comm.irecv(source=0, tag=5)
        threading.Timer(1.5, comm.send, ["stop", 0, 5]).start()
        assert not never.Test()
        index, word = MPI.Request.waitany([never, own])
        comm.send("never received", 1)
        never.Cancel()
        never.Wait(status := MPI.Status())
        return index, word, status.Is_cancelled()

    assert on_ranks(body, 2)[0] == (1, "stop", True)


def test_only_its_members_make_a_communicator():
    def body(MPI, comm):
        if comm.rank == 0:
            twin, request = comm.Idup()
            comm.ssend(None, 1)
        else:
            if comm.rank == 1:
                comm.recv()
            twin, request = comm.Idup()
        request.Wait()
        own = comm.group.Incl([2, 1] if comm.rank else [0])
        local = comm.Create_group(own)
        between = local.Create_intercomm(0, twin, 0 if comm.rank else 2)
        total = np.zeros(1, int)
        between.Allreduce(np.array([10 + comm.rank]), total)
        return between.allgather(comm.rank), int(total[0]), between.Merge(comm.rank == 0).rank

    assert on_ranks(body, 3) == [([2, 1], 23, 2), ([0], 10, 1), ([0], 10, 0)]

"""Calls that do not fit together, and ranks that leave."""

import time

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")


def error_of(call):
    with pytest.raises(plait.PlaitError) as caught:
        call()
    return caught.value


def test_two_roots_name_both_sides():
    for error in plait.spawn(lambda c: error_of(lambda: c.broadcast(np.ones(3), c.rank)), 2):
        assert isinstance(error, plait.MismatchError)
        assert "rank 0 has root 0; rank 1 has root 1" in str(error)


def test_uneven_counts_that_a_pair_disagrees_on():
    def body(comm):
        expected = [1, 1, 2 if comm.rank == 0 else 1]
        with pytest.raises(plait.MismatchError) as caught:
            comm.all_to_all(np.ones(3), send_counts=[1, 1, 1], recv_counts=expected)
            comm.barrier()
        return str(caught.value)

    for message in plait.spawn(body, 3):
        assert "rank 2 sends count 1 to rank 0, which expects count 2" in message


@pytest.mark.parametrize("refusals", [1, 50])
def test_a_refused_call_never_pairs_with_the_next(refusals):
    def body(comm):
        x = np.ones(3)
        for _ in range(refusals if comm.rank == 1 else 0):
            assert isinstance(error_of(lambda: comm.all_reduce(x, "mean")), plait.ArgumentError)
        time.sleep(0.2 * (comm.rank != 1))
        return error_of(lambda: comm.all_reduce(x)), x.sum()

    for error, total in plait.spawn(body, 3):
        assert isinstance(error, plait.MismatchError)
        assert "rank 1 refused it" in str(error)
        assert total == 3


def test_a_wait_has_a_deadline():
    with plait.init(timeout=0.2) as comm:
        error = error_of(lambda: comm.recv(np.ones(1), 0))
        assert isinstance(error, plait.StallError)
        assert "rank 0 waits for itself" in str(error)
        assert str(error_of(comm.barrier)) == str(error)


def test_abort_reaches_every_wait():
    def body(comm):
        if comm.rank == 2:
            time.sleep(0.2)
            comm.abort()
        return error_of(comm.barrier if comm.rank else lambda: comm.recv(np.ones(1), 1))

    for error in plait.spawn(body, 3):
        assert isinstance(error, plait.PeerLostError)
        assert "rank 2 aborted" in str(error)


@pytest.mark.parametrize("kind", ["collective", "message"])
def test_a_call_that_ends_during_the_watchdogs_look_keeps_its_result(kind):
    def body(comm):
        other, x = comm.split(0), np.full(3, comm.rank + 1.0)
        if comm.rank == 1:
            other.barrier()
            comm.all_reduce(x) if kind == "collective" else comm.send(x + 1, 0)
            return comm.abort()

        peers = comm._endpoint._peers

        def reports_after_the_abort():
            del peers.reports
            other.barrier()
            while comm._endpoint.failure() is None:
                time.sleep(0.01)
                comm._engine.snapshot()  # as a look does, this advances the work
            return peers.reports()

        peers.reports = reports_after_the_abort
        comm.all_reduce(x) if kind == "collective" else comm.recv(x, 1)
        return x.tolist(), str(error_of(comm.barrier))

    assert plait.spawn(body, 2)[0] == ([3, 3, 3], "rank 1 aborted the communicator")


def test_a_rank_that_is_done_may_leave():
    def body(comm):
        if comm.rank < 2:
            time.sleep(0.3 * comm.rank)
            comm.send(np.ones(1), 0) if comm.rank else comm.recv(np.ones(1), plait.ANY)
            return str(error_of(comm.barrier))
        return "rank 2 left"

    assert all("rank 2" in message for message in plait.spawn(body, 3))


def call(comm, name="all_reduce", count=4, dtype="float32", op="sum", root=0):
    x = np.ones(count, dtype)
    if name in ("all_reduce", "reduce"):
        return getattr(comm, name)(x, op=op, **({"root": root} if name == "reduce" else {}))
    return getattr(comm, name)(x, *([root] if name in ("broadcast", "gather") else []))


# What most ranks pass, what rank 2 passes instead, and the two values.
ODD_ONES_OUT = [
    ({}, {"count": 5}, "count 5", "count 4"),
    ({}, {"count": 0}, "count 0", "count 4"),
    ({"count": 0}, {"count": 3}, "count 3", "count 0"),
    ({}, {"count": 900_000}, "count 900000", "count 4"),
    ({}, {"dtype": "int32"}, "dtype int32", "dtype float32"),
    ({}, {"op": "max"}, "op max", "op sum"),
    ({"name": "broadcast"}, {"root": 2}, "root 2", "root 0"),
    ({"name": "reduce"}, {"root": 1}, "root 1", "root 0"),
    ({"name": "gather"}, {"count": 5}, "count 5", "count 4"),
    ({"name": "all_to_all"}, {"count": 8}, "count 2", "count 1"),
    ({}, {"name": "all_gather"}, "operation all_gather", "operation all_reduce"),
]


def test_the_odd_one_out_is_named_on_every_rank():
    def body(world):
        for usual, change, odd_value, usual_value in ODD_ONES_OUT:
            comm = world.split(0)
            for _ in range(50):
                call(comm, **usual)
            start = time.monotonic()
            with pytest.raises(plait.MismatchError) as caught:
                call(comm, **usual | (change if comm.rank == 2 else {}))
                assert usual.get("name") == "gather"  # only there can a rank do without rank 2
                comm.barrier()
            text = f"rank 2 has {odd_value}, where the other 3 ranks have {usual_value}"
            assert text in str(caught.value)
            assert time.monotonic() - start < comm._endpoint.settings.timeout / 2
            assert isinstance(error_of(comm.barrier), plait.MismatchError)
            comm.close()

    plait.spawn(body, 4)

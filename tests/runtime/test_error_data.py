"""An error names its ranks and its call as data, alike on every rank."""

import pickle
import time

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks", "transport")


def errors_of(call, ranks=3):
    def body(comm):
        comm.barrier()
        try:
            call(comm)
            comm.barrier()
        except plait.PlaitError as error:
            return pickle.loads(pickle.dumps(error))

    return [(type(e), e.ranks, e.call) for e in plait.spawn(body, ranks) if e is not None]


def test_a_mismatch_names_the_ranks_outside_the_majority():
    found = errors_of(lambda comm: comm.all_reduce(np.ones(2 + (comm.rank == 1))))
    assert found == [(plait.MismatchError, (1,), ("all_reduce", 2))] * 3


def test_a_message_that_does_not_fit_names_both_ends():
    def call(comm):
        comm.send(np.ones(2), 2 if comm.rank == 0 else None)
        comm.recv(np.ones(3), 0 if comm.rank == 2 else None)

    assert errors_of(call) == [(plait.MismatchError, (0, 2), ("recv", None))] * 3


def test_a_loss_names_the_lost():
    def body(comm):
        if comm.rank != 1:
            with pytest.raises(plait.PeerLostError) as caught:
                comm.broadcast(np.ones(1), 0)
            return caught.value.ranks, caught.value.call.operation, caught.value.call.sequence
        return None

    assert plait.spawn(body, 3)[::2] == [((1,), "broadcast", 1)] * 2
    aborted = errors_of(lambda comm: comm.rank == 2 and comm.abort())
    assert aborted == [(plait.PeerLostError, (2,), None)] * 3


def test_a_stall_names_the_rank_that_did_not_come():
    def call(comm):
        comm.timeout = 1
        time.sleep(3 * (comm.rank == 0))

    assert errors_of(call) == [(plait.StallError, (0,), ("barrier", 2))] * 3


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_start_up_names_the_missing():
    with pytest.raises(plait.StallError) as caught:
        plait.init(0.2, store={}, rank=0, size=3)
    assert (caught.value.ranks, caught.value.call) == ((1, 2), None)

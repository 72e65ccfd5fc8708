"""Revoke, Shrink and Agree."""

import numpy as np
import pytest
from mpi_ranks import launch, on_ranks

OPTIONS = ("--replace", "mpi4py", "--keep-going", "-n", "4")
SURVIVES = """
    import os
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    world.Barrier()
    if world.rank == 0:
        os.kill(os.getpid(), 9)
    try:
        {call}
    except MPI.Exception as error:
        assert error.Get_error_class() in (MPI.ERR_PROC_FAILED, MPI.ERR_REVOKED)
        world.Revoke()
    else:
        raise AssertionError
    flag = world.Agree(~(1 << world.rank))
    failed = world.Get_failed().Translate_ranks(None, world.group)
    comm = world.Shrink()
    twin, request = comm.Idup()
    request.Wait()
    print(flag, failed, world.Ack_failed(), world.Is_revoked(), twin.allgather(world.rank))
    {ending}
"""


@pytest.mark.parametrize("call", ["world.allreduce(1)", "world.Agree(1)", "world.recv()"])
def test_the_survivors_go_on(tmp_path, call):
    result = launch(tmp_path, SURVIVES.format(call=call, ending=""), *OPTIONS)
    assert (result.stdout, result.returncode) == ("-15 [0] 1 True [1, 2, 3]\n" * 3, 0)


def test_abort_ends_a_job_that_keeps_going(tmp_path):
    ending = "comm.Barrier(); comm.Abort(7) if comm.rank else __import__('time').sleep(100)"
    program = SURVIVES.format(call="world.Barrier()", ending=ending)
    assert launch(tmp_path, program, *OPTIONS).returncode == 7


@pytest.mark.usefixtures("forked_ranks")
def test_without_a_death():
    def body(MPI, world):
        comm, flag = world.Dup(), np.array([6 + world.rank], np.intc)
        same, shrinking = comm.Ishrink()
        MPI.Request.Waitall([comm.Iagree(flag), shrinking])
        inter = world.Split(world.rank % 2).Create_intercomm(0, world, 1 - world.rank % 2)
        answers = int(flag[0]), same.size, comm.allreduce(1), inter.Shrink().Agree(6 + world.rank)
        assert not comm.Is_revoked()
        world.Barrier()
        if comm.rank == 0:
            comm.Revoke()
        with pytest.raises(MPI.Exception) as caught:
            comm.recv(source=0)
        assert caught.value == MPI.ERR_REVOKED
        assert comm.Is_revoked()
        assert comm.Get_failed().size == 0
        return answers, comm.Shrink().allreduce(1)

    assert on_ranks(body, 3) == [((0, 3, 3, other), 3) for other in (7, 0, 7)]

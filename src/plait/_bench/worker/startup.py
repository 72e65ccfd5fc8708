"""Times a library's import, start-up and first all-reduce, in a process that has only NumPy.

Nothing else is imported beforehand, since a library that needs it would then get it for free.
"""

import os
import time

import numpy as np


def wait_for_all(directory: str, ranks: int) -> None:
    """A barrier without the library, so that no rank is charged for another's late launch."""
    os.close(os.open(f"{directory}/{os.getpid()}.ready", os.O_CREAT))
    while sum(name.endswith(".ready") for name in os.listdir(directory)) < ranks:  # noqa: PTH208
        time.sleep(0.0002)


def main(kind: str, directory: str, ranks: str, *cores: str) -> None:
    os.sched_setaffinity(0, map(int, cores))
    x = np.array([1, 2], np.float32)
    wait_for_all(directory, int(ranks))
    start = time.perf_counter_ns()
    if kind in ("mpi", "mpi4py"):
        from mpi4py import MPI

        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, x)
        rank, barrier = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier
    elif kind == "gloo":
        import torch

        torch.distributed.init_process_group("gloo")
        torch.distributed.all_reduce(torch.from_numpy(x))
        rank, barrier = torch.distributed.get_rank(), torch.distributed.barrier
    else:
        import plait

        comm = plait.init()
        comm.all_reduce(x)
        rank, barrier = comm.rank, comm.barrier
    elapsed = time.perf_counter_ns() - start
    barrier()
    wrong = np.count_nonzero(x != [int(ranks), 2 * int(ranks)])
    with open(f"{directory}/{rank}.result", "w") as file:  # noqa: PTH123
        file.write(f'{{"cases": [[[{elapsed}], {wrong}]]}}')
    if kind == "gloo":
        torch.distributed.destroy_process_group()

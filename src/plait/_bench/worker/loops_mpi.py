"""The loops of `plait bench calls`, as a user of mpi4py writes them. Each returns its last result.

This module imports no MPI: it is given mpi4py's `MPI`, or a module with the same interface. Buffers
name their datatype, which is quicker than having mpi4py find it in each call.
"""

from typing import Any

from .rows import GRID, LENGTH, Operands, Step


class MpiLoops:
    def __init__(self, MPI: Any) -> None:
        self._MPI, self._comm = MPI, MPI.COMM_WORLD
        self._column: Any = None

    def all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out = self._MPI, self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        for _ in steps:
            comm.Allreduce([x, MPI.FLOAT], [out, MPI.FLOAT])
        return out

    def all_reduce_slice(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out = self._MPI, self._comm, operands.x, operands.out
        for length in steps:
            comm.Allreduce([x[:length], MPI.FLOAT], [out[:length], MPI.FLOAT])
        return out[:length]

    def all_gather_counts(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out, rank = self._MPI, self._comm, operands.x, operands.out, operands.rank
        for step in steps:
            counts = step.tolist()
            comm.Allgatherv([x[: counts[rank]], MPI.FLOAT], [out[: sum(counts)], counts, MPI.FLOAT])
        return out[: sum(counts)]

    def all_to_all_counts(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out = self._MPI, self._comm, operands.x, operands.out
        for step in steps:
            sent, received = step[0].tolist(), step[1].tolist()
            comm.Alltoallv(
                [x[: sum(sent)], sent, MPI.FLOAT], [out[: sum(received)], received, MPI.FLOAT]
            )
        return out[: sum(received)]

    def async_exchange(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out = self._MPI, self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        left, right = operands.left, operands.right
        for _ in steps:
            receive = comm.Irecv([out, MPI.FLOAT], left)
            send = comm.Isend([x, MPI.FLOAT], right)
            MPI.Request.Waitall([receive, send])
        return out

    def async_all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, x, out = self._MPI, self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        for _ in steps:
            comm.Iallreduce([x, MPI.FLOAT], [out, MPI.FLOAT]).Wait()
        return out

    def strided_halo(self, operands: Operands, steps: list[Step]) -> Any:
        MPI, comm, left, right = self._MPI, self._comm, operands.left, operands.right
        if self._column is None:  # A program makes it once.
            self._column = MPI.FLOAT.Create_vector(GRID, 1, GRID + 2).Commit()
        column, cells = self._column, operands.grid.reshape(-1)
        for _ in steps:
            MPI.Request.Waitall(
                [
                    comm.Irecv([cells, 1, column], left, 0),
                    comm.Irecv([cells[GRID + 1 :], 1, column], right, 1),
                    comm.Isend([cells[GRID:], 1, column], right, 0),
                    comm.Isend([cells[1:], 1, column], left, 1),
                ]
            )
        return operands.grid

    def broadcast_object(self, operands: Operands, steps: list[Step]) -> Any:
        comm, rank = self._comm, operands.rank
        for step in steps:
            state = {"step": step, "rank": rank, "loss": 0.25} if rank == 0 else None
            state = comm.bcast(state, 0)
        return state

    def all_gather_object(self, operands: Operands, steps: list[Step]) -> Any:
        comm, rank = self._comm, operands.rank
        for step in steps:
            states = comm.allgather({"step": step, "rank": rank, "loss": 0.25})
        return states

    def split_close(self, operands: Operands, steps: list[Step]) -> Any:
        comm = self._comm
        for _ in steps:
            group = comm.Dup()
            place = group.rank, group.size
            group.Free()
        return place

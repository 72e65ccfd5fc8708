"""The loops of `plait bench calls`, as a user of Plait writes them. Each returns its last result.

loops_mpi.py has the same loops. What one of the two builds inside a loop, the other must too.
"""

from typing import Any

import plait

from .rows import LENGTH, Operands, Step


class PlaitLoops:
    def __init__(self, comm: plait.Communicator) -> None:
        self._comm = comm

    def all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out = self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        for _ in steps:
            comm.all_reduce(x, out=out)
        return out

    def all_reduce_tensor(self, operands: Operands, steps: list[Step]) -> Any:
        import torch

        comm = self._comm
        x, out = torch.from_numpy(operands.x[:LENGTH]), torch.from_numpy(operands.out[:LENGTH])
        for _ in steps:
            comm.all_reduce(x, out=out)
        return out

    def all_reduce_slice(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out = self._comm, operands.x, operands.out
        for length in steps:
            comm.all_reduce(x[:length], out=out[:length])
        return out[:length]

    def all_gather_counts(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out, rank = self._comm, operands.x, operands.out, operands.rank
        for step in steps:
            counts = step.tolist()
            comm.all_gather(x[: counts[rank]], out=out[: sum(counts)], counts=counts)
        return out[: sum(counts)]

    def all_to_all_counts(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out = self._comm, operands.x, operands.out
        for step in steps:
            sent, received = step[0].tolist(), step[1].tolist()
            comm.all_to_all(
                x[: sum(sent)], out=out[: sum(received)], send_counts=sent, recv_counts=received
            )
        return out[: sum(received)]

    def async_exchange(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out = self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        left, right = operands.left, operands.right
        for _ in steps:
            receive = comm.recv(out, left, async_op=True)
            send = comm.send(x, right, async_op=True)
            plait.wait_all([receive, send])
        return out

    def async_all_reduce(self, operands: Operands, steps: list[Step]) -> Any:
        comm, x, out = self._comm, operands.x[:LENGTH], operands.out[:LENGTH]
        for _ in steps:
            comm.all_reduce(x, out=out, async_op=True).wait()
        return out

    def strided_halo(self, operands: Operands, steps: list[Step]) -> Any:
        comm, grid, left, right = self._comm, operands.grid, operands.left, operands.right
        for _ in steps:
            comm.batch_send_recv(
                [
                    plait.Recv(grid[:, 0], left, 0),
                    plait.Recv(grid[:, -1], right, 1),
                    plait.Send(grid[:, -2], right, 0),
                    plait.Send(grid[:, 1], left, 1),
                ]
            )
        return grid

    def broadcast_object(self, operands: Operands, steps: list[Step]) -> Any:
        comm, rank = self._comm, operands.rank
        for step in steps:
            state = {"step": step, "rank": rank, "loss": 0.25} if rank == 0 else None
            state = comm.broadcast_object(state, 0)
        return state

    def all_gather_object(self, operands: Operands, steps: list[Step]) -> Any:
        comm, rank = self._comm, operands.rank
        for step in steps:
            states = comm.all_gather_object({"step": step, "rank": rank, "loss": 0.25})
        return states

    def split_close(self, operands: Operands, steps: list[Step]) -> Any:
        comm = self._comm
        for _ in steps:
            group = comm.split(0)
            place = group.rank, group.size
            group.close()
        return place

"""An MPI's calls, through mpi4py."""

from typing import Any

import mpi4py
import numpy as np

from .case import Array, BenchCase
from .library import Call
from .loops_mpi import MpiLoops

# mpi4py's default, "multiple", makes some MPIs take locks in every call.
mpi4py.rc.thread_level = "single"

from mpi4py import MPI  # noqa: E402


class Mpi:
    def __init__(self) -> None:
        self._comm = MPI.COMM_WORLD
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.barrier: Call = self._comm.Barrier

    def empty(self, length: int, dtype: np.dtype[Any], shared: bool) -> Array:
        return np.empty(length, dtype)

    def prepare(self, case: BenchCase, x: Array, out: Array) -> tuple[Call, Array]:
        # Naming the count and type is quicker than having mpi4py find them in each call.
        datatype = MPI.Datatype.fromcode(x.dtype.char)
        send: Any = [x, case.elements, datatype]
        receive = [out, case.elements, datatype]
        if case.in_place and (case.operation != "reduce" or self.rank == case.root):
            send = MPI.IN_PLACE
        if case.in_place and case.operation == "reduce_scatter":
            # MPI leaves the result at the front of the array, not in the rank's own block.
            receive, out = [x, case.elements, datatype], x[: case.elements]
        op, root, count = getattr(MPI, (case.op or "sum").upper()), case.root, case.elements
        at_root = receive if self.rank == root else None
        right, left = (self.rank + 1) % self.size, (self.rank - 1) % self.size
        method = getattr(self._comm, METHODS[case.operation])
        calls: dict[str, Call] = {
            "all_reduce": lambda: method(send, receive, op),
            "reduce": lambda: method(send, at_root, op, root),
            "broadcast": lambda: method(receive, root),
            "all_gather": lambda: method(send, receive),
            "reduce_scatter": lambda: method(send, receive, op),
            "all_to_all": lambda: method(send, receive),
            "gather": lambda: method(send, at_root, root),
            "scatter": lambda: method(send, receive, root),
            "barrier": lambda: method(),
            "batch_send_recv": lambda: method(
                [x, count, datatype], right, 0, [out, count, datatype], left, 0
            ),
        }
        return calls[case.operation], out

    def loops(self) -> object:
        return MpiLoops(MPI)

    def largest(self, value: float) -> float:
        return float(self._comm.allreduce(value, MPI.MAX))

    def close(self) -> None:
        MPI.Finalize()


METHODS = {
    "all_reduce": "Allreduce",
    "reduce": "Reduce",
    "broadcast": "Bcast",
    "all_gather": "Allgather",
    "reduce_scatter": "Reduce_scatter_block",
    "all_to_all": "Alltoall",
    "gather": "Gather",
    "scatter": "Scatter",
    "barrier": "Barrier",
    "batch_send_recv": "Sendrecv",
}

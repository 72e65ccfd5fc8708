"""Reductions of buffers by an op of the program's own.

The executor cannot call Python. So a proved plan brings the ranks' operands together, and they are
combined here, in rank order.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from plait import _core
from plait._mpi.codes import EQUAL, V
from plait._mpi.datatype import Datatype
from plait._mpi.error_classes import ERR_TYPE
from plait._mpi.errors import MpiException
from plait._mpi.memory import IN_PLACE, buffer
from plait._mpi.op import Op
from plait._mpi.pending import Chained
from plait._mpi.request import started
from plait._mpi.state import CommState
from plait._mpi.type_state import TypeState

# If all ranks' operands together are larger, each rank combines only a slice of them.
MOST_GATHERED_BYTES = 256 << 10


class Operands:
    """Memory for a block from each of several ranks, laid out as the datatype says."""

    def __init__(self, state: TypeState, count: int, blocks: int) -> None:
        low, high = state.shape.true_bounds
        if count and state.extent <= 0:
            raise MpiException(ERR_TYPE, f"the extent is {state.extent}; allowed here: 1 or more")
        self._datatype, self._count, self._step = Datatype._of(state), count, count * state.extent
        self._start = max(0, -low)
        slack = max(0, high - state.extent)
        self._memory = buffer.allocate(self._start + blocks * self._step + slack, clear=True)

    def block(self, index: int = 0) -> list[Any]:
        """As a buffer. To a collective, the first stands for them all."""
        return [self._memory[self._start + index * self._step :], self._count, self._datatype]

    def fold(self, op: Op, blocks: int, into: Any = None) -> list[Any]:
        """Combines so many of the first, and returns the result's block."""
        total = self.block(blocks - 1)
        for index in reversed(range(blocks - 1)):
            op.Reduce_local(self.block(index), total)
        if into is not None:
            _core.mpi_unpack(_core.mpi_pack(total), into)
        return total


def reduce_with_function(
    comm: CommState, kind: str, sendbuf: Any, recvbuf: Any, op: Op, detail: Any, is_async: bool
) -> Any:
    """`detail` is the root of a reduce, or the counts of a reduce_scatter."""
    rank, size, op = comm.rank, comm.size, Op(op)  # the program may free its own handle
    source = recvbuf if sendbuf is None or sendbuf is IN_PLACE else sendbuf
    address, count, state = _core.mpi_read(source, False)
    is_left_out = (kind == "reduce" and rank != detail) or (kind == "exscan" and not rank)
    target = None if is_left_out else settled(recvbuf, True)
    if kind == "reduce_scatter":
        if detail is None:
            address, count, state = _core.mpi_read(source, False, size)
        operands, work = _transpose(comm, source, address, state, detail or [count] * size)
        blocks = size
    elif (
        not is_async
        and kind in ("reduce", "all_reduce")
        and size * count * state.size > MOST_GATHERED_BYTES
    ):
        counts = [count // size + (each < count % size) for each in range(size)]
        operands, work = _transpose(comm, source, address, state, counts)
        started(work).Wait()
        total, whole = operands.fold(op, size), target and [target[0], counts, None, target[2]]
        if kind == "reduce":
            return comm.gather(total, whole, detail, V, False)
        return comm.all_gather(total, whole, V, False)
    elif kind == "reduce":
        operands, blocks = Operands(state, count, size * (rank == detail)), size
        work = comm.gather(source, operands.block(), detail, EQUAL, is_async)
    else:
        operands = Operands(state, count, size)
        blocks = {"all_reduce": size, "scan": rank + 1, "exscan": rank}[kind]
        work = comm.all_gather(source, operands.block(), EQUAL, is_async)
    rest = Chained([work] if work else [], lambda: target and operands.fold(op, blocks, target))
    return rest if is_async else rest.wait()


def settled(spec: Any, is_written: bool) -> list[Any]:
    """The same buffer, with its count and with a handle of its own for its datatype."""
    address, count, state = _core.mpi_read(spec, is_written)
    return [_at(address, spec), count, Datatype._of(state)]


def _at(address: int, spec: Any) -> buffer:
    """Memory that has been checked already. It keeps the program's object alive."""
    memory = buffer.fromaddress(address, 0)
    memory._owner = tuple(spec) if isinstance(spec, list) else spec
    return memory


def _transpose(
    comm: CommState, source: Any, address: int, state: TypeState, counts: Sequence[int]
) -> tuple[Operands, Any]:
    """Starts to give each rank its slice of every rank's operand."""
    operands = Operands(state, counts[comm.rank], comm.size)
    starts = list(accumulate(counts, initial=0))[:-1]
    slices = [_at(address, source), list(counts), starts, Datatype._of(state)]
    return operands, comm.all_to_all(slices, operands.block(), V, True)

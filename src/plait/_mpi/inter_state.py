"""The state of an intercommunicator.

One Communicator holds both groups, one after the other. The collectives are made of messages.
"""

from collections.abc import Sequence
from typing import Any, Self

from plait import _core
from plait._mpi.codes import COLLECTIVE, EQUAL, STANDARD, V
from plait._mpi.constants import PROC_NULL, ROOT
from plait._mpi.error_classes import ERR_ROOT
from plait._mpi.errors import MpiException
from plait._mpi.op import Op
from plait._mpi.pending import Chained
from plait._mpi.request import Request, started
from plait._mpi.state import NULL, CommState
from plait._mpi.user_reductions import Operands, settled
from plait._runtime.communicator import Communicator

Edges = Sequence[tuple[int, int]]


class InterState(CommState):
    """An intercommunicator."""

    is_inter = True

    def __init__(self, boundary: int = 0) -> None:
        """`boundary` is the size of the first group."""
        super().__init__()
        self.boundary = boundary

    def open(self, communicator: Communicator, generation: int = 0) -> Self:
        self.is_first = communicator.rank < self.boundary
        super().open(communicator, generation)
        groups = self.members[: self.boundary], self.members[self.boundary :]
        self.members, self.remote = groups if self.is_first else groups[::-1]
        self.rank, self.size = self.rank - self.boundary * (not self.is_first), len(self.members)
        self._all: Edges = [(peer, 0) for peer in range(len(self.remote))]
        return self

    def _peers(self) -> tuple[int, int]:
        return (self.boundary, self.size - self.boundary) if self.is_first else (0, self.boundary)

    def like(self) -> Self:
        twin = super().like()
        twin.boundary = self.boundary
        return twin

    def of_both_groups(self, own: Any) -> tuple[list[Any], list[Any]]:
        """What each rank of this group has passed, and what each of the other has."""
        every = CommState.all_gather_object(self, own)
        groups = every[: self.boundary], every[self.boundary :]
        return groups if self.is_first else groups[::-1]

    def counts_of_group(self, own: int) -> list[int]:
        return self.of_both_groups(own)[0]

    def split(self, color: int | None, key: int) -> CommState:
        local, remote = self.of_both_groups((color, key))
        first, second = (local, remote) if self.is_first else (remote, local)
        keys = [sorted(wish[1] for wish in group if wish[0] == color) for group in (first, second)]
        if color is None or not all(keys):
            self.split_communicator(None, 0)
            return NULL
        place = keys[0].index(key) if self.is_first else len(keys[0]) + keys[1].index(key)
        child = InterState(len(keys[0])).open(self.split_communicator(color, place))
        child.errhandler = self.errhandler
        return child

    def _rooted(self, root: int) -> tuple[Edges, Edges]:
        """The edges that this rank has as the root, and those that it has to the root."""
        if root not in (ROOT, PROC_NULL) and not 0 <= root < len(self.remote):
            allowed = f"0 to {len(self.remote) - 1}, ROOT or PROC_NULL"
            raise MpiException(ERR_ROOT, f"root is {root}; allowed: {allowed}")
        return self._all if root == ROOT else (), [(root, 0)] if root >= 0 else ()

    def broadcast(self, buf: Any, root: int, is_async: bool) -> Any:
        as_root, to_root = self._rooted(root)
        return self.exchange(buf, None, as_root, buf, None, to_root, is_async)

    def gather(self, sendbuf: Any, recvbuf: Any, root: int, form: int, is_async: bool) -> Any:
        as_root, to_root = self._rooted(root)
        return self.exchange(sendbuf, None, to_root, recvbuf, form, as_root, is_async)

    def scatter(self, sendbuf: Any, recvbuf: Any, root: int, form: int, is_async: bool) -> Any:
        as_root, to_root = self._rooted(root)
        return self.exchange(sendbuf, form, as_root, recvbuf, None, to_root, is_async)

    def all_gather(self, sendbuf: Any, recvbuf: Any, form: int, is_async: bool) -> Any:
        return self.exchange(sendbuf, None, self._all, recvbuf, form, self._all, is_async)

    def all_to_all(self, sendbuf: Any, recvbuf: Any, form: int, is_async: bool) -> Any:
        return self.exchange(sendbuf, form, self._all, recvbuf, form, self._all, is_async)

    def reduce(self, sendbuf: Any, recvbuf: Any, op: Op, root: int, is_async: bool) -> Any:
        as_root, to_root = self._rooted(root)
        return self._reduce(sendbuf, None, to_root, recvbuf, as_root, op, is_async)

    def all_reduce(self, sendbuf: Any, recvbuf: Any, op: Op, is_async: bool) -> Any:
        return self._reduce(sendbuf, None, self._all, recvbuf, self._all, op, is_async)

    def reduce_scatter(
        self, sendbuf: Any, recvbuf: Any, counts: Any, op: Op, is_async: bool
    ) -> Any:
        # A rank must first learn how the other group divides the result.
        memory, _, datatype = settled(sendbuf, False)
        _, wanted = self.of_both_groups(_core.mpi_read(recvbuf, True)[1])
        slices = [memory, wanted, None, datatype]
        return self._reduce(slices, V, self._all, recvbuf, self._all, op, is_async)

    def _reduce(
        self,
        sendbuf: Any,
        form: int | None,
        to: Edges,
        recvbuf: Any,
        of: Edges,
        op: Op,
        is_async: bool,
    ) -> Any:
        if not of:
            return self.exchange(sendbuf, form, to, None, None, (), is_async)
        target, op = settled(recvbuf, True), Op(op)
        operands = Operands(target[2]._state, target[1], len(of))
        work = self.exchange(sendbuf, form, to, operands.block(), EQUAL, of, True)
        rest = Chained([work], lambda: operands.fold(op, len(of), target))
        return rest if is_async else started(rest).Wait()

    def _swap_objects(self, objects: Any, to: Edges, of: Edges) -> list[Any]:
        objects = [None] * len(to) if objects is None or not to else list(objects)
        if len(objects) != len(to):
            raise ValueError(f"expecting {len(to)} items, got {len(objects)}")
        sends = [
            started(self.send_object(obj, *edge, STANDARD, True, COLLECTIVE))
            for obj, edge in zip(objects, to, strict=True)
        ]
        receives = [started(self.receive_object(*edge, None, True, COLLECTIVE)) for edge in of]
        return Request.waitall(receives + sends)[: len(of)]

    def broadcast_object(self, obj: Any, root: int) -> Any:
        return self.scatter_object([obj] * len(self.remote), root)

    def scatter_object(self, objects: Any, root: int) -> Any:
        return next(iter(self._swap_objects(objects, *self._rooted(root))), None)

    def gather_object(self, obj: Any, root: int) -> Any:
        return self._swap_objects([obj], *self._rooted(root)[::-1]) or None

    def all_gather_object(self, obj: Any) -> list[Any]:
        return self.all_to_all_object([obj] * len(self.remote))

    def all_to_all_object(self, objects: Any) -> list[Any]:
        return self._swap_objects(objects, self._all, self._all)

"""A communicator's collectives. Each has a blocking, a non-blocking and a persistent form."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait._mpi import object_reductions
from plait._mpi.attributes import Attributed
from plait._mpi.codes import EQUAL, V, W
from plait._mpi.direct import direct
from plait._mpi.info import INFO_NULL, Info
from plait._mpi.object_reductions import Combine
from plait._mpi.op import SUM, Op
from plait._mpi.request import Prequest, Request, persistent, started
from plait._mpi.state import CommState

Counts = Sequence[int] | None


class Collectives(Attributed):
    """A base of Comm. The capitalised methods take buffers, and the others objects."""

    __slots__ = ()
    _state: CommState

    @direct
    def Barrier(self) -> None:
        self._state.barrier(False)

    @direct
    def Ibarrier(self) -> Request:
        return started(self._state.barrier(True))

    def Barrier_init(self, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.barrier, True)

    @direct
    def Bcast(self, buf: Any, root: int = 0) -> None:
        self._state.broadcast(buf, root, False)

    @direct
    def Ibcast(self, buf: Any, root: int = 0) -> Request:
        return started(self._state.broadcast(buf, root, True))

    def Bcast_init(self, buf: Any, root: int = 0, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.broadcast, buf, root, True)

    @direct
    def Gather(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._state.gather(sendbuf, recvbuf, root, EQUAL, False)

    @direct
    def Igather(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> Request:
        return started(self._state.gather(sendbuf, recvbuf, root, EQUAL, True))

    def Gather_init(
        self, sendbuf: Any, recvbuf: Any, root: int = 0, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.gather, sendbuf, recvbuf, root, EQUAL, True)

    @direct
    def Gatherv(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._state.gather(sendbuf, recvbuf, root, V, False)

    @direct
    def Igatherv(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> Request:
        return started(self._state.gather(sendbuf, recvbuf, root, V, True))

    def Gatherv_init(
        self, sendbuf: Any, recvbuf: Any, root: int = 0, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.gather, sendbuf, recvbuf, root, V, True)

    @direct
    def Scatter(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._state.scatter(sendbuf, recvbuf, root, EQUAL, False)

    @direct
    def Iscatter(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> Request:
        return started(self._state.scatter(sendbuf, recvbuf, root, EQUAL, True))

    def Scatter_init(
        self, sendbuf: Any, recvbuf: Any, root: int = 0, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.scatter, sendbuf, recvbuf, root, EQUAL, True)

    @direct
    def Scatterv(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._state.scatter(sendbuf, recvbuf, root, V, False)

    @direct
    def Iscatterv(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> Request:
        return started(self._state.scatter(sendbuf, recvbuf, root, V, True))

    def Scatterv_init(
        self, sendbuf: Any, recvbuf: Any, root: int = 0, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.scatter, sendbuf, recvbuf, root, V, True)

    @direct
    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        self._state.all_gather(sendbuf, recvbuf, EQUAL, False)

    @direct
    def Iallgather(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(self._state.all_gather(sendbuf, recvbuf, EQUAL, True))

    def Allgather_init(self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.all_gather, sendbuf, recvbuf, EQUAL, True)

    @direct
    def Allgatherv(self, sendbuf: Any, recvbuf: Any) -> None:
        self._state.all_gather(sendbuf, recvbuf, V, False)

    @direct
    def Iallgatherv(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(self._state.all_gather(sendbuf, recvbuf, V, True))

    def Allgatherv_init(self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.all_gather, sendbuf, recvbuf, V, True)

    @direct
    def Alltoall(self, sendbuf: Any, recvbuf: Any) -> None:
        self._state.all_to_all(sendbuf, recvbuf, EQUAL, False)

    @direct
    def Ialltoall(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(self._state.all_to_all(sendbuf, recvbuf, EQUAL, True))

    def Alltoall_init(self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.all_to_all, sendbuf, recvbuf, EQUAL, True)

    @direct
    def Alltoallv(self, sendbuf: Any, recvbuf: Any) -> None:
        self._state.all_to_all(sendbuf, recvbuf, V, False)

    @direct
    def Ialltoallv(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(self._state.all_to_all(sendbuf, recvbuf, V, True))

    def Alltoallv_init(self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.all_to_all, sendbuf, recvbuf, V, True)

    @direct
    def Alltoallw(self, sendbuf: Any, recvbuf: Any) -> None:
        self._state.all_to_all(sendbuf, recvbuf, W, False)

    @direct
    def Ialltoallw(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(self._state.all_to_all(sendbuf, recvbuf, W, True))

    def Alltoallw_init(self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL) -> Prequest:
        return persistent(self._state.all_to_all, sendbuf, recvbuf, W, True)

    @direct
    def Reduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM, root: int = 0) -> None:
        self._state.reduce(sendbuf, recvbuf, op, root, False)

    @direct
    def Ireduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM, root: int = 0) -> Request:
        return started(self._state.reduce(sendbuf, recvbuf, op, root, True))

    def Reduce_init(
        self, sendbuf: Any, recvbuf: Any, op: Op = SUM, root: int = 0, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.reduce, sendbuf, recvbuf, op, root, True)

    @direct
    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> None:
        self._state.all_reduce(sendbuf, recvbuf, op, False)

    @direct
    def Iallreduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> Request:
        return started(self._state.all_reduce(sendbuf, recvbuf, op, True))

    def Allreduce_init(
        self, sendbuf: Any, recvbuf: Any, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.all_reduce, sendbuf, recvbuf, op, True)

    @direct
    def Reduce_scatter_block(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> None:
        self._state.reduce_scatter(sendbuf, recvbuf, None, op, False)

    @direct
    def Ireduce_scatter_block(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> Request:
        return started(self._state.reduce_scatter(sendbuf, recvbuf, None, op, True))

    def Reduce_scatter_block_init(
        self, sendbuf: Any, recvbuf: Any, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.reduce_scatter, sendbuf, recvbuf, None, op, True)

    def Reduce_scatter(
        self, sendbuf: Any, recvbuf: Any, recvcounts: Counts = None, op: Op = SUM
    ) -> None:
        self._state.reduce_scatter(sendbuf, recvbuf, self._counts(recvbuf, recvcounts), op, False)

    def Ireduce_scatter(
        self, sendbuf: Any, recvbuf: Any, recvcounts: Counts = None, op: Op = SUM
    ) -> Request:
        return started(
            self._state.reduce_scatter(
                sendbuf, recvbuf, self._counts(recvbuf, recvcounts), op, True
            )
        )

    def Reduce_scatter_init(
        self,
        sendbuf: Any,
        recvbuf: Any,
        recvcounts: Counts = None,
        op: Op = SUM,
        info: Info = INFO_NULL,
    ) -> Prequest:
        return persistent(
            self._state.reduce_scatter,
            sendbuf,
            recvbuf,
            self._counts(recvbuf, recvcounts),
            op,
            True,
        )

    def _counts(self, recvbuf: Any, recvcounts: Counts) -> Sequence[int]:
        if recvcounts is not None:
            return list(recvcounts)
        return self._state.counts_of_group(_core.mpi_read(recvbuf, True)[1])

    @direct
    def barrier(self) -> None:
        self._state.barrier(False)

    @direct
    def bcast(self, obj: Any, root: int = 0) -> Any:
        return self._state.broadcast_object(obj, root)

    @direct
    def gather(self, sendobj: Any, root: int = 0) -> Any:
        return self._state.gather_object(sendobj, root)

    @direct
    def scatter(self, sendobj: Any, root: int = 0) -> Any:
        return self._state.scatter_object(sendobj, root)

    @direct
    def allgather(self, sendobj: Any) -> list[Any]:
        return self._state.all_gather_object(sendobj)

    @direct
    def alltoall(self, sendobj: Any) -> list[Any]:
        return self._state.all_to_all_object(sendobj)

    def reduce(self, sendobj: Any, op: Combine = SUM, root: int = 0) -> Any:
        return object_reductions.reduce(self._state, sendobj, op, root)

    def allreduce(self, sendobj: Any, op: Combine = SUM) -> Any:
        return object_reductions.all_reduce(self._state, sendobj, op)


class Scans(Attributed):
    """A base of Intracomm."""

    __slots__ = ()
    _state: CommState

    @direct
    def Scan(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> None:
        self._state.scan(sendbuf, recvbuf, op, False, False)

    @direct
    def Iscan(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> Request:
        return started(self._state.scan(sendbuf, recvbuf, op, False, True))

    def Scan_init(
        self, sendbuf: Any, recvbuf: Any, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.scan, sendbuf, recvbuf, op, False, True)

    @direct
    def Exscan(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> None:
        self._state.scan(sendbuf, recvbuf, op, True, False)

    @direct
    def Iexscan(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> Request:
        return started(self._state.scan(sendbuf, recvbuf, op, True, True))

    def Exscan_init(
        self, sendbuf: Any, recvbuf: Any, op: Op = SUM, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(self._state.scan, sendbuf, recvbuf, op, True, True)

    def scan(self, sendobj: Any, op: Combine = SUM) -> Any:
        return object_reductions.scan(self._state, sendobj, op, is_exclusive=False)

    def exscan(self, sendobj: Any, op: Combine = SUM) -> Any:
        return object_reductions.scan(self._state, sendobj, op, is_exclusive=True)

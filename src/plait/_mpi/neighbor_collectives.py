"""The collectives among a topology's neighbours, which are made of messages."""

from typing import Any

from plait._mpi.attributes import Attributed
from plait._mpi.codes import COLLECTIVE, EQUAL, STANDARD, V, W
from plait._mpi.info import INFO_NULL, Info
from plait._mpi.request import Prequest, Request, persistent, started
from plait._mpi.state import CommState


class NeighborCollectives(Attributed):
    """A base of Topocomm."""

    __slots__ = ()
    _state: CommState

    def Neighbor_allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        _exchange(self._state, sendbuf, None, recvbuf, EQUAL, False)

    def Ineighbor_allgather(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(_exchange(self._state, sendbuf, None, recvbuf, EQUAL, True))

    def Neighbor_allgather_init(
        self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(_exchange, self._state, sendbuf, None, recvbuf, EQUAL, True)

    def Neighbor_allgatherv(self, sendbuf: Any, recvbuf: Any) -> None:
        _exchange(self._state, sendbuf, None, recvbuf, V, False)

    def Ineighbor_allgatherv(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(_exchange(self._state, sendbuf, None, recvbuf, V, True))

    def Neighbor_allgatherv_init(
        self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(_exchange, self._state, sendbuf, None, recvbuf, V, True)

    def Neighbor_alltoall(self, sendbuf: Any, recvbuf: Any) -> None:
        _exchange(self._state, sendbuf, EQUAL, recvbuf, EQUAL, False)

    def Ineighbor_alltoall(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(_exchange(self._state, sendbuf, EQUAL, recvbuf, EQUAL, True))

    def Neighbor_alltoall_init(
        self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(_exchange, self._state, sendbuf, EQUAL, recvbuf, EQUAL, True)

    def Neighbor_alltoallv(self, sendbuf: Any, recvbuf: Any) -> None:
        _exchange(self._state, sendbuf, V, recvbuf, V, False)

    def Ineighbor_alltoallv(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(_exchange(self._state, sendbuf, V, recvbuf, V, True))

    def Neighbor_alltoallv_init(
        self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(_exchange, self._state, sendbuf, V, recvbuf, V, True)

    def Neighbor_alltoallw(self, sendbuf: Any, recvbuf: Any) -> None:
        _exchange(self._state, sendbuf, W, recvbuf, W, False)

    def Ineighbor_alltoallw(self, sendbuf: Any, recvbuf: Any) -> Request:
        return started(_exchange(self._state, sendbuf, W, recvbuf, W, True))

    def Neighbor_alltoallw_init(
        self, sendbuf: Any, recvbuf: Any, info: Info = INFO_NULL
    ) -> Prequest:
        return persistent(_exchange, self._state, sendbuf, W, recvbuf, W, True)

    def neighbor_allgather(self, sendobj: Any) -> list[Any]:
        return NeighborCollectives.neighbor_alltoall(
            self, [sendobj] * len(self._live().topology.out_edges)
        )

    def neighbor_alltoall(self, sendobj: Any) -> list[Any]:
        state, objects = self._live(), list(sendobj)
        edges = state.topology.out_edges
        if len(objects) != len(edges):
            raise ValueError(f"expecting {len(edges)} items, got {len(objects)}")
        sends = [
            started(state.send_object(obj, peer, tag, STANDARD, True, COLLECTIVE))
            for obj, (peer, tag) in zip(objects, edges, strict=True)
        ]
        receives = [
            started(state.receive_object(peer, tag, None, True, COLLECTIVE))
            for peer, tag in state.topology.in_edges
        ]
        return Request.waitall(receives + sends)[: len(receives)]


def _exchange(
    state: CommState,
    sendbuf: Any,
    send_form: int | None,
    recvbuf: Any,
    recv_form: int,
    is_async: bool,
) -> Any:
    topology = state.topology or state.require_open()
    return state.exchange(
        sendbuf, send_form, topology.out_edges, recvbuf, recv_form, topology.in_edges, is_async
    )

"""MPI.Intracomm and MPI.Intercomm."""

from collections.abc import Sequence
from operator import index
from typing import Any, Self

from plait._mpi import topologies
from plait._mpi.collectives import Scans
from plait._mpi.comm import DYNAMIC, Comm
from plait._mpi.constants import UNDEFINED
from plait._mpi.errhandler import Errhandler
from plait._mpi.error_classes import ERR_ARG, ERR_GROUP, ERR_RANK
from plait._mpi.errors import MpiException, refusing
from plait._mpi.group import Group, members_of
from plait._mpi.handle import checked, constant
from plait._mpi.info import INFO_NULL, Info
from plait._mpi.inter_state import InterState
from plait._mpi.state import (
    NULL,
    SELF,
    WORLD,
    CommState,
    common_communicator,
    communicator_of,
    private_tag,
)
from plait.errors import PlaitError

Numbers = Sequence[int]


class Intracomm(Comm, Scans):
    """A communicator within one group."""

    __slots__ = ()

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return not state.is_inter

    def Create_group(self, group: Group, tag: int = 0) -> "Intracomm":
        """Only the group's members call it."""
        state = self._state
        if not set(members_of(group)) <= set(state.members):
            raise MpiException(ERR_GROUP, "the group has a member that the communicator lacks")
        name = state.communicator._endpoint.lineage.name
        return self._kind("intra")._of(_of_group(state, group, name, index(tag)))  # type: ignore[return-value]

    @classmethod
    def Create_from_group(
        cls,
        group: Group,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> Self:
        return _with_handler(cls._of(_of_group(WORLD, group, stringtag)), errhandler)  # type: ignore[no-any-return]

    def Create_intercomm(
        self, local_leader: int, peer_comm: Comm, remote_leader: int, tag: int = 0
    ) -> "Intercomm":
        state, remote = self._state, None
        if state.rank == local_leader:
            peers = checked("peer_comm", peer_comm, Comm)._live()
            others = peers.remote if peers.is_inter else peers.members
            if not 0 <= remote_leader < len(others):
                raise MpiException(ERR_RANK, f"remote_leader is {remote_leader}, of {len(others)}")
            remote = _swap(list(state.members), others[remote_leader], tag)
        remote = state.broadcast_object(remote, local_leader)
        made = Intercomm._of(_between(state.members, remote))
        made._state.errhandler = state.errhandler
        return made

    def Create_cart(self, dims: Numbers, periods: Any = None, reorder: bool = False) -> Any:
        """The ranks keep their order."""
        return self._with_topology(topologies.Cart(dims, periods, self._state))

    def Create_graph(self, index: Numbers, edges: Numbers, reorder: bool = False) -> Any:
        return self._with_topology(topologies.Graph(index, edges, self._state))

    def Create_dist_graph_adjacent(
        self,
        sources: Numbers | None,
        destinations: Numbers | None,
        sourceweights: Any = None,
        destweights: Any = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> Any:
        graph = topologies.DistGraph(sources, destinations, sourceweights, destweights, self._state)
        return self._with_topology(graph)

    def Create_dist_graph(
        self,
        sources: Numbers,
        degrees: Numbers,
        destinations: Numbers,
        weights: Any = None,
        info: Info = INFO_NULL,
        reorder: bool = False,
    ) -> Any:
        graph = topologies.distribute(sources, degrees, destinations, weights, self._state)
        return self._with_topology(graph)

    def Cart_map(self, dims: Numbers, periods: Any = None) -> int:
        return self._rank_in(topologies.Cart(dims, periods, self._state))

    def Graph_map(self, index: Numbers, edges: Numbers) -> int:
        return self._rank_in(topologies.Graph(index, edges, self._state))

    def _rank_in(self, topology: topologies.Topology) -> int:
        return self._state.rank if self._state.rank < topology.size else UNDEFINED

    def _with_topology(self, topology: topologies.Topology) -> Comm:
        state = self._state
        if topology.size == state.size:
            child = state.duplicate()
        else:
            child = state.split(0 if state.rank < topology.size else None, 0)
        if child is not NULL:
            child.topology = topology
        return self._classes[topology.kind]._of(child)

    Spawn = refusing("Intracomm.Spawn", DYNAMIC)
    Spawn_multiple = refusing("Intracomm.Spawn_multiple", DYNAMIC)
    Accept = refusing("Intracomm.Accept", DYNAMIC)
    Connect = refusing("Intracomm.Connect", DYNAMIC)


class Intercomm(Comm):
    """A communicator between two groups."""

    __slots__ = ()

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return state.is_inter  # type: ignore[no-any-return]

    @classmethod
    def Create_from_groups(
        cls,
        local_group: Group,
        local_leader: int,
        remote_group: Group,
        remote_leader: int,
        stringtag: str = "org.mpi4py",
        info: Info = INFO_NULL,
        errhandler: Errhandler | None = None,
    ) -> Self:
        groups = members_of(local_group), members_of(remote_group)
        made = cls._of(_between(*groups, stringtag) if all(groups) else NULL)
        return _with_handler(made, errhandler)  # type: ignore[no-any-return]

    def Get_remote_group(self) -> Group:
        return Group._with(self._live().remote)

    def Get_remote_size(self) -> int:
        return len(self._live().remote)

    remote_group, remote_size = property(Get_remote_group), property(Get_remote_size)

    def Merge(self, high: bool = False) -> Intracomm:
        return Intracomm._of(CommState.split(self._live(), 0, int(bool(high))))


def _of_group(parent: CommState, group: Group, *purpose: object) -> CommState:
    members = members_of(group)
    return parent.child(communicator_of(members, *purpose) if WORLD.rank in members else None)


def _between(local: Numbers, remote: Numbers, *purpose: object) -> InterState:
    if set(local) & set(remote):
        raise MpiException(ERR_ARG, "the two groups of an intercommunicator have a common member")
    first, second = sorted([list(local), list(remote)])
    return InterState(len(first)).open(communicator_of(first + second, len(first), *purpose))


def _swap(own: Any, world_rank: int, tag: int) -> Any:
    common, (_, peer) = common_communicator([WORLD.rank, world_rank])
    tag = private_tag("leaders", index(tag))
    try:
        sending = common.send_object(own, peer, tag, async_op=True)
        received = common.recv_object(peer, tag)
        sending.wait()
    except PlaitError as error:
        raise WORLD.handled(error) from None
    return received


def _with_handler(comm: Comm, errhandler: Errhandler | None) -> Any:
    if comm and errhandler:
        comm.Set_errhandler(errhandler)
    return comm


Comm._classes.update(intra=Intracomm, inter=Intercomm)
COMM_WORLD = constant("COMM_WORLD", Intracomm._of(WORLD))
COMM_SELF = constant("COMM_SELF", Intracomm._of(SELF))

"""MPI.Comm."""

from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any, ClassVar, NoReturn, Self

from plait import _core
from plait._mpi import abort, constants, errors
from plait._mpi.collectives import Collectives
from plait._mpi.constants import CONGRUENT, IDENT, UNDEFINED, UNEQUAL
from plait._mpi.errhandler import Errhandler
from plait._mpi.error_classes import ERR_ARG, ERR_COMM, ERR_GROUP
from plait._mpi.errors import MpiException, refusing
from plait._mpi.fault_tolerance import FaultTolerance
from plait._mpi.group import Group, compare, members_of
from plait._mpi.handle import checked, constant
from plait._mpi.info import INFO_NULL, Info
from plait._mpi.pending import Threaded
from plait._mpi.point_to_point import PointToPoint
from plait._mpi.request import Request, started
from plait._mpi.state import NULL, WORLD, CommState, communicator_of

DYNAMIC = "dynamic processes"
RESOURCE, SHARED_MEMORY = "mpi_hw_resource_type", "mpi_shared_memory"


class Comm(PointToPoint, Collectives, FaultTolerance, error_class=ERR_COMM):
    """A communicator."""

    __slots__ = ()
    _null = NULL
    _state: CommState
    # The class of an intercommunicator's handle, of an intracommunicator's and of each topology's.
    _classes: ClassVar[dict[int | str, type["Comm"]]] = {}

    def Get_size(self) -> int:
        return self._state.size

    def Get_rank(self) -> int:
        return self._state.rank

    def Get_group(self) -> Group:
        return Group._with(self._state.members)

    def Is_inter(self) -> bool:
        return self._live().is_inter  # type: ignore[no-any-return]

    def Is_intra(self) -> bool:
        return not self.Is_inter()

    def Get_topology(self) -> int:
        topology = self._live().topology
        return topology.kind if topology else UNDEFINED

    def Get_info(self) -> Info:
        return Info.Create(self._live().info)

    def Set_info(self, info: Info) -> None:
        self._live().info.update(checked("info", info, Info).items())

    size, rank, group = property(Get_size), property(Get_rank), property(Get_group)
    is_inter, is_intra, topology = property(Is_inter), property(Is_intra), property(Get_topology)
    is_topo = property(lambda self: self.Get_topology() != UNDEFINED)
    info = property(Get_info, Set_info)

    def Compare(self, comm: "Comm") -> int:
        one, other = self._live(), checked("comm", comm, Comm)._live()
        if one is other or one.is_inter != other.is_inter:
            return IDENT if one is other else UNEQUAL
        remote = compare(one.remote, other.remote) if one.is_inter else IDENT
        return max(CONGRUENT, compare(one.members, other.members), remote)

    def Dup(self, info: Info | None = None) -> Self:
        return self._duplicate_into(self._state.duplicate(), info)

    def Clone(self) -> Self:
        return Comm.Dup(self)

    def Dup_with_info(self, info: Info) -> Self:
        return Comm.Dup(self, info)

    def Idup(self, info: Info | None = None) -> tuple[Self, Request]:
        state = self._state
        lineage, twin = state.communicator._endpoint.lineage, state.like()
        state.duplicates += 1
        purpose = lineage.name, state.generation, state.duplicates
        make = partial(communicator_of, lineage.world_ranks, *purpose)
        return self._duplicate_into(twin, info), started(Threaded(lambda: twin.open(make())))

    def Idup_with_info(self, info: Info) -> tuple[Self, Request]:
        return Comm.Idup(self, info)

    def _duplicate_into(self, twin: CommState, info: Info | None) -> Self:
        if self._state.attributes:
            twin.attributes = self._copied_attributes()
        if info:
            twin.info.update(info.items())
        return self._of(twin)

    def Create(self, group: Group) -> "Comm":
        state, members = self._state, members_of(group)
        if not set(members) <= set(state.members):
            raise MpiException(ERR_GROUP, "the group has a member that the communicator lacks")
        if WORLD.rank not in members:
            return self._split(None, 0)
        return self._split(0 if state.is_inter else members[0], members.index(WORLD.rank))

    def Split(self, color: int = 0, key: int = 0) -> "Comm":
        if index(color) < 0 and color != UNDEFINED:
            raise MpiException(ERR_ARG, f"color is {color}; allowed: 0 or more, or UNDEFINED")
        return self._split(None if color == UNDEFINED else index(color), index(key))

    def Split_type(self, split_type: int, key: int = 0, info: Info = INFO_NULL) -> "Comm":
        """A host is the only resource by which Plait splits."""
        communicator = self._state.communicator
        topology = communicator._endpoint.peer_table.topology
        by_host = {
            UNDEFINED: False,
            constants.COMM_TYPE_SHARED: True,
            constants.COMM_TYPE_HW_GUIDED: info.get(RESOURCE) == SHARED_MEMORY,
            constants.COMM_TYPE_RESOURCE_GUIDED: info.get(RESOURCE) == SHARED_MEMORY,
            constants.COMM_TYPE_HW_UNGUIDED: topology.spans_hosts,
        }.get(split_type)
        if by_host is None:
            raise MpiException(
                ERR_ARG, f"split_type is {split_type}; allowed: a COMM_TYPE_ constant"
            )
        if by_host and info:
            info[RESOURCE] = SHARED_MEMORY
        return self._split(topology.hosts[communicator.rank] if by_host else None, index(key))

    def _split(self, color: int | None, key: int) -> "Comm":
        is_inter = self._state.is_inter
        return self._kind("inter" if is_inter else "intra")._of(self._state.split(color, key))

    def _kind(self, name: int | str) -> type["Comm"]:
        """A subclass of the program's own keeps its class, unless it has a topology."""
        wanted = self._classes[name]
        has_topology = isinstance(self, self._classes["topology"])
        return type(self) if isinstance(self, wanted) and not has_topology else wanted

    def Free(self) -> None:
        state = self._require_own()
        if state.attributes:
            self._delete_attributes()
        for private in state.private.pop("communicators", ()):
            private.Free()
        state.close()
        self._state = NULL

    def Disconnect(self) -> None:
        self._state.barrier(False)
        self.Free()

    def Abort(self, errorcode: int = 0) -> NoReturn:
        """End the whole job, with this exit status."""
        rank = vars(WORLD).get("rank", 0)
        abort.exit_now(abort.notify_peers(rank, index(errorcode), "called Abort"))

    @classmethod
    def Create_errhandler(cls, errhandler_fn: Callable[["Comm", int], None]) -> Errhandler:
        return Errhandler._of(lambda comm, code: errhandler_fn(comm, code))

    def Get_errhandler(self) -> Errhandler:
        return Errhandler._of(self._live().errhandler)

    def Set_errhandler(self, errhandler: Errhandler) -> None:
        self._live().errhandler = checked("errhandler", errhandler, Errhandler)._live()

    def Call_errhandler(self, errorcode: int) -> None:
        self._live().handled(MpiException(errorcode))

    @classmethod
    def Get_parent(cls) -> Any:
        """A null intercommunicator, since no process is spawned."""
        return cls._classes["inter"]()

    Join = staticmethod(refusing("Comm.Join", DYNAMIC))

    def _predefined_attributes(self) -> dict[int, Any]:
        return {
            constants.TAG_UB: _core.MPI_CONSTANTS[3],
            constants.IO: constants.ANY_SOURCE,
            constants.WTIME_IS_GLOBAL: 0,
            constants.UNIVERSE_SIZE: WORLD.size,
            constants.APPNUM: 0,
            constants.LASTUSEDCODE: errors.last_used_code(),
        }


def _handle_of(state: CommState) -> Comm:
    topology = state.topology
    return Comm._classes[topology.kind if topology else "inter" if state.is_inter else "intra"]._of(
        state
    )


CommState.handle_of = _handle_of
COMM_NULL = constant("COMM_NULL", Comm())

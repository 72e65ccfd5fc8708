"""MPI.Win, for memory that the ranks of one host share."""

import time
from itertools import accumulate
from operator import index
from typing import Any, Self

from plait import _core
from plait._mpi import constants
from plait._mpi.attributes import Attributed
from plait._mpi.constants import LOCK_EXCLUSIVE, LOCK_SHARED, MODE_NOCHECK, PROC_NULL
from plait._mpi.errhandler import Errhandler
from plait._mpi.error_classes import (
    ERR_DISP,
    ERR_LOCKTYPE,
    ERR_NO_MEM,
    ERR_RANK,
    ERR_RMA_SHARED,
    ERR_RMA_SYNC,
    ERR_SIZE,
    ERR_WIN,
)
from plait._mpi.errors import MpiException, refusing
from plait._mpi.group import Group
from plait._mpi.handle import checked, constant
from plait._mpi.info import INFO_NULL, Info
from plait._mpi.intracomm import COMM_SELF, Intracomm
from plait._mpi.memory import buffer
from plait._util import hardware
from plait.errors import PlaitError

REMOTE_ACCESS = "remote memory access, only Win.Allocate_shared"
LOCK_BYTES = 64  # a cache line for each rank's lock, which holds its readers, or else WRITER
WRITER = -1
LONGEST_POLL_SECONDS = 0.001


class WinState:
    """The ranks' parts lie one after another, behind their locks, in the first rank's heap."""

    def __init__(self, comm: Intracomm, size: int, disp_unit: int) -> None:
        parent = comm._live()
        if parent.communicator._endpoint.peer_table.topology.spans_hosts:
            advice = "allowed: a communicator from Split_type(MPI.COMM_TYPE_SHARED)"
            raise MpiException(ERR_RMA_SHARED, f"the ranks are on several hosts; {advice}")
        self.sizes, self.units = zip(*parent.all_gather_object((size, disp_unit)), strict=True)
        self.starts = list(accumulate(self.sizes, initial=LOCK_BYTES * parent.size))
        total = self.starts[-1]
        if total > hardware.memory_bytes():
            raise MpiException(ERR_NO_MEM, f"{total} bytes are more than this machine's memory")
        self.comm = Intracomm._of(parent.duplicate())
        endpoint = self.comm._state.communicator._endpoint
        offset = self.comm.bcast(None if parent.rank else endpoint.lend(total, parent.size))
        self.memory = buffer(endpoint.engine.borrow(0, offset, total))
        self.comm.Barrier()  # no rank lets go of the memory before all have it
        self.name = ""
        self.attributes: dict[int, Any] = {}
        self.held: dict[int, int] = {}  # what this rank has added to each lock

    def change_lock(self, rank: int, step: int) -> bool:
        """A reader's step is 1, and a writer's is WRITER. Returns False if the lock is taken."""
        address, seen = self.memory.address + rank * LOCK_BYTES, 0
        while (found := _core.compare_and_swap(address, seen, seen + step)) != seen:
            if rank not in self.held and WRITER in (found, step):
                return False
            seen = found
        return True

    def require_peers(self) -> None:
        """The rank that holds a lock may have died."""
        state = self.comm._state
        try:
            state.communicator._endpoint.require_peers()
        except PlaitError as error:
            raise state.handled(error) from None


class Win(Attributed, error_class=ERR_WIN):
    """Shared memory, which the ranks read and write as their own."""

    __slots__ = ()

    @classmethod
    def Allocate_shared(
        cls, size: int, disp_unit: int = 1, info: Info = INFO_NULL, comm: Intracomm = COMM_SELF
    ) -> Self:
        if index(size) < 0:
            raise MpiException(ERR_SIZE, f"size is {size}; allowed: 0 or more")
        if index(disp_unit) < 1:
            raise MpiException(ERR_DISP, f"disp_unit is {disp_unit}; allowed: 1 or more")
        return cls._of(WinState(checked("comm", comm, Intracomm), index(size), index(disp_unit)))

    def Shared_query(self, rank: int) -> tuple[buffer, int]:
        """A rank's part and its `disp_unit`. For PROC_NULL, the first part that is not empty."""
        state = self._live()
        if rank == PROC_NULL:
            rank = next((each for each, size in enumerate(state.sizes) if size), 0)
        start = state.starts[self._checked(rank)]
        return state.memory[start : start + state.sizes[rank]], state.units[rank]

    def tomemory(self) -> buffer:
        return self.Shared_query(self.group_rank)[0]

    def Fence(self, assertion: int = 0) -> None:
        self.Sync()
        self._state.comm.Barrier()

    def Sync(self) -> None:
        _core.compare_and_swap(self._live().memory.address + 4, 0, 0)

    def Lock(self, rank: int, lock_type: int = LOCK_EXCLUSIVE, assertion: int = 0) -> None:
        state, pause = self._live(), 1e-6
        if lock_type not in (LOCK_EXCLUSIVE, LOCK_SHARED):
            raise MpiException(ERR_LOCKTYPE, f"lock_type is {lock_type}")
        if rank == PROC_NULL:
            return
        if self._checked(rank) in state.held:
            raise MpiException(ERR_RMA_SYNC, f"this rank holds rank {rank}'s lock already")
        step = 0 if assertion & MODE_NOCHECK else WRITER if lock_type == LOCK_EXCLUSIVE else 1
        while step and not state.change_lock(rank, step):
            if pause == LONGEST_POLL_SECONDS:
                state.require_peers()
            time.sleep(pause := min(2 * pause, LONGEST_POLL_SECONDS))
        state.held[rank] = step

    def Unlock(self, rank: int) -> None:
        state = self._live()
        if rank == PROC_NULL:
            return
        if rank not in state.held:
            raise MpiException(ERR_RMA_SYNC, f"this rank does not hold rank {rank}'s lock")
        state.change_lock(rank, -state.held[rank])
        del state.held[rank]

    def Lock_all(self, assertion: int = 0) -> None:
        for rank in range(self.group_size):
            self.Lock(rank, LOCK_SHARED, assertion)

    def Unlock_all(self) -> None:
        for rank in range(self.group_size):
            self.Unlock(rank)

    def Flush(self, rank: int) -> None:
        """There is no call that could be outstanding."""
        self.Sync()

    Flush_local, Flush_all, Flush_local_all = Flush, Sync, Sync

    def Free(self) -> None:
        state = self._require_own()
        self._delete_attributes()
        state.comm.Disconnect()
        state.memory = buffer()
        self._state = None

    def Get_group(self) -> Group:
        return self._live().comm.Get_group()  # type: ignore[no-any-return]

    def Get_info(self) -> Info:
        return self._live().comm.Get_info()  # type: ignore[no-any-return]

    def Set_info(self, info: Info) -> None:
        self._live().comm.Set_info(info)

    def Get_name(self) -> str:
        return self._state.name if self else "MPI_WIN_NULL"

    def Get_errhandler(self) -> Errhandler:
        return self._live().comm.Get_errhandler()  # type: ignore[no-any-return]

    def Set_errhandler(self, errhandler: Errhandler) -> None:
        self._live().comm.Set_errhandler(errhandler)

    group, info = property(Get_group), property(Get_info, Set_info)
    name = property(Get_name, Attributed.Set_name)
    group_size = property(lambda self: self._live().comm.size)
    group_rank = property(lambda self: self._live().comm.rank)
    flavor = property(lambda self: self.Get_attr(constants.WIN_CREATE_FLAVOR))
    model = property(lambda self: self.Get_attr(constants.WIN_MODEL))
    attrs = property(lambda self: tuple(self._predefined_attributes().values())[:3])

    def _predefined_attributes(self) -> dict[int, Any]:
        own, unit = self.Shared_query(self.group_rank)
        return {
            constants.WIN_BASE: own.address,
            constants.WIN_SIZE: own.nbytes,
            constants.WIN_DISP_UNIT: unit,
            constants.WIN_CREATE_FLAVOR: constants.WIN_FLAVOR_SHARED,
            constants.WIN_MODEL: constants.WIN_UNIFIED,
        }

    def _checked(self, rank: int) -> int:
        if not 0 <= index(rank) < self.group_size:
            raise MpiException(ERR_RANK, f"rank {rank} is not in a window of {self.group_size}")
        return index(rank)


for _name in (
    *("Create", "Allocate", "Create_dynamic", "Attach", "Detach", "Create_errhandler"),
    *("Put", "Get", "Accumulate", "Get_accumulate", "Fetch_and_op", "Compare_and_swap"),
    *("Rput", "Rget", "Raccumulate", "Rget_accumulate", "Start", "Complete", "Post", "Wait"),
    *("Test", "Call_errhandler"),
):
    setattr(Win, _name, staticmethod(refusing(f"Win.{_name}", REMOTE_ACCESS)))

WIN_NULL = constant("WIN_NULL", Win())

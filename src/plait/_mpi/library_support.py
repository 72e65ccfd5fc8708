"""mpi4py's private names on which mpi4py.util and other libraries rely."""

import threading
from typing import Any

from plait import _core
from plait._mpi import named_types
from plait._mpi.comm import Comm
from plait._mpi.datatype import Datatype
from plait._mpi.intracomm import Intercomm, Intracomm
from plait._mpi.state import communicator_of

_typedict = {code: Datatype._of(state) for code, state in named_types.BY_CODE.items()}


def _typecode(datatype: Datatype) -> str | None:
    return datatype._state.code or None


def _typealign(datatype: Datatype) -> int | None:
    return datatype._state.shape.alignment if datatype.is_predefined and datatype else None


def _comm_lock_table(comm: Comm) -> dict[Any, threading.Lock]:
    return comm._live().private.setdefault("locks", {})  # type: ignore[no-any-return]


def _comm_lock(comm: Comm, key: object = None) -> threading.Lock:
    return _comm_lock_table(comm).setdefault(key, threading.Lock())


def _commctx_intra(comm: Intracomm) -> tuple[Any, int]:
    """A duplicate for a library's own messages, and a new tag."""
    state = comm._live()
    if "communicators" not in state.private:
        kind = Intercomm if state.is_inter else Intracomm
        state.private["communicators"] = [kind._of(state.duplicate())]
    tag = state.private["tag"] = (state.private.get("tag", -1) + 1) % _core.MPI_CONSTANTS[3]
    return state.private["communicators"][0], tag


def _commctx_inter(comm: Intercomm) -> tuple[Intercomm, int, Intracomm, bool]:
    """Also a communicator of this group, and whether it is the first."""
    state, (duplicate, tag) = comm._live(), _commctx_intra(comm)  # type: ignore[arg-type]
    communicators = state.private["communicators"]
    if len(communicators) == 1:
        name = duplicate._state.communicator._endpoint.lineage.name
        communicators.append(Intracomm._of(state.child(communicator_of(state.members, name))))
    return duplicate, tag, communicators[1], state.is_first

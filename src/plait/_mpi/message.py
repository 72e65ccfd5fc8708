"""MPI.Message, and probes."""

from typing import Any, NamedTuple, Self

from plait._mpi.codes import CLAIMED
from plait._mpi.constants import ANY_SOURCE, ANY_TAG, PROC_NULL
from plait._mpi.error_classes import ERR_REQUEST
from plait._mpi.handle import Handle, constant
from plait._mpi.request import Request, started
from plait._mpi.state import SELF, CommState
from plait._mpi.status import Receipt, Status
from plait._runtime.process import give_way


class Claim(NamedTuple):
    """Where a message lies that a matched probe has taken out of the matching."""

    state: CommState
    source: int
    tag: int


_NO_PROC = Claim(SELF, PROC_NULL, 0)


def probe(
    comm: Any, source: int, tag: int, status: Status | None, blocks: bool, claims: bool = False
) -> Receipt | None:
    receipt: Receipt | None = comm._state.probe(source, tag, blocks, claims)
    if receipt is None:
        give_way()
    elif status is not None:
        status._take(receipt)
    return receipt


class Message(Handle, error_class=ERR_REQUEST):
    """A message that only this handle can receive."""

    __slots__ = ()

    @classmethod
    def Probe(
        cls, comm: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Self:
        return cls._claim(comm, probe(comm, source, tag, status, blocks=True, claims=True))

    @classmethod
    def Iprobe(
        cls, comm: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Self | None:
        receipt = probe(comm, source, tag, status, blocks=False, claims=True)
        return cls._claim(comm, receipt) if receipt else None

    probe, iprobe = Probe, Iprobe

    def Recv(self, buf: Any, status: Status | None = None) -> None:
        state, source, tag = self._live()
        state.receive(buf, source, tag, status, False, CLAIMED)
        self._release()

    def Irecv(self, buf: Any) -> Request:
        state, source, tag = self._live()
        work = state.receive(buf, source, tag, None, True, CLAIMED)
        self._release()
        return started(work)

    def recv(self, status: Status | None = None) -> Any:
        state, source, tag = self._live()
        self._release()
        return state.receive_object(source, tag, status, False, CLAIMED)

    def irecv(self) -> Request:
        state, source, tag = self._live()
        self._release()
        return started(state.receive_object(source, tag, None, True, CLAIMED))

    @classmethod
    def _claim(cls, comm: Any, receipt: Any) -> Self:
        source, _, _, tag = receipt
        return cls._of(_NO_PROC if source == PROC_NULL else Claim(comm._state, source, tag))


MESSAGE_NULL = constant("MESSAGE_NULL", Message())
MESSAGE_NO_PROC = constant("MESSAGE_NO_PROC", Message._of(_NO_PROC))

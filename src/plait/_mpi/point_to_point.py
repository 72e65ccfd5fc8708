"""A communicator's point-to-point methods."""

import warnings
from functools import partial
from typing import Any

from plait._mpi import buffered
from plait._mpi.attributes import Attributed
from plait._mpi.codes import BUFFERED, STANDARD, SYNCHRONOUS, USER
from plait._mpi.constants import ANY_SOURCE, ANY_TAG
from plait._mpi.direct import direct
from plait._mpi.errors import refusing
from plait._mpi.message import Message, probe
from plait._mpi.pending import Pending
from plait._mpi.request import PARTITIONED, Prequest, Request, persistent, started
from plait._mpi.state import CommState
from plait._mpi.status import Status


class PointToPoint(Attributed):
    """A base of Comm. The capitalised methods take buffers, and the others objects."""

    __slots__ = ()
    _state: CommState

    @direct
    def Send(self, buf: Any, dest: int, tag: int = 0) -> None:
        self._state.send(buf, dest, tag, STANDARD, False)

    @direct
    def Isend(self, buf: Any, dest: int, tag: int = 0) -> Request:
        return started(self._state.send(buf, dest, tag, STANDARD, True))

    def Send_init(self, buf: Any, dest: int, tag: int = 0) -> Prequest:
        return persistent(self._state.send, buf, dest, tag, STANDARD, True)

    @direct
    def Ssend(self, buf: Any, dest: int, tag: int = 0) -> None:
        self._state.send(buf, dest, tag, SYNCHRONOUS, False)

    @direct
    def Issend(self, buf: Any, dest: int, tag: int = 0) -> Request:
        return started(self._state.send(buf, dest, tag, SYNCHRONOUS, True))

    def Ssend_init(self, buf: Any, dest: int, tag: int = 0) -> Prequest:
        return persistent(self._state.send, buf, dest, tag, SYNCHRONOUS, True)

    # MPI lets a ready send be a standard one.
    Rsend, Irsend, Rsend_init = Send, Isend, Send_init

    def Bsend(self, buf: Any, dest: int, tag: int = 0) -> None:
        _send_buffered(self._state, buf, dest, tag)

    def Ibsend(self, buf: Any, dest: int, tag: int = 0) -> Request:
        return started(_send_buffered(self._state, buf, dest, tag))

    def Bsend_init(self, buf: Any, dest: int, tag: int = 0) -> Prequest:
        return persistent(_send_buffered, self._state, buf, dest, tag)

    def Attach_buffer(self, buf: Any) -> None:
        buffered.own_outbox(self._live()).attach(buf)

    def Detach_buffer(self) -> Any:
        return buffered.own_outbox(self._live()).detach()

    def Flush_buffer(self) -> None:
        self.Iflush_buffer().Wait()

    def Iflush_buffer(self) -> Request:
        return buffered.own_outbox(self._live()).flush()

    @direct
    def Recv(
        self, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> None:
        self._state.receive(buf, source, tag, status, False, USER)

    @direct
    def Irecv(self, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request:
        return started(self._state.receive(buf, source, tag, None, True, USER))

    def Recv_init(self, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Prequest:
        return persistent(self._state.receive, buf, source, tag, None, True, USER)

    @direct
    def Sendrecv(
        self,
        sendbuf: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        self._state.send_receive(sendbuf, dest, sendtag, recvbuf, source, recvtag, status, False)

    @direct
    def Isendrecv(
        self,
        sendbuf: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request:
        return started(
            self._state.send_receive(sendbuf, dest, sendtag, recvbuf, source, recvtag, None, True)
        )

    @direct
    def Sendrecv_replace(
        self,
        buf: Any,
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        self._state.send_receive(buf, dest, sendtag, buf, source, recvtag, status, False)

    @direct
    def Isendrecv_replace(
        self,
        buf: Any,
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
    ) -> Request:
        return started(
            self._state.send_receive(buf, dest, sendtag, buf, source, recvtag, None, True)
        )

    def Probe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> bool:
        return probe(self, source, tag, status, blocks=True) is not None

    def Iprobe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> bool:
        return probe(self, source, tag, status, blocks=False) is not None

    def Mprobe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Message:
        return Message.Probe(self, source, tag, status)

    def Improbe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None
    ) -> Message | None:
        return Message.Iprobe(self, source, tag, status)

    probe, iprobe, mprobe, improbe = Probe, Iprobe, Mprobe, Improbe

    Psend_init = refusing("Comm.Psend_init", PARTITIONED)
    Precv_init = refusing("Comm.Precv_init", PARTITIONED)

    @direct
    def send(self, obj: Any, dest: int, tag: int = 0) -> None:
        self._state.send_object(obj, dest, tag, STANDARD, False, USER)

    @direct
    def isend(self, obj: Any, dest: int, tag: int = 0) -> Request:
        return started(self._state.send_object(obj, dest, tag, STANDARD, True, USER))

    @direct
    def ssend(self, obj: Any, dest: int, tag: int = 0) -> None:
        self._state.send_object(obj, dest, tag, SYNCHRONOUS, False, USER)

    @direct
    def issend(self, obj: Any, dest: int, tag: int = 0) -> Request:
        return started(self._state.send_object(obj, dest, tag, SYNCHRONOUS, True, USER))

    def bsend(self, obj: Any, dest: int, tag: int = 0) -> None:
        PointToPoint.ibsend(self, obj, dest, tag)

    def ibsend(self, obj: Any, dest: int, tag: int = 0) -> Request:
        work = self._state.send_object(obj, dest, tag, BUFFERED, True, USER)
        return started(buffered.send_later(self._state, work))

    @partial(direct, unused="buf")
    def recv(
        self,
        buf: Any = None,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Any:
        if buf is not None:
            warnings.warn("recv() does not use `buf`; leave it out", UserWarning, stacklevel=2)
        return self._state.receive_object(source, tag, status, False, USER)

    @direct
    def irecv(self, buf: Any = None, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request:
        """An object of any size is received, whatever `buf` is."""
        return started(self._state.receive_object(source, tag, None, True, USER))

    def sendrecv(
        self,
        sendobj: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Any:
        state = self._state
        sending = started(state.send_object(sendobj, dest, sendtag, STANDARD, True, USER))
        received = state.receive_object(source, recvtag, status, False, USER)
        sending.Wait()
        return received


def _send_buffered(state: CommState, buf: Any, dest: int, tag: int) -> Pending:
    return buffered.send_later(state, state.send(buf, dest, tag, BUFFERED, True))

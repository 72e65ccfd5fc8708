"""The types of the Communicator's operations, as tests/test_types.py checks them.

Each form of a call has three overloads: blocking, asynchronous, and with a flag that may be either.
A NumPy array is a form of its own: it is also an `_Array`, so a union would lose its dtype.
"""

# A narrower form comes before the wider one that it overlaps.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

from plait import _core
from plait._core import Work
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands.p2p import Recv, Send, Status, Wildcard
from plait.plan import Plan

class _DLPackTensor(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Array: TypeAlias = _DLPackTensor | Buffer
_Number: TypeAlias = complex | np.generic
_Algorithm: TypeAlias = str | Plan | None
_Counts: TypeAlias = Sequence[int] | NDArray[np.integer[Any]] | None

_T = TypeVar("_T")
_X = TypeVar("_X", bound=_Array | _Number)
_Out = TypeVar("_Out", bound=_Array)
_Element = TypeVar("_Element", bound=np.generic)

class Operations:
    rank: int
    size: int
    _endpoint: Endpoint
    _engine: _core.Engine
    def __init__(self, endpoint: Endpoint) -> None: ...
    @overload
    def all_reduce(
        self,
        x: int,
        op: Literal["avg"],
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> float: ...
    @overload
    def all_reduce(
        self,
        x: int,
        op: Literal["avg"],
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[float]: ...
    @overload
    def all_reduce(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _X: ...
    @overload
    def all_reduce(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_X]: ...
    @overload
    def all_reduce(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def all_reduce(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def all_reduce(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _X | Work[_X]: ...
    @overload
    def all_reduce(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def reduce(
        self,
        x: _X,
        root: int,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _X | None: ...
    @overload
    def reduce(
        self,
        x: _X,
        root: int,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_X | None]: ...
    @overload
    def reduce(
        self,
        x: _Array | _Number,
        root: int,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out | None: ...
    @overload
    def reduce(
        self,
        x: _Array | _Number,
        root: int,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out | None]: ...
    @overload
    def reduce(
        self,
        x: _X,
        root: int,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _X | Work[_X | None] | None: ...
    @overload
    def reduce(
        self,
        x: _Array | _Number,
        root: int,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out | None] | None: ...
    @overload
    def scan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _X: ...
    @overload
    def scan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_X]: ...
    @overload
    def scan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def scan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def scan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _X | Work[_X]: ...
    @overload
    def scan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def exscan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _X | None: ...
    @overload
    def exscan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_X | None]: ...
    @overload
    def exscan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out | None: ...
    @overload
    def exscan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out | None]: ...
    @overload
    def exscan(
        self,
        x: _X,
        op: str = "sum",
        *,
        out: None = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _X | Work[_X | None] | None: ...
    @overload
    def exscan(
        self,
        x: _Array | _Number,
        op: str = "sum",
        *,
        out: _Out | None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out | None] | None: ...
    @overload
    def broadcast(
        self, x: _X, root: int, *, algorithm: _Algorithm = None, async_op: Literal[False] = False
    ) -> _X: ...
    @overload
    def broadcast(
        self, x: _X, root: int, *, algorithm: _Algorithm = None, async_op: Literal[True]
    ) -> Work[_X]: ...
    @overload
    def broadcast(
        self,
        x: _Number | None,
        root: int,
        *,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> Any: ...
    @overload
    def broadcast(
        self, x: _Number | None, root: int, *, algorithm: _Algorithm = None, async_op: Literal[True]
    ) -> Work[Any]: ...
    @overload
    def broadcast(
        self, x: _X, root: int, *, algorithm: _Algorithm = None, async_op: bool
    ) -> _X | Work[_X]: ...
    @overload
    def broadcast(
        self, x: _Number | None, root: int, *, algorithm: _Algorithm = None, async_op: bool
    ) -> Any | Work[Any]: ...
    @overload
    def all_gather(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[_Element]: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[Any]: ...
    @overload
    def all_gather(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[_Element]]: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[Any]]: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def all_gather(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[_Element] | Work[NDArray[_Element]]: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[Any] | Work[NDArray[Any]]: ...
    @overload
    def all_gather(
        self,
        x: _Array | _Number,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def gather(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[_Element] | None: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[Any] | None: ...
    @overload
    def gather(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[_Element] | None]: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[Any] | None]: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: _Out | None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out | None: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: _Out | None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out | None]: ...
    @overload
    def gather(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[_Element] | Work[NDArray[_Element] | None] | None: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[Any] | Work[NDArray[Any] | None] | None: ...
    @overload
    def gather(
        self,
        x: _Array | _Number,
        root: int,
        *,
        out: _Out | None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out | None] | None: ...
    @overload
    def reduce_scatter(
        self,
        x: NDArray[_Element],
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[_Element]: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[Any]: ...
    @overload
    def reduce_scatter(
        self,
        x: NDArray[_Element],
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[_Element]]: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[Any]]: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def reduce_scatter(
        self,
        x: NDArray[_Element],
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[_Element] | Work[NDArray[_Element]]: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[Any] | Work[NDArray[Any]]: ...
    @overload
    def reduce_scatter(
        self,
        x: _Array,
        op: str = "sum",
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def scatter(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[_Element]: ...
    @overload
    def scatter(
        self,
        x: _Array,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[Any]: ...
    @overload
    def scatter(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[_Element]]: ...
    @overload
    def scatter(
        self,
        x: _Array,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[Any]]: ...
    @overload
    def scatter(
        self,
        x: _Array | None,
        root: int,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def scatter(
        self,
        x: _Array | None,
        root: int,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def scatter(
        self,
        x: NDArray[_Element],
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[_Element] | Work[NDArray[_Element]]: ...
    @overload
    def scatter(
        self,
        x: _Array,
        root: int,
        *,
        out: None = None,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[Any] | Work[NDArray[Any]]: ...
    @overload
    def scatter(
        self,
        x: _Array | None,
        root: int,
        *,
        out: _Out,
        counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def all_to_all(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[_Element]: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> NDArray[Any]: ...
    @overload
    def all_to_all(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[_Element]]: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[NDArray[Any]]: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: _Out,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[False] = False,
    ) -> _Out: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: _Out,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: Literal[True],
    ) -> Work[_Out]: ...
    @overload
    def all_to_all(
        self,
        x: NDArray[_Element],
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[_Element] | Work[NDArray[_Element]]: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: None = None,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> NDArray[Any] | Work[NDArray[Any]]: ...
    @overload
    def all_to_all(
        self,
        x: _Array,
        *,
        out: _Out,
        send_counts: _Counts = None,
        recv_counts: _Counts = None,
        algorithm: _Algorithm = None,
        async_op: bool,
    ) -> _Out | Work[_Out]: ...
    @overload
    def barrier(
        self, *, algorithm: _Algorithm = None, async_op: Literal[False] = False
    ) -> None: ...
    @overload
    def barrier(self, *, algorithm: _Algorithm = None, async_op: Literal[True]) -> Work[None]: ...
    @overload
    def barrier(self, *, algorithm: _Algorithm = None, async_op: bool) -> Work[None] | None: ...
    def broadcast_object(self, obj: _T, root: int) -> _T: ...
    def gather_object(self, obj: _T, root: int) -> list[_T] | None: ...
    def all_gather_object(self, obj: _T) -> list[_T]: ...
    @overload
    def send(
        self, x: _Array, peer: int | None, tag: int = 0, *, async_op: Literal[False] = False
    ) -> None: ...
    @overload
    def send(
        self, x: _Array, peer: int | None, tag: int = 0, *, async_op: Literal[True]
    ) -> Work[None]: ...
    @overload
    def send(
        self, x: _Array, peer: int | None, tag: int = 0, *, async_op: bool
    ) -> Work[None] | None: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: Literal[False] = False,
    ) -> int: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: Literal[True],
    ) -> Work[int]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: Literal[False] = False,
    ) -> Status: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: Literal[True],
    ) -> Work[Status]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: Literal[False] = False,
    ) -> int | None: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: Literal[True],
    ) -> Work[int | None]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: Literal[False] = False,
    ) -> Status | None: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: Literal[True],
    ) -> Work[Status | None]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: bool,
    ) -> int | Work[int]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: bool,
    ) -> Status | Work[Status]: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[False] = False,
        async_op: bool,
    ) -> int | Work[int | None] | None: ...
    @overload
    def recv(
        self,
        x: _Array,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: Literal[True],
        async_op: bool,
    ) -> Status | Work[Status | None] | None: ...
    @overload
    def probe(
        self, peer: int | Wildcard = ..., tag: int | Wildcard = ..., *, block: Literal[True] = True
    ) -> Status: ...
    @overload
    def probe(
        self, peer: int | Wildcard | None = ..., tag: int | Wildcard = ..., *, block: bool = True
    ) -> Status | None: ...
    @overload
    def send_object(
        self, obj: object, peer: int | None, tag: int = 0, *, async_op: Literal[False] = False
    ) -> None: ...
    @overload
    def send_object(
        self, obj: object, peer: int | None, tag: int = 0, *, async_op: Literal[True]
    ) -> Work[None]: ...
    @overload
    def send_object(
        self, obj: object, peer: int | None, tag: int = 0, *, async_op: bool
    ) -> Work[None] | None: ...
    @overload
    def recv_object(
        self,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        status: Literal[True],
        async_op: Literal[False] = False,
    ) -> tuple[Any, Status]: ...
    @overload
    def recv_object(
        self,
        peer: int | Wildcard,
        tag: int | Wildcard = 0,
        *,
        status: Literal[True],
        async_op: Literal[True],
    ) -> Work[tuple[Any, Status]]: ...
    @overload
    def recv_object(
        self,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        status: bool = False,
        async_op: Literal[True],
    ) -> Work[Any]: ...
    @overload
    def recv_object(
        self,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        status: bool = False,
        async_op: bool = False,
    ) -> Any: ...
    @overload
    def batch_send_recv(
        self, items: Iterable[Send | Recv], *, async_op: Literal[False] = False
    ) -> None: ...
    @overload
    def batch_send_recv(
        self, items: Iterable[Send | Recv], *, async_op: Literal[True]
    ) -> Work[None]: ...
    @overload
    def batch_send_recv(
        self, items: Iterable[Send | Recv], *, async_op: bool
    ) -> Work[None] | None: ...
    def refuse(self, operation: str, reason: object) -> None: ...

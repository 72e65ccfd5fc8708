"""The native core: executor, transports and kernels. See csrc/python."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar, final, overload

import numpy as np
from numpy.typing import NDArray

from plait._runtime.operands.p2p import Status

_Method = TypeVar("_Method", bound=Callable[..., Any])
_T = TypeVar("_T")
_Result = TypeVar("_Result", covariant=True)

ANY_PEER: int
NO_BLOCK: int
OPERATIONS: tuple[str, ...]

def set_support(module: ModuleType, /) -> None: ...
def set_engine_slot(slot: object, /) -> None: ...
def set_item_types(send: type, receive: type, /) -> None: ...
def fast_call(method: _Method, /) -> _Method: ...
def reduce(
    kernel: tuple[str, str],
    sources: list[NDArray[Any]],
    out: NDArray[Any],
    divisor: int = 1,
    vector_bytes: int = 64,
) -> None: ...
def import_dlpack(
    capsule: object, dtype_for: Callable[[int, int], np.dtype[Any]], /
) -> NDArray[Any]: ...
def is_dlpack_copy(capsule: object, /) -> bool: ...
def as_array(x: object, /) -> NDArray[Any]: ...
def wait_all(works: Iterable[Work[_T]]) -> list[_T]: ...
def wait_any(works: Iterable[Work[object]]) -> int: ...

@final
class Work(Generic[_Result]):
    def wait(self) -> _Result: ...
    def done(self) -> bool: ...
    def failed(self) -> bool: ...
    def cancel(self) -> bool: ...
    def cancelled(self) -> bool: ...
    @property
    def status(self) -> Status | None: ...
    def add_done_callback(self, callback: Callable[[Work[_Result]], object]) -> None: ...
    @property
    def _must_finish(self) -> bool: ...

class Process:
    @property
    def heap_fd(self) -> int: ...
    def allocate(self, size: int, /) -> NDArray[np.uint8]: ...
    def lend(self, size: int, users: int, /) -> int: ...
    def drive(self, has_work: bool, /) -> None: ...
    def interrupt(self) -> None: ...
    def start_service(self, heartbeat_seconds: float, /) -> None: ...
    def report_blocked(self, is_main_thread: bool, seconds: float, /) -> None: ...
    def disown(self) -> None: ...

class Program:
    def __init__(
        self,
        steps: Sequence[Sequence[int]],
        operands: Sequence[Sequence[int]],
        stream_ends: Sequence[int],
        chunks: int,
        geometry: object,
        /,
    ) -> None: ...

class Selection:
    def __init__(
        self,
        staged: Program,
        direct: Program | None,
        direct_needs: Sequence[bool],
        direct_needs_equal_blocks: bool,
        chunk_bytes: int,
        layout: Layout,
        ranks: int,
        head: str,
        tail: str,
        signature: int,
    ) -> None: ...

class Window:
    array_offset: int
    bytes: int
    padded_bytes: int
    bounce_offset: int

class Binding:
    has_windows: bool
    windows: list[list[Window]]
    bounce_bytes: int
    place_offsets: list[int]
    chunk_bytes: int
    rounds: int
    def __init__(
        self,
        program: Program,
        each: int,
        table: Sequence[int],
        item_bytes: int,
        chunk_bytes: int,
        half_bytes: int,
        windows: bool,
        /,
    ) -> None: ...
    def extent(self, block: int, chunk: int, round: int, /) -> tuple[int, int]: ...

class TorchCalls:
    is_enabled: bool
    def __init__(self, communicator: object, torch: object, /) -> None: ...
    @property
    def calls(self) -> int: ...
    def is_observed(self) -> bool: ...
    def allreduce(self, tensors: object, options: object, /) -> Any: ...
    def broadcast(self, tensors: object, options: object, /) -> Any: ...
    def all_gather_single(self, output: object, input: object, options: object, /) -> Any: ...
    def reduce_scatter_single(self, output: object, input: object, options: object, /) -> Any: ...
    def all_to_all_single(
        self, output: object, input: object, received: object, sent: object, options: object, /
    ) -> Any: ...

class Layout:
    flags: int
    half_bytes: int
    bytes: int
    def __init__(self, ranks: int, flags: int, half_bytes: int, pipe_bytes: int) -> None: ...

class Frame:
    tag: int
    dtype: bytes
    axes: list[int]
    item_bytes: int
    bytes: int

class MessageMismatch:
    sender: int
    sent: Frame
    expected: Frame

class CallMismatch:
    peer: int
    in_counts: bool
    in_shape: bool
    sent: int
    expected: int
    own_sent: int
    own_expected: int

class PendingWait:
    stalled_seconds: float
    waiter: int
    is_one_of_several: bool
    is_on_slow_link: bool

class PendingCollective(PendingWait):
    sequence: int
    awaited: list[int]
    call_mismatch: CallMismatch | None

class PendingMessage(PendingWait):
    sends: bool
    peer: int
    tag: int
    is_any_tag: bool
    is_observed: bool

class Liveness:
    is_linked: bool
    silent_seconds: float
    main_blocked_seconds: float
    other_blocked_seconds: float

class Snapshot:
    collective: PendingCollective | None
    messages: list[PendingMessage]
    message_mismatch: MessageMismatch | None
    liveness: list[Liveness]
    active_links: list[int]
    ended_links: list[int]
    unacknowledged_links: list[int]
    fault: str

class PeerStatus:
    state: int
    reason: bytes
    entered: int
    finished: int
    waited_for: int
    seconds_since_wait: float
    seconds_since_flow: float

class Engine:
    hooks: Any
    log: object
    has_raised: bool
    @overload
    def __init__(
        self,
        parent: Engine,
        process: Process,
        rank: int,
        layout: Layout,
        members: Sequence[int],
        offset: int,
        crowded: bool,
        threads: int,
        /,
    ) -> None: ...
    @overload
    def __init__(
        self,
        process: Process,
        rank: int,
        layout: Layout,
        segment_fd: int,
        heap_fds: Sequence[int],
        crowded: bool,
        threads: int,
        /,
    ) -> None: ...
    @property
    def stopped(self) -> bool: ...
    @property
    def troubled(self) -> bool: ...
    @property
    def reason(self) -> str: ...
    @property
    def collectives(self) -> int: ...
    @property
    def has_lost_work(self) -> bool: ...
    @property
    def has_works(self) -> bool: ...
    def works(self) -> list[Work[object]]: ...
    def settle(self, everything: bool, /) -> None: ...
    def refuse(self, owner: object, signature: int, description: bytes, /) -> Work[None]: ...
    def trace_to(self, fd: int, events: int, /) -> None: ...
    def release(self) -> None: ...
    def attach(self, peer: int, socket: int, /) -> None: ...
    def touch_staging(self) -> None: ...
    def raise_alarm(self) -> None: ...
    def snapshot(self) -> Snapshot: ...
    def status(self, peer: int, /) -> PeerStatus | None: ...
    def record(self, peer: int, sequence: int, /) -> tuple[int, bytes] | None: ...
    def announce_waiting(self, for_peer: int, is_on_slow_link: bool, /) -> None: ...
    def announce_closing(self) -> None: ...
    def stop(self, reason: str, /) -> None: ...
    def disown(self) -> None: ...

"""The native core: executor, transports and kernels. See csrc/python."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

_Method = TypeVar("_Method", bound=Callable[..., Any])

ANY_LENGTH: int
ANY_PEER: int

def set_engine_slot(slot: object, /) -> None: ...
def set_item_types(send: type, receive: type, /) -> None: ...
def fast_call(method: _Method, /) -> _Method: ...
def reduce(
    kernel: tuple[str, str],
    sources: list[NDArray[Any]],
    out: NDArray[Any],
    divisor: int = 1,
    portable: bool = False,
) -> None: ...
def import_dlpack(
    capsule: object, dtype_for: Callable[[int, int], np.dtype[Any]], /
) -> NDArray[Any]: ...
def is_dlpack_copy(capsule: object, /) -> bool: ...
def address_of(array: NDArray[Any], /) -> int: ...

class Arguments:
    operation: str
    x: Any
    out: Any
    op: Any
    root: Any
    algorithm: Any
    def __init__(
        self,
        operation: str,
        x: object = None,
        out: object = None,
        op: object = None,
        root: object = None,
        algorithm: object = None,
    ) -> None: ...

class Role(Enum):
    NONE = 0
    X = 1
    OUT = 2
    FRESH = 3

class Process:
    @property
    def heap_fd(self) -> int: ...
    def allocate(self, size: int, /) -> NDArray[np.uint8]: ...
    def drive(self) -> None: ...
    def interrupt(self) -> None: ...
    def start_service(self, heartbeat_seconds: float, /) -> None: ...
    def report_blocked(self, is_main_thread: bool, seconds: float, /) -> None: ...
    def set_eager(self, eager: bool, /) -> None: ...
    def disown(self) -> None: ...

class Program:
    def __init__(
        self,
        steps: Sequence[Sequence[int]],
        operands: Sequence[Sequence[int]],
        stream_ends: Sequence[int],
        chunks: int,
        /,
    ) -> None: ...

class Binding:
    place_offsets: list[int]
    chunk_bytes: int
    rounds: int
    def __init__(
        self,
        program: Program,
        block_bytes: Sequence[int],
        place_offsets: Sequence[int],
        chunk_bytes: int,
        grain: int,
        rounds: int,
        swaps_staging: bool,
        /,
    ) -> None: ...
    def extent(self, block: int, chunk: int, round: int, /) -> tuple[int, int]: ...

class Call:
    def __init__(
        self,
        signature: int,
        description: bytes,
        staged: Binding | None = None,
        direct: Binding | None = None,
        direct_needs: Sequence[bool] = ...,
        kernel: tuple[str, str] | None = None,
        divisor: int = 1,
        sent: Sequence[int] = ...,
        expected: Sequence[int] = ...,
        shape: Sequence[int] = ...,
        block_shapes: Sequence[Sequence[int]] = ...,
    ) -> None: ...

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
    is_on_slow_link: bool

class PendingCollective(PendingWait):
    sequence: int
    awaited: list[int]
    call_mismatch: CallMismatch | None

class PendingMessage(PendingWait):
    sends: bool
    peer: int
    tag: int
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

class Operation:
    def done(self) -> bool: ...
    def observe(self) -> None: ...
    def peer(self) -> int: ...

_Item = tuple[bool, NDArray[Any], int, int, str]

class Engine:
    watch: Callable[[bool], None]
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
    repeats_messages: bool
    def repeat(self, arguments: Arguments, background: bool, /) -> Any: ...
    def remember(
        self,
        arguments: Arguments,
        call: Call,
        input: Role,
        output: Role,
        result: Role,
        fresh_shape: Sequence[int],
        /,
    ) -> None: ...
    @overload
    def run(
        self,
        call: Call,
        input: NDArray[Any] | None,
        output: NDArray[Any] | None,
        background: Literal[False],
    ) -> None: ...
    @overload
    def run(
        self,
        call: Call,
        input: NDArray[Any] | None,
        output: NDArray[Any] | None,
        background: Literal[True],
    ) -> Operation: ...
    @overload
    def exchange(self, items: Sequence[_Item], background: Literal[False], /) -> int: ...
    @overload
    def exchange(self, items: Sequence[_Item], background: Literal[True], /) -> Operation: ...
    def wait(self, operation: Operation, /) -> None: ...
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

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
MAX_LANES: int
NO_BLOCK: int
OPERATIONS: tuple[str, ...]

def load_openssl(path: str, /) -> None: ...
def load_libfabric(path: str, /) -> None: ...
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

class TlsError(OSError): ...
class FabricError(RuntimeError): ...

class TlsSession:
    def __init__(self, key: bytes, is_server: bool, suites: str, /) -> None: ...
    @property
    def missing_bytes(self) -> int: ...
    def handshake(self) -> bool: ...
    def feed(self, records: bytes, /) -> None: ...
    def encrypt(self, data: bytes, /) -> None: ...
    def decrypt(self, most: int, /) -> bytes: ...
    def take_outgoing(self) -> bytes: ...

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
    serves_collective: bool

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
    failed_links: list[tuple[int, str]]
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
        fabric_host: str | None = None,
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
    def attach(
        self,
        peer: int,
        socket: int,
        tls: TlsSession | None = None,
        lane: int = 0,
        requests: int | None = None,
        /,
    ) -> None: ...
    def attach_fabric(self, peer: int, socket: int, card: bytes, /) -> None: ...
    def card(self, peer: int, /) -> bytes: ...
    def touch_staging(self) -> None: ...
    def raise_alarm(self) -> None: ...
    def note_death(self) -> None: ...
    def await_alarm(self) -> None: ...
    def borrow(self, lender: int, offset: int, nbytes: int, /) -> Any: ...
    def snapshot(self) -> Snapshot: ...
    def status(self, peer: int, /) -> PeerStatus | None: ...
    def record(self, peer: int, sequence: int, /) -> tuple[int, bytes] | None: ...
    def announce_waiting(self, for_peer: int, is_on_slow_link: bool, /) -> None: ...
    def announce_closing(self) -> None: ...
    def stop(self, reason: str, /) -> None: ...
    def disown(self) -> None: ...

# What follows is for plait.MPI. A `spec` is any of mpi4py's ways to give a buffer. Modes, channels
# and forms are from _mpi/codes.py. With `is_async` a call returns the state of its request.

OPS: tuple[str, ...]
MPI_CONSTANTS: tuple[int, int, int, int]  # ANY_SOURCE, ANY_TAG, PROC_NULL and the largest tag
MPI_GENERATIONS: int

_Function = TypeVar("_Function")

def set_mpi_support(module: object, /) -> None: ...
def set_mpi_pickle(
    dumps: object, loads: object, protocol: int | None, is_standard: bool
) -> None: ...
def mpi_direct_call(function: _Function, route: object, /) -> _Function: ...
def mpi_direct_wait(function: _Function, /) -> _Function: ...
def mpi_read(spec: object, is_written: bool, blocks: int = 1) -> list[Any]:
    """The address, the count and the datatype's state of its first block."""

def mpi_load(pickle: object, /) -> Any: ...
def mpi_pack(spec: object) -> bytes: ...
def mpi_unpack(packed: object, spec: object) -> None: ...
def mpi_reduce_local(input: object, inout: object, op: object) -> None: ...
def compare_and_swap(address: int, expected: int, wanted: int, /) -> int: ...

class TypeMap:
    def __init__(self, nbytes: int, /) -> None: ...
    def add(
        self, offsets: Sequence[int], counts: Sequence[int], stride: int, item: TypeMap, /
    ) -> None: ...

class MpiDatatype:
    is_committed: bool
    is_null: bool
    def define(
        self, map: TypeMap, extent: int, true_lb: int, true_ub: int, signature: str, /
    ) -> None: ...
    def define_element(self, name: str, nbytes: int, kernel: str, ops: list[str], /) -> None: ...
    def reduce_like(self, other: MpiDatatype, /) -> None: ...
    def reduce_padded(self, padded: MpiDatatype, /) -> None: ...

class MpiMemory:
    address: int
    nbytes: int
    readonly: bool
    def _point_at(self, address: int, nbytes: int, readonly: bool, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class MpiContext:
    def attach(
        self, communicator: object, engine: Engine, generation: int, first_peer: int, peers: int, /
    ) -> None: ...
    def detach(self) -> None: ...
    def send(self, spec: Any, dest: int, tag: int, mode: int, is_async: bool, /) -> Any: ...
    def send_object(
        self, obj: Any, dest: int, tag: int, mode: int, is_async: bool, channel: int, /
    ) -> Any: ...
    def receive(
        self, spec: Any, source: int, tag: int, status: Any, is_async: bool, channel: int, /
    ) -> Any: ...
    def receive_object(
        self, source: int, tag: int, status: Any, is_async: bool, channel: int, /
    ) -> Any: ...
    def send_receive(
        self,
        sendbuf: Any,
        dest: int,
        sendtag: int,
        recvbuf: Any,
        source: int,
        recvtag: int,
        status: Any,
        is_async: bool,
        /,
    ) -> Any: ...
    def probe(self, source: int, tag: int, blocks: bool, claims: bool, /) -> Any:
        """A receipt that ends with the tag by which a claimed message is received, or None."""

    def exchange(
        self,
        sendbuf: Any,
        send_form: int | None,
        destinations: Any,
        recvbuf: Any,
        recv_form: int | None,
        sources: Any,
        is_async: bool,
        /,
    ) -> Any:
        """Messages along edges, which are pairs of a peer and a tag. No form means one block."""

    def barrier(self, is_async: bool, /) -> Any: ...
    def broadcast(self, spec: Any, root: int, is_async: bool, /) -> Any: ...
    def gather(
        self, sendbuf: Any, recvbuf: Any, root: int, form: int, is_async: bool, /
    ) -> Any: ...
    def scatter(
        self, sendbuf: Any, recvbuf: Any, root: int, form: int, is_async: bool, /
    ) -> Any: ...
    def all_gather(self, sendbuf: Any, recvbuf: Any, form: int, is_async: bool, /) -> Any: ...
    def all_to_all(self, sendbuf: Any, recvbuf: Any, form: int, is_async: bool, /) -> Any: ...
    def reduce(self, sendbuf: Any, recvbuf: Any, op: Any, root: int, is_async: bool, /) -> Any: ...
    def all_reduce(self, sendbuf: Any, recvbuf: Any, op: Any, is_async: bool, /) -> Any: ...
    def reduce_scatter(
        self, sendbuf: Any, recvbuf: Any, counts: Any, op: Any, is_async: bool, /
    ) -> Any: ...
    def scan(
        self, sendbuf: Any, recvbuf: Any, op: Any, is_exclusive: bool, is_async: bool, /
    ) -> Any: ...
    def broadcast_object(self, obj: Any, root: int, /) -> Any: ...
    def gather_object(self, obj: Any, root: int, /) -> Any: ...
    def scatter_object(self, objects: Any, root: int, /) -> Any: ...
    def all_gather_object(self, obj: Any, /) -> list[Any]: ...
    def all_to_all_object(self, objects: Any, /) -> list[Any]: ...
    def all_gather_small(self, obj: Any, purpose: str, /) -> list[Any] | None:
        """Every rank's object. None if any is large."""

    def announce_reduce(self, root: int, /) -> int:
        """An empty collective, by which ranks that disagree are found. Returns the root."""

"""The Communicator's collectives and messages. operations.pyi has their types for users."""

from collections.abc import Iterable, Sequence
from typing import Any

from plait._core import fast_call, set_engine_slot, set_support
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands import support
from plait._runtime.operands.arrays import Array
from plait._runtime.operands.p2p import ANY, Recv, Send, Wildcard
from plait.plan import Plan

Algorithm = str | Plan | None
RowCounts = Sequence[int] | Array | None


class Operations:
    """The base of Communicator, with the calls that move data. The core has their bodies."""

    __slots__ = ("__dict__", "__weakref__", "_engine")  # `fast_call` reads it without a look-up

    def __init__(self, endpoint: Endpoint) -> None:
        self.rank, self.size = endpoint.rank, endpoint.size
        self._endpoint = endpoint
        self._engine = endpoint.engine

    @fast_call
    def all_reduce(
        self,
        x: Any,
        op: str = "sum",
        *,
        out: Any = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Reduce element by element, in place unless `out` is given. A number gives a number."""

    @fast_call
    def reduce(
        self,
        x: Any,
        root: int,
        op: str = "sum",
        *,
        out: Any = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Like `all_reduce` on the root. Elsewhere it changes nothing and returns None."""

    @fast_call
    def scan(
        self,
        x: Any,
        op: str = "sum",
        *,
        out: Any = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Like `all_reduce`, over the ranks from 0 to this one. The op cannot be "avg"."""

    @fast_call
    def exscan(
        self,
        x: Any,
        op: str = "sum",
        *,
        out: Any = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Like `scan`, without this rank's `x`. On rank 0 it changes nothing and returns None."""

    @fast_call
    def broadcast(
        self, x: Any, root: int, *, algorithm: Algorithm = None, async_op: bool = False
    ) -> Any:
        """Overwrite `x` with the root's. A number is returned, and off the root may be None."""

    @fast_call
    def all_gather(
        self,
        x: Any,
        *,
        out: Any = None,
        counts: RowCounts = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Join every rank's `x`. `counts` gives the rows of each, if they differ."""

    @fast_call
    def gather(
        self,
        x: Any,
        root: int,
        *,
        out: Any = None,
        counts: RowCounts = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Like `all_gather` on the root. Elsewhere it returns None."""

    @fast_call
    def reduce_scatter(
        self,
        x: Any,
        op: str = "sum",
        *,
        out: Any = None,
        counts: RowCounts = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Reduce, and give each rank its rows: equally many, or as in `counts`."""

    @fast_call
    def scatter(
        self,
        x: Any,
        root: int,
        *,
        out: Any = None,
        counts: RowCounts = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Give each rank its rows of the root's `x`. The others pass `x=None` and an `out`."""

    @fast_call
    def all_to_all(
        self,
        x: Any,
        *,
        out: Any = None,
        send_counts: RowCounts = None,
        recv_counts: RowCounts = None,
        algorithm: Algorithm = None,
        async_op: bool = False,
    ) -> Any:
        """Send each rank its rows of `x`, and join what all have sent to this one.

        With `send_counts` alone, the ranks first swap their counts, which waits for all of them.
        """

    @fast_call
    def barrier(self, *, algorithm: Algorithm = None, async_op: bool = False) -> Any:
        """Return once every rank has called it."""

    @fast_call
    def broadcast_object(self, obj: Any, root: int) -> Any:
        """Return the root's object."""

    @fast_call
    def gather_object(self, obj: Any, root: int) -> Any:
        """Return a list of every rank's object on the root, and None elsewhere."""

    @fast_call
    def all_gather_object(self, obj: Any) -> Any:
        """Return a list of every rank's object."""

    @fast_call
    def send(self, x: Any, peer: int | None, tag: int = 0, *, async_op: bool = False) -> Any:
        """Return once `x` may be changed. A large message waits for its receive to be posted."""

    @fast_call
    def recv(
        self,
        x: Any,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        up_to: bool = False,
        status: bool = False,
        async_op: bool = False,
    ) -> Any:
        """Receive into `x`, and return the sender's rank, or with `status` the message's Status.

        `peer` and `tag` may be `plait.ANY`. With `up_to`, a shorter message fills the start of `x`.
        """

    @fast_call
    def probe(
        self, peer: int | Wildcard | None = ANY, tag: int | Wildcard = ANY, *, block: bool = True
    ) -> Any:
        """Return the Status of the message that such a `recv` would take, and leave the message.

        Without `block`, it returns None if none has come.
        """

    @fast_call
    def batch_send_recv(self, items: Iterable[Send | Recv], *, async_op: bool = False) -> Any:
        """Run sends and receives together, so that their order cannot deadlock."""

    @fast_call
    def send_object(
        self, obj: Any, peer: int | None, tag: int = 0, *, async_op: bool = False
    ) -> Any:
        """Like `send`, for anything that pickle can write."""

    @fast_call
    def recv_object(
        self,
        peer: int | Wildcard | None,
        tag: int | Wildcard = 0,
        *,
        status: bool = False,
        async_op: bool = False,
    ) -> Any:
        """Return the object of a `send_object`, or with `status` the object and its Status."""

    def refuse(self, operation: str, reason: object) -> None:
        """Count a collective that this rank will not make, as one with a bad argument is counted.

        It is for libraries with checks of their own. Peers that make the call get a MismatchError.
        """
        self._engine.hooks.refuse(self, operation, reason)


set_support(support)
set_engine_slot(vars(Operations)["_engine"])

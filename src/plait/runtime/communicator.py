"""The public face of a group of ranks."""

import math
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import Any, NoReturn, Self

import numpy as np

from plait._core import set_engine_slot, shortcut
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.runtime import dispatch, dtypes, machine, objects, operands, scalars
from plait.runtime.arguments import MAX_INTEGER, checked_shape, integer
from plait.runtime.arrays import Array
from plait.runtime.endpoint import Endpoint
from plait.runtime.messages import AnySource, Batch, Recv, Send
from plait.runtime.net.roster import Doors
from plait.runtime.settings import read_settings
from plait.runtime.work import Work

Algorithm = str | Plan | None
RowCounts = Sequence[int] | Array | None


class Communicator:
    """Ranks that make the same collective calls in the same order. `plait.init` makes one.

    Arrays are NumPy arrays, or DLPack or buffer objects, and are split and joined along axis 0. A
    collective returns its result array; with `async_op=True` it returns a `Work` that will.
    """

    __slots__ = ("__dict__", "__weakref__", "_engine")  # `shortcut` reads it without a look-up

    def __init__(self, endpoint: Endpoint) -> None:
        self.rank, self.size = endpoint.rank, endpoint.size
        self._endpoint = endpoint
        self._engine = endpoint.engine
        weakref.finalize(self, endpoint.finalize)

    @shortcut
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
        if isinstance(x, scalars.NUMBERS):
            return self._all_reduce_number(x, op, out, algorithm, async_op)
        arguments = ("all_reduce", x, out, op, None, algorithm)
        return self._call(arguments, async_op, operands.for_reduce)

    @shortcut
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
        return self._call(("reduce", x, out, op, root, algorithm), async_op, operands.for_reduce)

    @shortcut
    def broadcast(
        self, x: Any, root: int, *, algorithm: Algorithm = None, async_op: bool = False
    ) -> Any:
        """Overwrite `x` with the root's."""
        arguments = ("broadcast", x, None, None, root, algorithm)
        return self._call(arguments, async_op, operands.for_broadcast)

    @shortcut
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
        arguments = ("all_gather", x, out, None, None, algorithm)
        return self._call(arguments, async_op, operands.for_gather, counts)

    @shortcut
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
        arguments = ("gather", x, out, None, root, algorithm)
        return self._call(arguments, async_op, operands.for_gather, counts)

    @shortcut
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
        arguments = ("reduce_scatter", x, out, op, None, algorithm)
        return self._call(arguments, async_op, operands.for_scatter, counts)

    @shortcut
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
        arguments = ("scatter", x, out, None, root, algorithm)
        return self._call(arguments, async_op, operands.for_scatter, counts)

    @shortcut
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
        counts: tuple[RowCounts, RowCounts] | None = None
        if send_counts is not None and recv_counts is None:
            try:
                rows = operands.sent_rows(x, send_counts, self.size)
            except ArgumentError as error:
                self._refuse("all_to_all", error)
            counts = (rows, self.all_to_all(np.array(rows, np.int64)))
        elif recv_counts is not None:
            counts = (send_counts, recv_counts)
        arguments = ("all_to_all", x, out, None, None, algorithm)
        return self._call(arguments, async_op, operands.for_all_to_all, counts)

    @shortcut
    def barrier(self, *, algorithm: Algorithm = None, async_op: bool = False) -> Any:
        """Return once every rank has called it."""
        arguments = ("barrier", None, None, None, None, algorithm)
        return self._call(arguments, async_op, operands.for_barrier)

    def broadcast_object(self, obj: Any, root: int) -> Any:
        """Return the root's object."""
        is_root = (
            type(root) is not bool and isinstance(root, int | np.integer) and root == self.rank
        )
        data = self._dump("broadcast_object", obj if is_root else None)
        size = self.broadcast(np.array(data.size), root).item()
        data = self.broadcast(data if is_root else np.empty(size, np.uint8), root)
        return obj if is_root else objects.load_each(data, [size])[0]

    def gather_object(self, obj: Any, root: int) -> list[Any] | None:
        """Return every rank's object on the root, and None elsewhere."""
        data = self._dump("gather_object", obj)
        sizes = self.gather(np.array(data.size), root)
        joined = self.gather(data, root, counts=sizes, algorithm="star")
        return None if joined is None else objects.load_each(joined, sizes.tolist())

    def all_gather_object(self, obj: Any) -> list[Any]:
        """Return every rank's object."""
        data = self._dump("all_gather_object", obj)
        sizes = self.all_gather(np.array(data.size)).tolist()
        return objects.load_each(self.all_gather(data, counts=sizes), sizes)

    @shortcut
    def send(self, x: Any, peer: int | None, tag: int = 0, *, async_op: bool = False) -> Any:
        """Return once `x` may be changed. A large message waits for its receive to be posted."""
        batch = Batch(self.rank, self.size)
        batch.add(True, x, peer, tag)
        return dispatch.exchange(self, self._endpoint, batch, async_op)

    @shortcut
    def recv(
        self, x: Any, peer: int | AnySource | None, tag: int = 0, *, async_op: bool = False
    ) -> Any:
        """Receive into `x`, and return the sender's rank. `peer` may be `plait.ANY`."""
        batch = Batch(self.rank, self.size)
        batch.add(False, x, peer, tag)
        return dispatch.exchange(self, self._endpoint, batch, async_op, tell_source=True)

    @shortcut
    def batch_send_recv(self, items: Iterable[Send | Recv], *, async_op: bool = False) -> Any:
        """Run sends and receives together, so that their order cannot deadlock."""
        batch = Batch(self.rank, self.size)
        batch.add_all(items)
        return dispatch.exchange(self, self._endpoint, batch, async_op)

    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """A communicator of the ranks with this color, by key and then rank. None for None."""
        try:
            if color is not None:
                color = integer("color", color, -MAX_INTEGER - 1, MAX_INTEGER, ", or None")
            key = integer("key", key, -MAX_INTEGER - 1, MAX_INTEGER)
        except ArgumentError as error:
            self._refuse("split", error)
        roster, doors = self._endpoint.roster, Doors()
        with ExitStack() as unless_used:
            unless_used.callback(doors.close)
            own = roster.addresses[self.rank]
            address = own and doors.open_tcp(own[0])
            entries = self.all_gather_object((color, key, self.rank, doors.place, address))
            if color is None:
                return None
            unless_used.pop_all()
        members = sorted(entry[1:] for entry in entries if entry[0] == color)
        _, ranks, places, addresses = map(list, zip(*members, strict=True))
        roster = roster.subset(ranks, places, addresses)
        return Communicator(
            Endpoint(ranks.index(self.rank), roster, doors, self._endpoint.settings)
        )

    def empty(self, shape: int | Sequence[int], dtype: Any = np.float64) -> Array:
        """An array in the shared heap. Collectives copy nothing if all ranks pass such arrays."""
        if self._engine.stopped:
            self._endpoint.watch()
        dims, element = checked_shape(shape), dtypes.as_dtype(dtype)
        dtypes.check_movable("the array", element)
        size = math.prod(dims) * element.itemsize
        if size > machine.memory_bytes():
            raise ArgumentError(
                f"shape is {dims}, which takes {size} bytes; "
                f"allowed: at most this machine's memory, {machine.memory_bytes()} bytes"
            )
        return np.ndarray(dims, element, self._endpoint.allocate(size))

    @property
    def timeout(self) -> float | None:
        """The seconds without progress after which an operation fails. It may be changed."""
        seconds = self._endpoint.watch.timeout
        return None if math.isinf(seconds) else seconds

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        checked = read_settings(timeout=math.inf if seconds is None else seconds)
        self._endpoint.watch.timeout = checked.timeout

    def refuse(self, operation: str, reason: object) -> None:
        """Count a collective that this rank will not make, as one with a bad argument is counted.

        It is for libraries with checks of their own. Peers that make the call get a MismatchError.
        """
        dispatch.refuse(self, self._endpoint, operation, reason)

    def close(self) -> None:
        """Finish pending sends and collectives, drop pending receives, and leave."""
        self._endpoint.close()

    def abort(self) -> None:
        """Leave at once. Pending work fails, here and on the peers."""
        self._endpoint.abort("aborted the communicator")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None or isinstance(error, SystemExit | GeneratorExit):
            self.close()
        else:
            self._endpoint.abort(f"raised {error!r}")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Communicator belongs to its process, and cannot be pickled or copied")

    def __repr__(self) -> str:
        return f"<plait.Communicator: rank {self.rank} of {self.size}>"

    def _call(
        self,
        arguments: dispatch.Arguments,
        async_op: bool,
        find_operands: dispatch.FindOperands,
        counts: Any = None,
    ) -> Any:
        if counts is None:
            result = self._engine.repeat(arguments, bool(async_op))
            if result is not NotImplemented:
                return self._work(*result) if async_op else result
        return dispatch.collective(self, self._endpoint, arguments, find_operands, counts, async_op)

    def _work(self, operation: Any, result: Any) -> Work[Any]:
        return Work(self, self._endpoint, operation, lambda: result)

    def _refuse(self, name: str, error: Exception) -> NoReturn:
        self.refuse(name, error)
        raise error

    def _dump(self, name: str, obj: object) -> Array:
        try:
            return objects.dump(obj)
        except ArgumentError as error:
            self._refuse(name, error)

    def _all_reduce_number(
        self, x: object, op: str, out: Any, algorithm: Algorithm, async_op: bool
    ) -> Any:
        try:
            array = scalars.as_array(x, op)
        except ArgumentError as error:
            self._refuse("all_reduce", error)
        arguments = ("all_reduce", array, out, op, None, algorithm)
        if out is not None:
            return self._call(arguments, async_op, operands.for_reduce)
        if not async_op:
            return scalars.from_array(self._call(arguments, False, operands.for_reduce), x)
        return dispatch.collective(
            self,
            self._endpoint,
            arguments,
            operands.for_reduce,
            None,
            True,
            lambda total: scalars.from_array(total, x),
        )


set_engine_slot(vars(Communicator)["_engine"])

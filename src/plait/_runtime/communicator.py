"""The public face of a group of ranks."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial, wraps
from types import TracebackType
from typing import Any, NoReturn, Self, TypeVar, cast

import numpy as np

from plait._core import fast_call, set_engine_slot
from plait._runtime import dispatch, dtypes
from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands import collective, objects, scalars
from plait._runtime.operands.arrays import Array
from plait._runtime.operands.p2p import AnySource, Batch, Recv, Send
from plait._runtime.settings import Patience, read_settings
from plait._runtime.work import Work
from plait._util import hardware
from plait._util.arguments import MAX_INTEGER, checked_shape, integer
from plait.errors import ArgumentError, PlaitError
from plait.plan import Plan

Algorithm = str | Plan | None
RowCounts = Sequence[int] | Array | None
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _uses_calls(calls: int, operation: str | None = None) -> Callable[[_Method], _Method]:
    """Has a method that makes so many collective calls use up their numbers, whatever it raises.

    Else this rank's next call would pair with the one that its peers are in.
    """

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def counted(self: "Communicator", /, *args: Any, **kwargs: Any) -> Any:
            engine = self._engine
            end = engine.collectives + calls
            try:
                return method(self, *args, **kwargs)
            except BaseException as error:
                reason = error if isinstance(error, PlaitError) else repr(error)
                with suppress(PlaitError):  # it has failed, and pairs with nothing any more
                    for _ in range(0 if engine.stopped else end - engine.collectives):
                        self.refuse(operation or method.__name__, reason)
                raise

        return cast(_Method, counted)

    return decorate


class Communicator:
    """Ranks that make the same collective calls in the same order. `plait.init` makes one.

    Arrays are NumPy arrays, or DLPack or buffer objects, and are split and joined along axis 0. A
    collective returns its result array; with `async_op=True` it returns a `Work` that will.
    """

    __slots__ = ("__dict__", "__weakref__", "_engine")  # `fast_call` reads it without a look-up

    def __init__(self, endpoint: Endpoint) -> None:
        self.rank, self.size = endpoint.rank, endpoint.size
        self._endpoint = endpoint
        self._engine = endpoint.engine
        weakref.finalize(self, endpoint.finalize)

    @fast_call
    @_uses_calls(1)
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
        return self._reduce(("all_reduce", x, out, op, None, algorithm), async_op)

    @fast_call
    @_uses_calls(1)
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
        return self._reduce(("reduce", x, out, op, root, algorithm), async_op)

    @fast_call
    @_uses_calls(1)
    def broadcast(
        self, x: Any, root: int, *, algorithm: Algorithm = None, async_op: bool = False
    ) -> Any:
        """Overwrite `x` with the root's. A number is returned, and off the root may be None."""
        convert = None
        if scalars.is_number(x) or (x is None and not self._is(root)):
            x = scalars.record(x if self._is(root) else 0)
            convert = scalars.only
        arguments = ("broadcast", x, None, None, root, algorithm)
        return self._call(arguments, async_op, collective.for_broadcast, None, convert)

    @fast_call
    @_uses_calls(1)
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
        return self._gather(("all_gather", x, out, None, None, algorithm), async_op, counts)

    @fast_call
    @_uses_calls(1)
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
        return self._gather(("gather", x, out, None, root, algorithm), async_op, counts)

    @fast_call
    @_uses_calls(1)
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
        return self._call(arguments, async_op, collective.for_scatter, counts)

    @fast_call
    @_uses_calls(1)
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
        return self._call(arguments, async_op, collective.for_scatter, counts)

    @fast_call
    @_uses_calls(1)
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
        arguments = ("all_to_all", x, out, None, None, algorithm)
        if send_counts is not None and recv_counts is None:
            return self._all_to_all_after_counts(arguments, async_op, send_counts)
        counts = None if recv_counts is None else (send_counts, recv_counts)
        return self._call(arguments, async_op, collective.for_all_to_all, counts)

    @fast_call
    @_uses_calls(1)
    def barrier(self, *, algorithm: Algorithm = None, async_op: bool = False) -> Any:
        """Return once every rank has called it."""
        arguments = ("barrier", None, None, None, None, algorithm)
        return self._call(arguments, async_op, collective.for_barrier)

    @_uses_calls(2)
    def broadcast_object(self, obj: Any, root: int) -> Any:
        """Return the root's object."""
        is_root = self._is(root)
        data = objects.dump(obj if is_root else None)
        size = self.broadcast(np.array(data.size), root).item()
        data = self.broadcast(data if is_root else np.empty(size, np.uint8), root)
        return obj if is_root else objects.load_each(data, [size])[0]

    @_uses_calls(2)
    def gather_object(self, obj: Any, root: int) -> list[Any] | None:
        """Return every rank's object on the root, and None elsewhere."""
        data = objects.dump(obj)
        sizes = self.gather(np.array(data.size), root)
        joined = self.gather(data, root, counts=sizes, algorithm="star")
        return None if joined is None else objects.load_each(joined, sizes.tolist())

    @_uses_calls(2)
    def all_gather_object(self, obj: Any) -> list[Any]:
        """Return every rank's object."""
        data = objects.dump(obj)
        sizes = self.all_gather(np.array(data.size)).tolist()
        return objects.load_each(self.all_gather(data, counts=sizes), sizes)

    @fast_call
    def send(self, x: Any, peer: int | None, tag: int = 0, *, async_op: bool = False) -> Any:
        """Return once `x` may be changed. A large message waits for its receive to be posted."""
        batch = Batch(self.rank, self.size)
        batch.add(True, x, peer, tag)
        return dispatch.exchange(self, self._endpoint, batch, async_op)

    @fast_call
    def recv(
        self, x: Any, peer: int | AnySource | None, tag: int = 0, *, async_op: bool = False
    ) -> Any:
        """Receive into `x`, and return the sender's rank. `peer` may be `plait.ANY`."""
        batch = Batch(self.rank, self.size)
        batch.add(False, x, peer, tag)
        return dispatch.exchange(self, self._endpoint, batch, async_op, tell_source=True)

    @fast_call
    def batch_send_recv(self, items: Iterable[Send | Recv], *, async_op: bool = False) -> Any:
        """Run sends and receives together, so that their order cannot deadlock."""
        batch = Batch(self.rank, self.size)
        batch.add_all(items)
        return dispatch.exchange(self, self._endpoint, batch, async_op)

    @_uses_calls(2)
    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """A communicator of the ranks with this color, by key and then rank. None for None."""
        if color is not None:
            color = integer("color", color, -MAX_INTEGER - 1, MAX_INTEGER, ", or None")
        key = integer("key", key, -MAX_INTEGER - 1, MAX_INTEGER)
        peer_table, listeners = self._endpoint.peer_table, Listeners()
        with ExitStack() as unless_used:
            unless_used.callback(listeners.close)
            own = peer_table.addresses[self.rank]
            address = own and listeners.open_tcp(own[0])
            entries = self.all_gather_object(
                (color, key, self.rank, listeners.socket_name, address)
            )
            if color is None:
                return None
            unless_used.pop_all()
        members = sorted(entry[1:] for entry in entries if entry[0] == color)
        _, ranks, socket_names, addresses = map(list, zip(*members, strict=True))
        peer_table = peer_table.subset(ranks, socket_names, addresses)
        return Communicator(
            Endpoint(ranks.index(self.rank), peer_table, listeners, self._endpoint.settings)
        )

    def empty(self, shape: int | Sequence[int], dtype: Any = np.float64) -> Array:
        """An array in the shared heap. Collectives copy nothing if all ranks pass such arrays."""
        if self._engine.stopped:
            self._endpoint.watchdog()
        dims, element = checked_shape(shape), dtypes.as_dtype(dtype)
        dtypes.check_movable("the array", element)
        size = math.prod(dims) * element.itemsize
        if size > hardware.memory_bytes():
            raise ArgumentError(
                f"shape is {dims}, which takes {size} bytes; "
                f"allowed: at most this machine's memory, {hardware.memory_bytes()} bytes"
            )
        return np.ndarray(dims, element, self._endpoint.allocate(size))

    @property
    def timeout(self) -> float | None:
        """The seconds without progress after which a wait fails. It may be changed.

        Until the user sets one, it does not apply to a wait for ranks that are merely late.
        """
        seconds = self._endpoint.watchdog.timeout
        return None if math.isinf(seconds) else seconds

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        if not isinstance(seconds, Patience):  # the default, if a program puts it back
            seconds = read_settings(timeout=math.inf if seconds is None else seconds).timeout
        self._endpoint.watchdog.timeout = seconds

    @timeout.deleter
    def timeout(self) -> None:
        """Go back to the default, so that a timeout given to `init` limits only the start-up."""
        endpoint = self._endpoint
        endpoint.watchdog.timeout = read_settings().timeout
        endpoint.settings = endpoint.settings._replace(timeout=endpoint.watchdog.timeout)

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
        convert: Callable[[Any], object] | None = None,
    ) -> Any:
        """`convert` makes the caller's result of the array, on the ranks that get one."""

        def converted(result: Any) -> object:
            return result if convert is None or result is None else convert(result)

        endpoint = self._endpoint
        if counts is None:
            repeated = self._engine.repeat(arguments, bool(async_op))
            if repeated is not NotImplemented:
                if not async_op:
                    return converted(repeated)
                operation, result = repeated
                return Work(self, endpoint, operation, lambda: converted(result))
        return dispatch.collective(
            self, endpoint, arguments, find_operands, counts, async_op, converted
        )

    def _is(self, root: object) -> bool:
        return integer("root", root, 0, self.size - 1) == self.rank

    def _reduce(self, arguments: dispatch.Arguments, async_op: bool) -> Any:
        _, x, *_, algorithm = arguments
        if not scalars.is_number(x):
            return self._call(arguments, async_op, collective.for_reduce)
        if isinstance(algorithm, Plan):
            return self._reduce_number_by_plan(arguments, async_op)
        return self._reduce_number(arguments, async_op)

    def _reduce_number(
        self, arguments: dispatch.Arguments, async_op: bool, values: list[Any] | None = None
    ) -> Any:
        """Given all ranks' `values`, floats are reduced by the algorithm itself."""
        name, x, out, op, root, algorithm = arguments
        scalars.check_op(x, op)
        deliver = scalars.delivery(out if name == "all_reduce" or self._is(root) else None, [()])
        if values and (column := scalars.as_column(values)) is not None:
            operand, result = column[self.rank], partial(scalars.like, values)
        else:
            operand = scalars.table(x, self.rank, self.size)
            result = partial(scalars.reduced, op=op)
        arguments = (name, operand, None, op, root, algorithm)
        return self._call(
            arguments, async_op, collective.for_reduce, None, lambda array: deliver(result(array))
        )

    @_uses_calls(2, "a reduction")
    def _reduce_number_by_plan(self, arguments: dispatch.Arguments, async_op: bool) -> Any:
        """A user's plan decides how floats round, so the ranks first settle their dtype."""
        values = scalars.read(self.all_gather(scalars.record(arguments[1])))
        return self._reduce_number(arguments, async_op, values)

    def _gather(self, arguments: dispatch.Arguments, async_op: bool, counts: RowCounts) -> Any:
        name, x, out, _, root, algorithm = arguments
        if not scalars.is_number(x):
            return self._call(arguments, async_op, collective.for_gather, counts)
        has_result = name == "all_gather" or self._is(root)
        deliver = scalars.delivery(out if has_result else None, [(self.size,)])
        arguments = (name, scalars.record(x), None, None, root, algorithm)
        return self._call(
            arguments,
            async_op,
            collective.for_gather,
            counts,
            lambda records: deliver(scalars.gathered(records)),
        )

    @_uses_calls(2, "all_to_all")
    def _all_to_all_after_counts(
        self, arguments: dispatch.Arguments, async_op: bool, send_counts: RowCounts
    ) -> Any:
        rows = collective.sent_rows(arguments[1], send_counts, self.size)
        counts = (rows, self.all_to_all(np.array(rows, np.int64)))
        return self._call(arguments, async_op, collective.for_all_to_all, counts)


set_engine_slot(vars(Communicator)["_engine"])

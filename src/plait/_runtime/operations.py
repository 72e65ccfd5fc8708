"""The Communicator's collectives and messages. operations.pyi has their types for users."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from plait._core import Arguments, fast_call, set_engine_slot
from plait._runtime import dispatch
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands import collective, objects, scalars
from plait._runtime.operands.arrays import Array
from plait._runtime.operands.p2p import AnySource, Batch, Recv, Send
from plait._runtime.work import Work
from plait._util.arguments import integer
from plait.errors import PlaitError
from plait.plan import Plan

Algorithm = str | Plan | None
RowCounts = Sequence[int] | Array | None
_Method = TypeVar("_Method", bound=Callable[..., Any])


def uses_calls(calls: int, operation: str | None = None) -> Callable[[_Method], _Method]:
    """Has a method that makes so many collective calls use up their numbers, whatever it raises.

    Else this rank's next call would pair with the one that its peers are in.
    """

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def counted(self: "Operations", /, *args: Any, **kwargs: Any) -> Any:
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


class Operations:
    """The base of Communicator, with the calls that move data."""

    __slots__ = ("__dict__", "__weakref__", "_engine")  # `fast_call` reads it without a look-up

    def __init__(self, endpoint: Endpoint) -> None:
        self.rank, self.size = endpoint.rank, endpoint.size
        self._endpoint = endpoint
        self._engine = endpoint.engine

    @fast_call
    @uses_calls(1)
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
        return self._reduce(
            Arguments("all_reduce", x, out=out, op=op, algorithm=algorithm), async_op
        )

    @fast_call
    @uses_calls(1)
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
        return self._reduce(
            Arguments("reduce", x, out=out, op=op, root=root, algorithm=algorithm), async_op
        )

    @fast_call
    @uses_calls(1)
    def broadcast(
        self, x: Any, root: int, *, algorithm: Algorithm = None, async_op: bool = False
    ) -> Any:
        """Overwrite `x` with the root's. A number is returned, and off the root may be None."""
        convert = None
        if scalars.is_number(x) or (x is None and not self._is(root)):
            x = scalars.record(x if self._is(root) else 0)
            convert = scalars.only
        arguments = Arguments("broadcast", x, root=root, algorithm=algorithm)
        return self._call(arguments, async_op, collective.for_broadcast, None, convert)

    @fast_call
    @uses_calls(1)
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
        return self._gather(
            Arguments("all_gather", x, out=out, algorithm=algorithm), async_op, counts
        )

    @fast_call
    @uses_calls(1)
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
        return self._gather(
            Arguments("gather", x, out=out, root=root, algorithm=algorithm), async_op, counts
        )

    @fast_call
    @uses_calls(1)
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
        arguments = Arguments("reduce_scatter", x, out=out, op=op, algorithm=algorithm)
        return self._call(arguments, async_op, collective.for_scatter, counts)

    @fast_call
    @uses_calls(1)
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
        arguments = Arguments("scatter", x, out=out, root=root, algorithm=algorithm)
        return self._call(arguments, async_op, collective.for_scatter, counts)

    @fast_call
    @uses_calls(1)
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
        arguments = Arguments("all_to_all", x, out=out, algorithm=algorithm)
        if send_counts is not None and recv_counts is None:
            return self._all_to_all_after_counts(arguments, async_op, send_counts)
        counts = None if recv_counts is None else (send_counts, recv_counts)
        return self._call(arguments, async_op, collective.for_all_to_all, counts)

    @fast_call
    @uses_calls(1)
    def barrier(self, *, algorithm: Algorithm = None, async_op: bool = False) -> Any:
        """Return once every rank has called it."""
        arguments = Arguments("barrier", algorithm=algorithm)
        return self._call(arguments, async_op, collective.for_barrier)

    @uses_calls(2)
    def broadcast_object(self, obj: Any, root: int) -> Any:
        """Return the root's object."""
        is_root = self._is(root)
        data = objects.dump(obj if is_root else None)
        size = self.broadcast(np.array(data.size), root).item()
        data = self.broadcast(data if is_root else np.empty(size, np.uint8), root)
        return obj if is_root else objects.load_each(data, [size])[0]

    @uses_calls(2)
    def gather_object(self, obj: Any, root: int) -> list[Any] | None:
        """Return every rank's object on the root, and None elsewhere."""
        data = objects.dump(obj)
        sizes = self.gather(np.array(data.size), root)
        joined = self.gather(data, root, counts=sizes, algorithm="star")
        return None if joined is None else objects.load_each(joined, sizes.tolist())

    @uses_calls(2)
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

    def refuse(self, operation: str, reason: object) -> None:
        """Count a collective that this rank will not make, as one with a bad argument is counted.

        It is for libraries with checks of their own. Peers that make the call get a MismatchError.
        """
        dispatch.refuse(self, self._endpoint, operation, reason)

    def _call(
        self,
        arguments: Arguments,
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

    def _reduce(self, arguments: Arguments, async_op: bool) -> Any:
        if not scalars.is_number(arguments.x):
            return self._call(arguments, async_op, collective.for_reduce)
        if isinstance(arguments.algorithm, Plan):
            return self._reduce_number_by_plan(arguments, async_op)
        return self._reduce_number(arguments, async_op)

    def _reduce_number(
        self, arguments: Arguments, async_op: bool, values: list[Any] | None = None
    ) -> Any:
        """Given all ranks' `values`, floats are reduced by the algorithm itself."""
        name, x, out = arguments.operation, arguments.x, arguments.out
        op, root, algorithm = arguments.op, arguments.root, arguments.algorithm
        scalars.check_op(x, op)
        deliver = scalars.delivery(out if name == "all_reduce" or self._is(root) else None, [()])
        if values and (column := scalars.as_column(values)) is not None:
            operand, result = column[self.rank], partial(scalars.like, values)
        else:
            operand = scalars.table(x, self.rank, self.size)
            result = partial(scalars.reduced, op=op)
        arguments = Arguments(name, operand, op=op, root=root, algorithm=algorithm)
        return self._call(
            arguments, async_op, collective.for_reduce, None, lambda array: deliver(result(array))
        )

    @uses_calls(2, "a reduction")
    def _reduce_number_by_plan(self, arguments: Arguments, async_op: bool) -> Any:
        """A user's plan decides how floats round, so the ranks first settle their dtype."""
        values = scalars.read(self.all_gather(scalars.record(arguments.x)))
        return self._reduce_number(arguments, async_op, values)

    def _gather(self, arguments: Arguments, async_op: bool, counts: RowCounts) -> Any:
        name, x, out = arguments.operation, arguments.x, arguments.out
        root, algorithm = arguments.root, arguments.algorithm
        if not scalars.is_number(x):
            return self._call(arguments, async_op, collective.for_gather, counts)
        has_result = name == "all_gather" or self._is(root)
        deliver = scalars.delivery(out if has_result else None, [(self.size,)])
        arguments = Arguments(name, scalars.record(x), root=root, algorithm=algorithm)
        return self._call(
            arguments,
            async_op,
            collective.for_gather,
            counts,
            lambda records: deliver(scalars.gathered(records)),
        )

    @uses_calls(2, "all_to_all")
    def _all_to_all_after_counts(
        self, arguments: Arguments, async_op: bool, send_counts: RowCounts
    ) -> Any:
        rows = collective.sent_rows(arguments.x, send_counts, self.size)
        counts = (rows, self.all_to_all(np.array(rows, np.int64)))
        return self._call(arguments, async_op, collective.for_all_to_all, counts)


set_engine_slot(vars(Operations)["_engine"])

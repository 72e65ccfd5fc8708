"""The operations of a process group. Its methods take what PyTorch's C++ and Python sides pass."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.distributed.constants import default_pg_timeout

import plait
from plait._core import TorchCalls
from plait.torch import moves, plain, reductions
from plait.torch.errors import translated
from plait.torch.monitored import explain_monitored_barrier
from plait.torch.operation import Backlog, Operation
from plait.torch.options import Options, read_options
from plait.torch.own_messages import OwnMessages
from plait.torch.tensors import Array, flat, writable
from plait.torch.tracing import never_compiled, require_untraced
from plait.torch.work import Work

Tensors = Sequence[Tensor]


@never_compiled
class GroupCalls:
    """A group's operations on a Communicator. Its members meet through the group's own store.

    With `as_gloo`, a message is only bytes and may be shorter than its receive, as on Gloo.
    """

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta, as_gloo: bool) -> None:
        try:
            self.communicator = plait.init(_seconds(timeout), store=store, rank=rank, size=size)
        except plait.PlaitError as error:
            raise translated(error) from None
        if timeout is default_pg_timeout:  # PyTorch passes this very object if the user gave none.
            del self.communicator.timeout
        self.name, self._as_gloo = "gloo" if as_gloo else "plait", as_gloo
        # The core's versions of the common methods, for before the dispatcher and for behind it.
        self.direct = TorchCalls(self.communicator, plain.PlainFacts())
        self.dispatched = TorchCalls(self.communicator, plain.DISPATCHED)
        self._calls, self.is_hooked = 0, False
        self._coalesced: list[Work] | None = None
        self._backlog, self._own_messages = Backlog(), OwnMessages(rank)
        # At shutdown, or else when the program ends.
        self._require_received = weakref.finalize(self, self._own_messages.require_all_received)

    def sequence_number(self) -> int:
        return self._calls + self.direct.calls + self.dispatched.calls

    def always_dispatch(self) -> None:
        """For a group with hooks, which only PyTorch's dispatcher calls."""
        self.is_hooked, self.direct.is_enabled = True, False

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None, **more: Any) -> Work:
        given, options = _listed(tensors), read_options(opts, **more)
        return self._call(
            "all_reduce",
            options,
            given,
            lambda o: reductions.all_reduce(o, _one(given), options.op),
            versioned=reductions.scales(options.op),
        )

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        options = read_options(opts)
        return self._call(
            "all_reduce",
            options,
            tensors,
            lambda o: reductions.all_reduce_coalesced(o, tensors, options.op),
            versioned=True,
        )

    def reduce(self, tensors: Tensors | Tensor, opts: Any = None, *rest: Any, **more: Any) -> Work:
        given, options = _listed(tensors), read_options(opts, *rest, **more)
        return self._call(
            "reduce",
            options,
            given,
            lambda o: reductions.reduce(o, _one(given), options.root, options.op),
            versioned=reductions.scales(options.op),
        )

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None, **more: Any) -> Work:
        given, options = _listed(tensors), read_options(opts, **more)
        return self._call(
            "broadcast", options, given, lambda o: moves.broadcast(o, _one(given), options.root)
        )

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None, **more: Any) -> Work:
        lists, given = _nested(outputs), _listed(inputs)
        return self._call(
            "all_gather",
            read_options(opts, **more),
            _joined(lists),
            lambda o: moves.all_gather(o, self._per_rank(_one(lists)), _one(given)),
            versioned=True,
        )

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        def gather_each(operation: Operation) -> None:
            by_rank = self._per_rank(outputs)
            if any(len(each) != len(inputs) for each in by_rank):
                raise plait.ArgumentError(
                    f"the output lists have {[len(each) for each in by_rank]} tensors; "
                    f"allowed: {len(inputs)} each, one per input"
                )
            for source, targets in zip(inputs, zip(*by_rank, strict=True), strict=True):
                moves.all_gather(operation, targets, source)

        return self._call(
            "all_gather", read_options(opts), _joined(outputs), gather_each, versioned=True
        )

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        def gather_each(operation: Operation) -> None:
            for output, source in zip(outputs, inputs, strict=True):
                moves.all_gather_single(operation, output, source)

        return self._call("all_gather", read_options(opts), outputs, gather_each, versioned=True)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None, **more: Any) -> Work:
        given, lists, options = _listed(outputs), _nested(inputs), read_options(opts, **more)
        return self._call(
            "reduce_scatter",
            options,
            given,
            lambda o: reductions.reduce_scatter(
                o, _one(given), self._per_rank(_one(lists)), options.op
            ),
            versioned=True,
        )

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        options = read_options(opts)

        def reduce_each(operation: Operation) -> None:
            for output, source in zip(outputs, inputs, strict=True):
                reductions.reduce_scatter_single(operation, output, source, options.op)

        return self._call("reduce_scatter", options, outputs, reduce_each, versioned=True)

    def gather(self, outputs: Any, inputs: Any, opts: Any = None, **more: Any) -> Work:
        lists, given, options = _nested(outputs), _listed(inputs), read_options(opts, **more)
        return self._call(
            "gather",
            options,
            _joined(lists),
            lambda o: moves.gather(o, self._at_root(lists, options), _one(given), options.root),
            versioned=True,
        )

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None, **more: Any) -> Work:
        given, lists, options = _listed(outputs), _nested(inputs), read_options(opts, **more)
        return self._call(
            "scatter",
            options,
            given,
            lambda o: moves.scatter(o, _one(given), self._at_root(lists, options), options.root),
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._call(
            "all_to_all",
            read_options(opts),
            outputs,
            lambda o: moves.all_to_all(o, self._per_rank(outputs), self._per_rank(inputs)),
            versioned=True,
        )

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
        **more: Any,
    ) -> Work:
        splits = (output_split_sizes, input_split_sizes)
        return self._call(
            "all_to_all",
            read_options(opts, **more),
            [output],
            lambda o: moves.all_to_all_single(o, output, input, *splits),
        )

    def barrier(self, opts: Any = None, **more: Any) -> Work:
        def follow_backlog(operation: Operation) -> None:
            self._backlog.hand_to(operation)
            operation.add_collective(operation.comm.barrier)

        return self._call("barrier", read_options(opts, **more), [], follow_backlog)

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        """Any barrier of Plait's names all the ranks that did not come."""
        timeout, rank = getattr(timeout, "timeout", timeout), self.communicator.rank
        if timeout == timedelta(0) and self.communicator.size > 1:
            error = plait.StallError(f"Rank {rank} timed out in monitoredBarrier after 0 ms")
            self.refuse("barrier", error)
        try:
            self.barrier(timeout=timeout).wait()
        except (plait.StallError, plait.PeerLostError) as error:
            raise explain_monitored_barrier(error, rank, wait_all_ranks) from None

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Work:
        if to_self := dstRank == self.communicator.rank:
            self._own_messages.watch_receives_from_any(tag)
        work = self._message(
            tensors, lambda o, x: o.add_message(o.comm.send, self._as_sent(flat(x)), dstRank, tag)
        )
        if to_self:
            work.check = self._own_messages.add_send(tag)
        return work

    def recv(self, tensors: Tensors, srcRank: Any, tag: int = 0) -> Work:
        def post(operation: Operation, tensor: Tensor) -> None:
            receive = partial(self.communicator.recv, up_to=self._as_gloo)
            operation.add_message(receive, self._as_received(operation, tensor), srcRank, tag)

        work = self._message(tensors, post)
        if srcRank is plait.ANY:
            self._own_messages.add_receive_from_any(tag, work._operation.works[0])
        elif srcRank == self.communicator.rank:
            self._own_messages.add_receive(tag)
        return work

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, plait.ANY, tag)

    def start_coalescing(self, device: torch.device | None = None) -> None:
        self._coalesced = []
        self.direct.is_enabled = self.dispatched.is_enabled = False

    def end_coalescing(self, device: torch.device | None = None) -> Work:
        self.direct.is_enabled, self.dispatched.is_enabled = not self.is_hooked, True
        works, self._coalesced = self._coalesced or [], None
        return Work.of_all(self.communicator, works)

    def set_timeout(self, timeout: timedelta) -> None:
        self.communicator.timeout = _seconds(timeout)

    def shutdown(self) -> None:
        # Closing alone would drop the receives of which the list collectives are made.
        earlier = Operation(self.communicator, blocking=False)
        self._backlog.hand_to(earlier)
        try:
            try:
                earlier.wait()
            finally:
                self.communicator.close()
            self._require_received()
        except plait.PlaitError as error:
            raise translated(error) from None

    def abort(self) -> None:
        self._require_received.detach()
        self._backlog = Backlog()
        self.communicator.abort()

    def _as_sent(self, array: Array) -> Array:
        return array.view(np.uint8) if self._as_gloo else array

    def _as_received(self, operation: Operation, tensor: Tensor) -> Array:
        if not self._as_gloo:
            return writable(tensor)
        array = operation.flat_output(tensor)
        if not tensor.is_contiguous():  # What a shorter message leaves is copied back too.
            array[:] = flat(tensor)
        return array.view(np.uint8)

    def _message(self, given: Tensors, post: Callable[[Operation, Tensor], None]) -> Work:
        """A batch comes as separate calls, so none may block."""
        return self._call(None, read_options(None), given, lambda o: post(o, _one(given)))

    def _call(
        self,
        collective: str | None,
        options: Options,
        result: Tensors,
        prepare: Callable[[Operation], None],
        versioned: bool = False,
    ) -> Work:
        """`versioned` raises the results' version counters. It is set where Gloo raises them.

        Raising them elsewhere would make autograd refuse programs that run on Gloo.
        """
        operation = Operation(self.communicator, options.blocking and options.seconds is None)
        self._calls += 1
        try:
            require_untraced()
            prepare(operation)
            if versioned:
                torch._C._increment_version(result)
        except BaseException as error:
            self.refuse(collective, error)
        try:
            operation.start()
        except plait.PlaitError as error:
            raise translated(error) from None
        work = Work(operation, list(result), options.seconds, collective is not None)
        if self._coalesced is not None:
            self._coalesced.append(work)
        if options.blocking or operation.blocking:
            work.wait()
        elif collective is not None:
            self._backlog.add(operation)
        return work

    def refuse(self, collective: str | None, error: BaseException) -> NoReturn:
        """Use up a collective's sequence number, so that the next cannot stand in for it."""
        is_plaits = isinstance(error, plait.PlaitError)
        if collective is not None:
            with suppress(plait.PlaitError):  # A communicator that has failed counts nothing.
                self.communicator.refuse(collective, error if is_plaits else repr(error))
        if isinstance(error, plait.PlaitError):
            raise translated(error) from None
        raise error

    def _per_rank(self, items: Sequence[Any]) -> Sequence[Any]:
        if len(items) != self.communicator.size:
            raise plait.ArgumentError(
                f"the list has {len(items)} entries; "
                f"allowed: {self.communicator.size}, one per rank"
            )
        return items

    def _at_root(self, lists: Sequence[Tensors], options: Options) -> Tensors:
        return self._per_rank(_joined(lists)) if options.root == self.communicator.rank else []


def _seconds(timeout: timedelta) -> float | None:
    return timeout.total_seconds() if timeout > timedelta(0) else None


def _listed(given: Tensors | Tensor) -> Tensors:
    return [given] if isinstance(given, Tensor) else given


def _nested(given: Any) -> Sequence[Tensors]:
    return [given] if given and isinstance(given[0], Tensor) else given


def _joined(lists: Sequence[Tensors]) -> Tensors:
    return [tensor for each in lists for tensor in each]


def _one(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise plait.ArgumentError(f"the call has {len(items)} tensors per rank; allowed: 1")
    return items[0]

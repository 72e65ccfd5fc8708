"""The process group. Its methods take what PyTorch's C++ and Python sides pass."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.constants import default_pg_timeout

import plait
from plait.torch import functional, moves, reductions
from plait.torch.errors import translated
from plait.torch.naming import NamedGroup
from plait.torch.operation import Backlog, Operation
from plait.torch.options import NO_TIMEOUT, Options, read_options
from plait.torch.own_messages import OwnMessages
from plait.torch.tensors import flat, is_viewable, memory_of, writable
from plait.torch.tracing import may_be_traced, never_compiled, require_untraced
from plait.torch.work import Work

Tensors = Sequence[Tensor]


@never_compiled
class ProcessGroupPlait(NamedGroup):
    """A process group on a Communicator. Its members meet through the group's own store."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(store, rank, size)
        try:
            self.communicator = plait.init(_seconds(timeout), store=store, rank=rank, size=size)
        except plait.PlaitError as error:
            raise translated(error) from None
        if timeout is default_pg_timeout:  # PyTorch passes this very object if the user gave none.
            del self.communicator.timeout
        functional.register_kernels()
        self._nothing_to_do = Operation(self.communicator, blocking=True)
        self._coalesced: list[Work] | None = None
        self._backlog, self._own_messages = Backlog(), OwnMessages(rank)
        # At shutdown, or else when the program ends.
        self._require_received = weakref.finalize(self, self._own_messages.require_all_received)

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None, **more: Any) -> Work:
        # The plain blocking call, for which the general way would take longer than the exchange.
        if (
            type(opts) is dist.AllreduceOptions
            and not opts.asyncOp
            and opts.timeout == NO_TIMEOUT
            and type(tensors) is list
            and len(tensors) == 1
            and not may_be_traced()
            and is_viewable(tensors[0])
            and (op := reductions.plain_op(opts.reduceOp, tensors[0]))
        ):
            try:
                array = memory_of(tensors[0])
            except BaseException as error:
                self._refuse("all_reduce", error)
            try:
                self.communicator.all_reduce(array, op)
                if op == "avg":
                    torch._C._increment_version(tensors)
                return Work(self._nothing_to_do, tensors)
            except plait.PlaitError as error:
                raise translated(error) from None
        given, options = _listed(tensors), read_options(opts, **more)
        return self._call(
            "all_reduce",
            options,
            given,
            lambda o: reductions.all_reduce(o, _one(given), options.op),
            versioned=reductions.scales(options.op),
        )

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

    # The names of releases before 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None, **more: Any) -> Work:
        def follow_backlog(operation: Operation) -> None:
            self._backlog.hand_to(operation)
            operation.add_collective(operation.comm.barrier)

        return self._call("barrier", read_options(opts, **more), [], follow_backlog)

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        """Any barrier of Plait's names all the ranks that did not come."""
        self.barrier(timeout=timeout).wait()

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Work:
        if to_self := dstRank == self.communicator.rank:
            self._own_messages.watch_receives_from_any(tag)
        work = self._message(
            tensors, lambda o, x: o.add_message(o.comm.send, flat(x), dstRank, tag)
        )
        if to_self:
            work.check = self._own_messages.add_send(tag)
        return work

    def recv(self, tensors: Tensors, srcRank: Any, tag: int = 0) -> Work:
        work = self._message(
            tensors, lambda o, x: o.add_message(o.comm.recv, writable(x), srcRank, tag)
        )
        if srcRank is plait.ANY:
            self._own_messages.add_receive_from_any(tag, work._operation.works[0])
        elif srcRank == self.communicator.rank:
            self._own_messages.add_receive(tag)
        return work

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, plait.ANY, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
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
        try:
            require_untraced()
            prepare(operation)
            if versioned:
                torch._C._increment_version(result)
        except BaseException as error:
            self._refuse(collective, error)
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

    def _refuse(self, collective: str | None, error: BaseException) -> NoReturn:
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
                f"the list has {len(items)} entries; allowed: {self.size()}, one per rank"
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

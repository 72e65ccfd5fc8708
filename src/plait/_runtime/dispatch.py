"""Hands validated calls to the engine."""

from collections.abc import Callable
from typing import Any

from plait._core import Arguments, Role
from plait._runtime import dtypes
from plait._runtime.endpoint import Endpoint
from plait._runtime.operands.collective import Operands, Position
from plait._runtime.operands.p2p import Batch
from plait._runtime.operands.packing import pack
from plait._runtime.planning.planner import CallSpec, checked_algorithm, refusal
from plait._runtime.work import Work
from plait._util.arguments import integer
from plait.plan.collective import REDUCING, ROOTED

FindOperands = Callable[[Any, Any, Any, Position], Operands]


def collective(
    owner: object,
    endpoint: Endpoint,
    arguments: Arguments,
    find_operands: FindOperands,
    counts: object,
    async_op: bool,
    convert: Callable[[Any], object],
) -> Any:
    """Validate, select, bind and run.

    The engine then remembers the call, and repeats it with no Python in between, unless each
    call is to be logged.
    """
    name, x, out = arguments.operation, arguments.x, arguments.out
    op, root = arguments.op, arguments.root
    engine = endpoint.engine
    if name in ROOTED:
        root = integer("root", root, 0, endpoint.size - 1)
    operands = find_operands(
        x, out, counts, Position(endpoint.rank, endpoint.size, root in (None, endpoint.rank))
    )
    array = operands.output if operands.input is None else operands.input
    dtype, shape = (None, ()) if array is None else (array.dtype, array.shape)
    if name in REDUCING and dtype is not None:
        dtypes.kernel_for(dtype, op)
    algorithm = checked_algorithm(arguments.algorithm, name)
    spec = CallSpec(name, operands.counts, dtype, op, root, algorithm, operands.in_place, shape)
    call = endpoint.planner.bound(spec)

    if log := endpoint.log:
        log.collective(spec, call.choice)
    endpoint.connect(call.peers)
    packed = pack(operands, call, endpoint.rank)
    # A mutable root, such as a 0-d array, could change behind the engine's back.
    repeatable = counts is None and (root is None or type(arguments.root) is int)
    if repeatable and packed.is_unchanged and not log:
        roles = {id(operands.output): Role.FRESH, id(out): Role.OUT, id(x): Role.X}
        roles[id(None)] = Role.NONE
        parts = (operands.input, operands.output, operands.result)
        if all(id(part) in roles for part in parts):
            source, target, result = (roles[id(part)] for part in parts)
            fresh_shape = () if operands.output is None else operands.output.shape
            engine.remember(arguments, call.native, source, target, result, fresh_shape)
    if async_op:
        operation = engine.run(call.native, packed.input, packed.output, True)
        return Work(owner, endpoint, operation, lambda: convert(packed.finish()))
    engine.run(call.native, packed.input, packed.output, False)
    return convert(packed.finish())


def refuse(owner: object, endpoint: Endpoint, name: str, reason: object) -> None:
    """Use up a call's sequence number."""
    operation = endpoint.engine.run(refusal(name, reason), None, None, True)
    Work(owner, endpoint, operation, lambda: None, is_refusal=True).add_done_callback(
        lambda _: endpoint.publish()
    )


def exchange(
    owner: object, endpoint: Endpoint, batch: Batch, async_op: bool, tell_source: bool = False
) -> Any:
    transfers = batch.transfers
    if log := endpoint.log:
        endpoint.engine.repeats_messages = False
        for transfer in transfers:
            log.transfer(transfer)
    endpoint.connect(transfer.peer for transfer in transfers)
    tell_source = tell_source and bool(transfers)
    if not async_op:
        source = endpoint.engine.exchange(transfers, False)
        batch.unpack()
        return source if tell_source else None

    operation = endpoint.engine.exchange(transfers, True)

    def finish() -> int | None:
        batch.unpack()
        return operation.peer() if tell_source else None

    sends = any(transfer.sends for transfer in transfers)
    return Work(owner, endpoint, operation, finish, must_finish=sends)

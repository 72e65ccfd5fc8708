"""Reductions of Python objects. An op may be any function, and is applied in rank order.

Small objects are gathered, and each rank combines them. Large ones go up a binomial tree, so that
no rank holds more than two. Both ways group the operands alike, and so round alike.
"""

from collections.abc import Callable
from typing import Any

from plait._mpi.codes import COLLECTIVE, STANDARD
from plait._mpi.op import OF_THE_USER, PROD, SUM, Op
from plait._mpi.pickling import pickle
from plait._mpi.request import started
from plait._mpi.state import CommState

Combine = Callable[[Any, Any], Any]

TAG = 1 << 30  # above those of a topology's edges


def fold(items: list[Any], op: Combine) -> Any:
    while len(items) > 2:
        odd = items[len(items) & ~1 :]
        items = [*map(op, items[::2], items[1::2]), *odd]
    return op(items[0], items[1]) if len(items) == 2 else items[0]


def reduce(state: Any, obj: Any, op: Combine, root: int) -> Any:
    if state.is_inter:
        items = state.gather_object(obj, root)
        return items and fold(items, op)
    root = state.announce_reduce(root)
    total = _reduce_to_first(state, obj, op)
    if root and not state.rank:
        state.send_object(total, root, TAG, STANDARD, False, COLLECTIVE)
    if state.rank != root:
        return None
    return state.receive_object(0, TAG, None, False, COLLECTIVE) if root else total


def all_reduce(state: Any, obj: Any, op: Combine) -> Any:
    if state.is_inter:
        return fold(state.all_gather_object(obj), op)
    items = state.all_gather_small(obj, "object to reduce")
    # The program's own op might give different ranks different results.
    if items and type(op) is Op and op._state.index != OF_THE_USER:
        return fold(items, op._state.function or op)
    return state.broadcast_object(_reduce_to_first(state, obj, op), 0)


def scan(state: CommState, obj: Any, op: Combine, is_exclusive: bool) -> Any:
    rank, size = state.rank, state.size
    items = state.all_gather_small(obj, "object to exscan" if is_exclusive else "object to scan")
    if items:
        operands = items[: rank + (not is_exclusive)]
        return fold(operands, op) if operands else None
    total = _copy(obj)
    distances = [1 << step for step in range((size - 1).bit_length())]
    for distance in distances:
        earlier = _shift(state, total, distance)
        total = op(earlier, total) if rank >= distance else total
    return _shift(state, total, 1) if is_exclusive else total


def _shift(state: CommState, obj: Any, distance: int) -> Any:
    """Returns that of the rank so far before this one, or None."""
    later, earlier = state.rank + distance, state.rank - distance
    sending = later < state.size and state.send_object(obj, later, TAG, STANDARD, True, COLLECTIVE)
    received = state.receive_object(earlier, TAG, None, False, COLLECTIVE) if earlier >= 0 else None
    started(sending or None).Wait()
    return received


def _copy(obj: Any) -> Any:
    return pickle.loads(pickle.dumps(obj))


def _reduce_to_first(state: CommState, total: Any, op: Combine) -> Any:
    rank, distance = state.rank, 1
    is_leaf = rank % 2 or rank == state.size - 1 > 0
    # Another op may change its first operand, or return it.
    if not is_leaf and (state.size == 1 or op not in (SUM, PROD)):
        total = _copy(total)
    while distance < state.size:
        if rank & distance:
            return state.send_object(total, rank - distance, TAG, STANDARD, False, COLLECTIVE)
        if rank + distance < state.size:
            total = op(total, state.receive_object(rank + distance, TAG, None, False, COLLECTIVE))
        distance *= 2
    return total

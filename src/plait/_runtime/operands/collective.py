"""From the arguments of a collective to its arrays and counts, or to an ArgumentError."""

import math
from typing import NamedTuple

import numpy as np

from plait._runtime.operands import arrays
from plait._runtime.operands.arrays import Array
from plait._runtime.planning.binder import Counts
from plait._util.arguments import row_counts
from plait.errors import ArgumentError


class Operands(NamedTuple):
    input: Array | None
    output: Array | None
    counts: Counts
    in_place: bool
    result: object  # what the caller gets back


class Position(NamedTuple):
    rank: int
    ranks: int
    is_root: bool  # every rank is, where a collective has no root


def for_barrier(x: None, out: None, counts: None, position: Position) -> Operands:
    return Operands(None, None, Counts(0), False, None)


def for_reduce(x: object, out: object, counts: None, position: Position) -> Operands:
    has_result = position.is_root
    if has_result and out is None:
        array = arrays.writable("x", x, ", or pass out= for the result")
        return Operands(array, array, Counts(array.size), True, x)
    source = arrays.readable("x", x)
    if not has_result:
        return Operands(source, None, Counts(source.size), False, None)
    output = _output(out, source, [source.shape])
    in_place = arrays.overlap(source, output)
    if in_place and not arrays.same_elements(source, output):
        raise _overlap_error("x itself")
    return Operands(source, output, Counts(source.size), in_place, out)


def for_broadcast(x: object, out: None, counts: None, position: Position) -> Operands:
    if position.is_root:
        array = arrays.readable("x", x)
        return Operands(array, None, Counts(array.size), False, x)
    array = arrays.writable("x", x, ", except on the root")
    return Operands(None, array, Counts(array.size), False, x)


def for_gather(x: object, out: object, counts: object, position: Position) -> Operands:
    rank, ranks, has_result = position
    source = arrays.readable("x", x)
    own_rows, row = _rows(source)
    rows = (own_rows,) * ranks if counts is None else row_counts("counts", counts, ranks)
    if rows[rank] != own_rows:
        raise ArgumentError(
            f"counts[{rank}] is {rows[rank]}; allowed: {own_rows}, the rows of x on rank {rank}"
        )
    elements = _elements(rows, row)
    if not has_result:
        return Operands(source, None, Counts(elements), False, None)
    stacked = [(ranks, *source.shape)] if isinstance(elements, int) else []
    output = _output(out, source, [(sum(rows), *row), *stacked])
    in_place = out is not None and _is_own_block(source, output, rows, rank)
    return Operands(source, output, Counts(elements), in_place, output if out is None else out)


def for_scatter(x: object, out: object, counts: object, position: Position) -> Operands:
    rank, ranks, has_input = position
    if not has_input:
        return _for_scatter_off_root(out, counts, rank, ranks)
    source = arrays.readable("x", x)
    rows, row = _split(source, "counts", counts, ranks)
    unstacked = [row] if rows[rank] == 1 else []
    output = _output(out, source, [(rows[rank], *row), *unstacked])
    in_place = out is not None and _is_own_block(output, source, rows, rank)
    counted = Counts(_elements(rows, row))
    return Operands(source, output, counted, in_place, output if out is None else out)


def _for_scatter_off_root(out: object, counts: object, rank: int, ranks: int) -> Operands:
    if out is None:
        raise ArgumentError("out is None; allowed off the root: the array to receive into")
    output = arrays.writable("out", out)
    own_rows, row = _rows(output)
    rows = (own_rows,) * ranks if counts is None else row_counts("counts", counts, ranks)
    if rows[rank] != own_rows:
        raise ArgumentError(
            f"out has shape {output.shape}; allowed: {(rows[rank], *row)}, as counts[{rank}] says"
        )
    return Operands(None, output, Counts(_elements(rows, row)), False, out)


def sent_rows(x: object, send_counts: object, ranks: int) -> tuple[int, ...]:
    return _split(arrays.readable("x", x), "send_counts", send_counts, ranks)[0]


def for_all_to_all(
    x: object, out: object, both_counts: tuple[object, object] | None, position: Position
) -> Operands:
    rank, ranks, _ = position
    send_counts, recv_counts = both_counts or (None, None)
    source = arrays.readable("x", x)
    sent, row = _split(source, "send_counts", send_counts, ranks)
    received = sent if recv_counts is None else row_counts("recv_counts", recv_counts, ranks)
    if received[rank] != sent[rank]:
        raise ArgumentError(
            f"recv_counts[{rank}] is {received[rank]}; allowed: {sent[rank]}, "
            f"the rows that rank {rank} sends to itself"
        )
    output = _output(out, source, [(sum(received), *row)])
    in_place = out is not None and arrays.overlap(source, output)
    if in_place and not (sent == received and arrays.same_elements(source, output)):
        raise _overlap_error("x itself, if send_counts and recv_counts are equal")
    size = math.prod(row)
    counts = Counts(sent[0] * size)
    if both_counts:
        counts = Counts(tuple(n * size for n in sent), tuple(n * size for n in received))
    return Operands(source, output, counts, in_place, output if out is None else out)


def _rows(array: Array) -> tuple[int, tuple[int, ...]]:
    """The number of rows and the shape of one. A 0-d array is one row."""
    return array.shape[0] if array.ndim else 1, array.shape[1:]


def _elements(rows: tuple[int, ...], row: tuple[int, ...]) -> int | tuple[int, ...]:
    elements = tuple(count * math.prod(row) for count in rows)
    return elements[0] if min(elements) == max(elements) else elements


def _split(
    source: Array, name: str, counts: object, ranks: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    total, row = _rows(source)
    if counts is None:
        if total % ranks:
            raise ArgumentError(
                f"x has shape {source.shape}; allowed: a number of rows that divides among "
                f"{ranks} ranks, or pass {name}= with the rows of each"
            )
        return (total // ranks,) * ranks, row
    rows = row_counts(name, counts, ranks)
    if sum(rows) != total:
        raise ArgumentError(
            f"{name} is {list(rows)}, with a sum of {sum(rows)}; "
            f"allowed: a sum of {total}, the rows of x"
        )
    return rows, row


def _output(out: object, source: Array, shapes: list[tuple[int, ...]]) -> Array:
    if out is None:
        return np.empty(shapes[0], source.dtype)
    output = arrays.writable("out", out)
    if output.dtype != source.dtype:
        raise ArgumentError(f"out has dtype {output.dtype}; allowed: {source.dtype}, as x has")
    if output.shape not in shapes:
        allowed = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ArgumentError(f"out has shape {output.shape}; allowed: {allowed}")
    return output


def _is_own_block(part: Array, joined: Array, rows: tuple[int, ...], rank: int) -> bool:
    """Whether the arrays overlap, which they may only with `part` as this rank's rows."""
    if not arrays.overlap(part, joined):
        return False
    joined = np.atleast_1d(joined)
    start, count = (sum(rows[:rank]), rows[rank]) if len(joined) == sum(rows) else (rank, 1)
    if arrays.same_elements(part, joined[start : start + count]):
        return True
    raise _overlap_error(f"the smaller as rows {start} to {start + count - 1} of the larger")


def _overlap_error(allowed: str) -> ArgumentError:
    return ArgumentError(f"out overlaps x; allowed: separate memory, or {allowed}")

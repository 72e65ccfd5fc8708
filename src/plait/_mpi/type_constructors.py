"""The shapes of derived datatypes. Each function has the name of its combiner."""

from collections.abc import Sequence
from typing import Any

from plait._mpi.constants import (
    DISTRIBUTE_BLOCK,
    DISTRIBUTE_CYCLIC,
    DISTRIBUTE_DFLT_DARG,
    DISTRIBUTE_NONE,
    ORDER_C,
    ORDER_FORTRAN,
)
from plait._mpi.error_classes import ERR_ARG, ERR_COUNT
from plait._mpi.errors import MpiException
from plait._mpi.type_state import Recipe, Rows, Shape, TypeState, combine
from plait._mpi.type_state import resized as with_bounds

Numbers = Sequence[int]


def dup(base: TypeState) -> Shape:
    return combine([Rows([0], [1], 0, base)])


def contiguous(base: TypeState, count: int) -> Shape:
    return hindexed(base, [count], [0])


def vector(base: TypeState, count: int, blocklength: int, stride: int) -> Shape:
    return hvector(base, count, blocklength, stride * base.extent)


def hvector(base: TypeState, count: int, blocklength: int, stride: int) -> Shape:
    return combine([Rows([0], _counts([count]), stride, _part(contiguous(base, blocklength)))])


def indexed(base: TypeState, blocklengths: Numbers, displacements: Numbers) -> Shape:
    return hindexed(base, blocklengths, [each * base.extent for each in displacements])


def hindexed(base: TypeState, blocklengths: Numbers, displacements: Numbers) -> Shape:
    _require_lengths(blocklengths=blocklengths, displacements=displacements)
    return combine([Rows(displacements, _counts(blocklengths), base.extent, base)])


def indexed_block(base: TypeState, blocklength: int, displacements: Numbers) -> Shape:
    return indexed(base, [blocklength] * len(displacements), displacements)


def hindexed_block(base: TypeState, blocklength: int, displacements: Numbers) -> Shape:
    return hindexed(base, [blocklength] * len(displacements), displacements)


def struct(
    _: None, blocklengths: Numbers, displacements: Numbers, datatypes: Sequence[TypeState]
) -> Shape:
    _require_lengths(blocklengths=blocklengths, displacements=displacements, datatypes=datatypes)
    fields = zip(displacements, _counts(blocklengths), datatypes, strict=True)
    return combine([Rows([at], [n], item.extent, item) for at, n, item in fields], is_aligned=True)


def resized(base: TypeState, lb: int, extent: int) -> Shape:
    return with_bounds(dup(base), lb, extent)


def subarray(
    base: TypeState, sizes: Numbers, subsizes: Numbers, starts: Numbers, order: int
) -> Shape:
    _require_lengths(sizes=sizes, subsizes=subsizes, starts=starts)
    axes = []
    for size, length, start in zip(sizes, subsizes, starts, strict=True):
        if not 0 <= start <= start + length <= size:
            raise MpiException(ERR_ARG, f"{length} items from {start} on leave an axis of {size}")
        axes.append((size, [start], [length]))
    return _grid(base, axes, order)


def darray(
    base: TypeState,
    size: int,
    rank: int,
    gsizes: Numbers,
    distribs: Numbers,
    dargs: Numbers,
    psizes: Numbers,
    order: int,
) -> Shape:
    _require_lengths(gsizes=gsizes, distribs=distribs, dargs=dargs, psizes=psizes)
    axes, below = [], size
    for length, distribution, block, ranks in zip(gsizes, distribs, dargs, psizes, strict=True):
        if ranks < 1 or below % ranks or length < 1:
            break
        below //= ranks
        if distribution == DISTRIBUTE_NONE:
            block = length
        elif block == DISTRIBUTE_DFLT_DARG:
            block = 1 if distribution == DISTRIBUTE_CYCLIC else -(-length // ranks)
        if block < 1 or (distribution == DISTRIBUTE_BLOCK and block * ranks < length):
            raise MpiException(ERR_ARG, f"{ranks} blocks of {block} do not cover {length} items")
        starts = range(rank // below % ranks * block, length, ranks * block)
        axes.append((length, list(starts), [min(block, length - start) for start in starts]))
    if below != 1 or len(axes) != len(gsizes) or not 0 <= rank < size:
        raise MpiException(ERR_ARG, f"rank {rank} of {size} has no place in {psizes} over {gsizes}")
    return _grid(base, axes, order)


def _grid(base: TypeState, axes: Sequence[tuple[int, list[int], list[int]]], order: int) -> Shape:
    """Each axis has its length, and the starts and lengths of the ranges that are taken from it."""
    if order not in (ORDER_C, ORDER_FORTRAN) or not axes:
        raise MpiException(ERR_ARG, "an array needs an axis, and ORDER_C or ORDER_FORTRAN")
    for length, starts, lengths in reversed(axes) if order == ORDER_C else axes:
        base = _part(with_bounds(indexed(base, lengths, starts), 0, length * base.extent))
    return base.shape


def _part(shape: Shape) -> TypeState:
    return TypeState(shape, Recipe("part"))


def _counts(counts: Numbers) -> Numbers:
    if min(counts, default=0) < 0:
        raise MpiException(ERR_COUNT, f"a count is {min(counts)}; allowed: 0 or more")
    return counts


def _require_lengths(**lists: Sequence[Any]) -> None:
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{len(items)} {name}" for name, items in lists.items())
        raise ValueError(f"there are {lengths}; allowed: equally many")

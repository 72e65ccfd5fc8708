"""A datatype's bounds, its type signature and the map of its bytes."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait import _core
from plait._mpi.error_classes import ERR_TYPE, ERR_VALUE_TOO_LARGE
from plait._mpi.errors import MpiException
from plait._runtime.dtypes import LABEL_BYTES
from plait._runtime.signature import abbreviate

MAX_DEPTH = 200
MAX_BYTES = 1 << 52
# Data of only these types matches any other, as programs use them for memory of any kind.
RAW = frozenset({"byte", "char"})


class Recipe(NamedTuple):
    """The constructor that made a datatype, by its name in lower case, and what it was given."""

    combiner: str
    base: "TypeState | None" = None
    arguments: dict[str, Any] = {}  # noqa: RUF012 (never changed)


class Rows(NamedTuple):
    """At each of the offsets, so many items that are `stride` bytes apart."""

    offsets: Sequence[int]
    counts: Sequence[int]
    stride: int
    item: "TypeState"


class Shape(NamedTuple):
    """All that follows from a datatype's type map."""

    map: _core.TypeMap
    size: int
    basics: dict[str, int]  # how often each basic type occurs, in the order of the first times
    elements: int
    parts: Sequence[tuple[int, "TypeState"]] = ()  # in the order of packing; none if it is basic
    bounds: tuple[int, int] = (0, 0)
    true_bounds: tuple[int, int] = (0, 0)
    is_resized: bool = False  # so its bounds are those of a structure that holds it
    alignment: int = 1
    depth: int = 0


class TypeState(_core.MpiDatatype):
    """What the handles of one datatype share."""

    def __init__(self, shape: Shape, recipe: Recipe, name: str = "", code: str = "") -> None:
        super().__init__()
        self.shape, self.recipe, self.name, self.code = shape, recipe, name, code
        self.size, self.extent = shape.size, shape.bounds[1] - shape.bounds[0]
        self.attributes: dict[int, Any] = {}
        self.define(shape.map, self.extent, *shape.true_bounds, signature_of(shape.basics))
        # The one predefined type that it is made of, if there is one.
        leaves = {part.leaf for _, part in shape.parts}
        self.leaf: TypeState | None = self if recipe.combiner == "named" else None
        if self.leaf is None and len(leaves) == 1 and (leaf := leaves.pop()):
            self.leaf = leaf
            self.reduce_like(leaf)

    def start_of(self, nbytes: int) -> tuple[Counter[str], int] | None:
        """The basic types and the elements in the first bytes of a row of its items.

        None if these end inside an element.
        """
        basics, elements = Counter[str](), 0
        parts: Sequence[tuple[int, TypeState]] = [(nbytes, self)] if self.size else []
        while nbytes and parts:
            for count, part in parts:
                whole = min(count, nbytes // part.size)
                if whole:
                    basics.update({name: whole * n for name, n in part.shape.basics.items()})
                elements, nbytes = (
                    elements + whole * part.shape.elements,
                    nbytes - whole * part.size,
                )
                if whole < count:
                    break
            parts = part.shape.parts
        return None if nbytes else (basics, elements)

    def bytes_of(self, elements: int) -> int:
        """Of the first elements in a row of its items."""
        nbytes = 0
        parts: Sequence[tuple[int, TypeState]] = [(elements, self)] if self.size else []
        while elements and parts:
            for count, part in parts:
                whole = min(count, elements // part.shape.elements)
                elements, nbytes = (
                    elements - whole * part.shape.elements,
                    nbytes + whole * part.size,
                )
                if whole < count:
                    break
            parts = part.shape.parts
        return nbytes

    def __str__(self) -> str:
        made_of = ", ".join(self.shape.basics) or "nothing"
        return self.name or f"a derived datatype of {made_of}"


def signature_of(basics: dict[str, int]) -> str:
    """What the ranks compare, beside the bytes. It is the same however the items are grouped."""
    if RAW.issuperset(basics):
        return ""
    if len(basics) == 1:
        return next(iter(basics))
    divisor = math.gcd(*basics.values())
    shares = (name if n == divisor else f"{n // divisor} {name}" for name, n in basics.items())
    return abbreviate("+".join(shares), LABEL_BYTES)


def basic_shape(name: str, size: int, components: int = 1) -> Shape:
    """A complex number has two components, and matches a pair of reals."""
    whole, alignment = (0, size), size // components
    basics = {name: components}
    return Shape(_core.TypeMap(size), size, basics, 1, (), whole, whole, alignment=alignment)


def combine(all_rows: Sequence[Rows], is_aligned: bool = False) -> Shape:
    """With `is_aligned`, the extent is rounded up as that of a C structure is."""
    parts, basics, type_map = [], Counter[str](), _core.TypeMap(0)
    bounds: dict[bool, list[int]] = {False: [], True: []}  # by whether they were set by hand
    true_bounds: list[int] = []
    size = 0
    for offsets, counts, stride, item in all_rows:
        shape, total = item.shape, sum(counts)
        if not total:
            continue
        firsts = [offset for offset, count in zip(offsets, counts, strict=True) if count]
        lasts = [
            at + (count - 1) * stride for at, count in zip(offsets, counts, strict=True) if count
        ]
        low, high = min(min(firsts), min(lasts)), max(max(firsts), max(lasts))
        size += total * shape.size
        if max(size, -low, high, abs(stride), total) > MAX_BYTES:
            raise MpiException(ERR_VALUE_TOO_LARGE, f"a datatype may span {MAX_BYTES} bytes")
        if shape.size or shape.is_resized:
            bounds[shape.is_resized] += (low + shape.bounds[0], high + shape.bounds[1])
        if shape.size:
            true_bounds += (low + shape.true_bounds[0], high + shape.true_bounds[1])
            parts.append((total, item))
            basics.update({name: total * n for name, n in shape.basics.items()})
            type_map.add(offsets, counts, stride, shape.map)
    depth = 1 + max((rows.item.shape.depth for rows in all_rows), default=0)
    if depth > MAX_DEPTH:
        raise MpiException(ERR_TYPE, f"datatypes may be nested {MAX_DEPTH} deep")
    alignment = max((item.shape.alignment for _, item in parts), default=1)
    lb, ub = _outermost(bounds[True] or bounds[False])
    if is_aligned and not bounds[True]:
        ub += -(ub - lb) % alignment
    elements = sum(count * item.shape.elements for count, item in parts)
    spans = (lb, ub), _outermost(true_bounds)
    return Shape(
        type_map, size, basics, elements, parts, *spans, bool(bounds[True]), alignment, depth
    )


def _outermost(pairs: list[int]) -> tuple[int, int]:
    return min(pairs[::2], default=0), max(pairs[1::2], default=0)


def resized(shape: Shape, lb: int, extent: int) -> Shape:
    if max(abs(lb), abs(extent)) > MAX_BYTES:
        raise MpiException(ERR_VALUE_TOO_LARGE, f"a datatype may span {MAX_BYTES} bytes")
    return shape._replace(bounds=(lb, lb + extent), is_resized=True)

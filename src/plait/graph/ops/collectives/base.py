"""What all collectives of a graph share.

After the status exchange, all ranks must call the communicator or none. So `run` decides every
error from `context.shapes` and from what `signature` holds, which are the same on all ranks.
Results get the same bounds on all ranks where possible, so that they can enter the next collective.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

from plait.graph.attributes import integers, whole
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Context, Operator, World
from plait.graph.spec import Dim, Spec
from plait.graph.tensor_specs import frame_refusal

Counts = tuple[int, ...]
Shape = tuple[int, ...]


class Collective(Operator):
    """The base of the operators that call the communicator."""

    lane = "communication"
    takes_missing = True
    op: str | None = None

    def __init__(self, name: str, root: int | None = None, counts: Counts | None = None) -> None:
        self.name, self.root, self.counts = name, root, counts

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        if self.root is not None and self.root >= world.ranks:
            return f"root is {self.root}, but the last rank is {world.ranks - 1}"
        if self.counts is not None and len(self.counts) != world.ranks:
            return f"there are {len(self.counts)} counts for {world.ranks} ranks"
        return frame_refusal(operands) or self.own_refusal(operands[0], world)

    def own_refusal(self, x: Spec, world: World) -> str | None:
        return None

    def signature(self, operands: Sequence[Spec]) -> str:
        terms = {"op": self.op, "root": self.root, "counts": self.counts}
        given = "".join(f", {name}={value}" for name, value in terms.items() if value is not None)
        return f"{self.name}({describe(operands[0])}{given})"

    def has_result(self, context: Context) -> bool:
        return self.root in (None, own_rank(context))


def describe(x: Spec) -> str:
    limit = f" of up to {x.max_elements} elements" if x.max_elements < prod(x.max_shape) else ""
    return f"{'optional ' if x.optional else ''}{x}{limit}"


def describe_rows(x: Spec) -> str:
    """For operands whose ranks may declare different numbers of rows."""
    rows, *row = x.shape or (Dim(1, 1),)
    varies = "varying" if x.optional or not rows.is_static else "fixed"
    return f"{varies} rows of {x.dtype}[{', '.join(map(str, row))}]"


def own_rank(context: Context) -> int:
    return 0 if context.comm is None else context.comm.rank


def as_counts(name: str, counts: Any) -> Counts | None:
    if counts is None:
        return None
    if not (numbers := integers(name, counts)):
        raise GraphError(f"{name} is empty; allowed: the rows of each rank")
    return tuple(whole(f"one of {name}", number) for number in numbers)


def agreed(what: str, shapes: Sequence[Shape | None]) -> Shape | None:
    """The shape of all ranks that have one."""
    present = [(rank, shape) for rank, shape in enumerate(shapes) if shape is not None]
    for rank, shape in present:
        if shape != present[0][1]:
            raise InputError(
                f"{what} is {present[0][1]} on rank {present[0][0]}, but {shape} on rank {rank}"
            )
    return present[0][1] if present else None


def rows_to_join(context: Context) -> tuple[list[int], Shape]:
    """Every rank's number of rows, and the shape of one, in which a rank with none has no say."""
    shapes = [(0,) if shape is None else shape or (1,) for shape in context.shapes]
    row = agreed("the shape of a row", [shape[1:] if shape[0] else None for shape in shapes])
    if row is None:
        empty = (shape[1:] for shape in context.shapes if shape is not None)
        row = next(empty, tuple(dim.min for dim in context.spec.shape[1:]))
    return [shape[0] for shape in shapes], row


def split_refusal(x: Spec, counts: Counts | None, ranks: int) -> str | None:
    if not x.shape:
        return "a scalar has no rows to share out"
    if counts is not None:
        return None if sum(counts) in x.shape[0] else f"the counts add up to {sum(counts)} rows"
    if x.shape[0].max // ranks * ranks < x.shape[0].min:
        return f"its rows do not divide among {ranks} ranks; pass the counts"
    return None


def share_of(x: Spec, counts: Counts | None, ranks: int) -> Spec:
    """Bounds on any rank's rows."""
    if counts is None:
        rows, most = (
            Dim(x.shape[0].max // ranks, -(-x.shape[0].min // ranks)),
            x.max_elements // ranks,
        )
    else:
        rows, most = (
            Dim(max(counts), min(counts)),
            x.max_elements * max(counts) // (sum(counts) or 1),
        )
    return Spec((rows, *x.shape[1:]), x.dtype, x.layout, most, optional=x.optional)


def split_rows(rows: int, counts: Counts | None, ranks: int) -> Counts:
    if counts is None and rows % ranks:
        raise InputError(f"{rows} rows do not divide among {ranks} ranks")
    if counts is not None and sum(counts) != rows:
        raise InputError(f"there are {rows} rows, but the counts add up to {sum(counts)}")
    return counts or (rows // ranks,) * ranks


def if_uneven(counts: Sequence[int]) -> Sequence[int] | None:
    """The communicator repeats a call without counts much faster."""
    return counts if min(counts) < max(counts) else None

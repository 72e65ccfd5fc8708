"""Collectives that move rows and change none."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from plait.graph.attributes import whole
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Context, World
from plait.graph.ops.collectives.base import (
    Collective,
    Counts,
    as_counts,
    describe,
    describe_rows,
    if_uneven,
    own_rank,
    rows_to_join,
    share_of,
    split_refusal,
    split_rows,
)
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value, apply


class Broadcast(Collective):
    root: int

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return operands[0]

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        if (shape := context.shapes[self.root]) is None:
            return None
        out = context.output(shape)
        if own_rank(context) == self.root:
            out[...] = operands[0]
        if context.comm is not None:
            context.comm.broadcast(out, self.root)
        return out


class Gather(Collective):
    """A gather to the root or, without one, to all ranks."""

    def own_refusal(self, x: Spec, world: World) -> str | None:
        most = x.shape[0].max if x.shape else 1
        if self.counts is not None and self.counts[world.rank] != most:
            return (
                f"counts[{world.rank}] is {self.counts[world.rank]}, but it has up to {most} rows"
            )
        return None

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [x] = operands
        own, *row = x.shape or (Dim(1, 1),)
        most: int | None = None
        if self.counts is None:
            rows, most = (
                Dim(own.max * world.ranks, own.min * world.ranks),
                x.max_elements * world.ranks,
            )
        else:
            rows = Dim(sum(self.counts), sum(self.counts) if own.is_static else 0)
        shape = (Dim(rows.max) if x.optional else rows, *row)
        return Spec(shape, x.dtype, x.layout, most, optional=self.root is not None)

    def signature(self, operands: Sequence[Spec]) -> str:
        if self.counts is None:
            return super().signature(operands)
        root = "" if self.root is None else f", root={self.root}"
        return f"{self.name}({describe_rows(operands[0])}{root}, counts={self.counts})"

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        [x], comm, rank = operands, context.comm, own_rank(context)
        rows, row = rows_to_join(context)
        out = context.output((sum(rows), *row))
        own = out[sum(rows[:rank]) :][: rows[rank]]
        if rows[rank] and self.has_result(context):
            own[...] = x  # They have to get there anyway, and there the peers can read them.
        elif rows[rank]:
            own = np.atleast_1d(np.asarray(x))
        if comm is not None and self.root is None:
            comm.all_gather(own, out=out, counts=if_uneven(rows))
        elif comm is not None and self.root is not None:
            comm.gather(
                own, self.root, out=out if rank == self.root else None, counts=if_uneven(rows)
            )
        return out if self.has_result(context) else None


class Scatter(Collective):
    root: int

    def own_refusal(self, x: Spec, world: World) -> str | None:
        return split_refusal(x, self.counts, world.ranks)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return share_of(operands[0], self.counts, world.ranks)

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        if (shape := context.shapes[self.root]) is None:
            return None
        rank, counts = own_rank(context), split_rows(shape[0], self.counts, len(context.shapes))
        out = context.output((counts[rank], *shape[1:]))
        if context.comm is None:
            out[...] = operands[0]
        else:
            x = operands[0] if rank == self.root else None
            context.comm.scatter(x, self.root, out=out, counts=if_uneven(counts))
        return out


class AllToAll(Collective):
    """An all-to-all of rows.

    `counts` are those that this rank sends. `agree_on_plan` compares them pair by pair.
    """

    def __init__(self, send_counts: Counts | None, recv_counts: Counts | None) -> None:
        super().__init__("all_to_all", counts=send_counts)
        self.recv_counts = recv_counts

    def own_refusal(self, x: Spec, world: World) -> str | None:
        if self.counts is not None and x.shape and not x.shape[0].is_static:
            return "send_counts need a fixed number of rows"
        return split_refusal(x, self.counts, world.ranks)

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        [x] = operands
        most: int | None = None
        if self.recv_counts is not None:
            rows = Dim(sum(self.recv_counts), sum(self.recv_counts))
        elif self.counts is not None:
            rows, most = Dim(x.shape[0].max * world.ranks), x.max_elements * world.ranks
        else:
            rows, most = x.shape[0], x.max_elements
        return Spec((Dim(rows.max) if x.optional else rows, *x.shape[1:]), x.dtype, x.layout, most)

    def signature(self, operands: Sequence[Spec]) -> str:
        if self.recv_counts is not None:
            return f"{self.name}({describe_rows(operands[0])}, send_counts, recv_counts)"
        return f"{self.name}({describe(operands[0])}{', send_counts' if self.counts else ''})"

    def run(self, context: Context, *operands: Array | None) -> Array:
        [x], comm, rank = operands, context.comm, own_rank(context)
        rows, row = rows_to_join(context)
        ranks = len(rows)
        if self.counts is None:
            received = [split_rows(each, None, ranks)[0] for each in rows]
            sent = [received[rank]] * ranks
        else:
            sent = received = list(self.counts) if rows[rank] else [0] * ranks
            if self.recv_counts is not None:
                received = [n if has else 0 for n, has in zip(self.recv_counts, rows, strict=True)]
            elif comm is not None:
                received = comm.all_to_all(np.array(sent)).tolist()
        out = context.output((sum(received), *row))
        if x is None or not rows[rank]:
            x = out[:0]
        if comm is None:
            out[...] = x
        elif self.counts is None and if_uneven(rows) is None:
            comm.all_to_all(x, out=out)
        else:
            comm.all_to_all(x, out=out, send_counts=sent, recv_counts=received)
        return out


class SendRecv(Collective):
    """Sends between pairs of ranks.

    It runs as an all_to_all, so that no message of the user's can match one of its own.
    """

    def __init__(self, receivers: dict[int, int]) -> None:
        super().__init__("send_recv")
        self.receivers = receivers
        self.senders = {receiver: sender for sender, receiver in receivers.items()}

    def own_refusal(self, x: Spec, world: World) -> str | None:
        last = max([0, *self.senders, *self.receivers])
        return (
            f"pairs names rank {last}, but the last is {world.ranks - 1}"
            if last >= world.ranks
            else None
        )

    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        return replace(
            operands[0], optional=operands[0].optional or len(self.senders) < world.ranks
        )

    def signature(self, operands: Sequence[Spec]) -> str:
        return f"{self.name}({describe(operands[0])}, pairs={sorted(self.receivers.items())})"

    def run(self, context: Context, *operands: Array | None) -> Array | None:
        [x], rank, ranks = operands, own_rank(context), range(len(context.shapes))
        sender, receiver = self.senders.get(rank), self.receivers.get(rank)
        shape = None if sender is None else context.shapes[sender]
        out = None if shape is None else context.output(shape)
        nothing = np.empty(0, context.spec.dtype)
        source = nothing if x is None or receiver is None else x.reshape(-1)
        target = nothing if out is None else out.reshape(-1)
        if context.comm is None:
            target[...] = source
        else:
            sent = [source.size if peer == receiver else 0 for peer in ranks]
            received = [target.size if peer == sender else 0 for peer in ranks]
            context.comm.all_to_all(source, out=target, send_counts=sent, recv_counts=received)
        return out


def broadcast(x: Value, root: int) -> Value:
    """The root's `x`. The other ranks' gives only the bounds."""
    return apply(Broadcast("broadcast", whole("root", root)), x)


def all_gather(x: Value, *, counts: Sequence[int] | None = None) -> Value:
    """Every rank's rows, joined. `counts` has the most that each declares, if those differ."""
    return apply(Gather("all_gather", None, as_counts("counts", counts)), x)


def gather(x: Value, root: int, *, counts: Sequence[int] | None = None) -> Value:
    """Like `all_gather` on the root, and missing elsewhere."""
    return apply(Gather("gather", whole("root", root), as_counts("counts", counts)), x)


def scatter(x: Value, root: int, *, counts: Sequence[int] | None = None) -> Value:
    """This rank's rows of the root's `x`: equally many, or as in `counts`."""
    return apply(Scatter("scatter", whole("root", root), as_counts("counts", counts)), x)


def all_to_all(
    x: Value, *, send_counts: Sequence[int] | None = None, recv_counts: Sequence[int] | None = None
) -> Value:
    """The rows that each rank has for this one, joined."""
    sent, received = as_counts("send_counts", send_counts), as_counts("recv_counts", recv_counts)
    if received is not None and len(received) != len(sent or ()):
        raise GraphError("recv_counts needs send_counts of the same length")
    return apply(AllToAll(sent, received), x)


def send_recv(x: Value, pairs: Iterable[tuple[int, int]]) -> Value:
    """The `x` that is sent to this rank, or missing. Every rank lists all the pairs."""
    try:
        listed = [(sender, receiver) for sender, receiver in pairs]
    except (TypeError, ValueError):
        raise GraphError(f"pairs is {pairs!r:.60}; allowed: (sender, receiver) pairs") from None
    receivers = {whole("a sender", one): whole("a receiver", other) for one, other in listed}
    if len(set(receivers.values())) < len(listed):
        raise GraphError(f"pairs is {listed}; a rank may send once and receive once")
    return apply(SendRecv(receivers), x)

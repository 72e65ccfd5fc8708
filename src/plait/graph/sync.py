"""Synchronises the ranks of a graph, so that a failure on one never leaves the others waiting."""

from collections.abc import Callable, Sequence
from itertools import product, zip_longest
from typing import TypeVar
from zlib import crc32

import numpy as np

from plait import Communicator
from plait.errors import MismatchError, PlaitError
from plait.graph.errors import GraphError, InputError
from plait.graph.graph_plan import GraphPlan
from plait.graph.ops.collectives.moving import AllToAll
from plait.graph.spec import MAX_DIMS

MISSING = -1
OK, STALE, FAILED = range(3)

Result = TypeVar("Result")


def on_every_rank(comm: Communicator, work: Callable[[], Result]) -> Result:
    """A part of compiling, which fails on all ranks if it fails on one."""
    try:
        result = work()
    except Exception as error:
        comm.all_gather_object(_cause(error))
        raise
    for rank, cause in enumerate(comm.all_gather_object(None)):
        if cause is not None:
            raise GraphError(f"rank {rank} could not compile its graph: {cause}")
    return result


def agree_on_plan(comm: Communicator, plan: GraphPlan) -> int:
    """Returns the largest arena of any rank, unless the ranks' collectives differ."""
    signatures = on_every_rank(comm, lambda: collectives(plan))
    counts = [
        (step.operator.counts, step.operator.recv_counts)
        for step in plan.steps
        if isinstance(step.operator, AllToAll) and step.operator.recv_counts is not None
    ]
    reports = comm.all_gather_object((signatures, counts, plan.arena_bytes))
    sequences, all_counts, arena_sizes = zip(*reports, strict=True)
    for rank, theirs in enumerate(sequences):
        for number, pair in enumerate(zip_longest(sequences[0], theirs, fillvalue="nothing")):
            if pair[0] != pair[1]:
                raise MismatchError(
                    f"the ranks compiled different collectives: number {number + 1} is "
                    f"{pair[0]} on rank 0, but {pair[1]} on rank {rank}"
                )
    for by_rank in zip(*all_counts, strict=True):
        _require_paired(*zip(*by_rank, strict=True))
    return int(max(arena_sizes))


def _require_paired(sent: Sequence[Sequence[int]], received: Sequence[Sequence[int]]) -> None:
    for sender, receiver in product(range(len(sent)), repeat=2):
        if sent[sender][receiver] != received[receiver][sender]:
            raise MismatchError(
                f"in an all_to_all, rank {sender} sends {sent[sender][receiver]} rows to rank "
                f"{receiver}, which expects {received[receiver][sender]}"
            )


def collectives(plan: GraphPlan) -> list[str]:
    return [
        step.operator.signature(step.node.operand_specs)
        for step in plan.steps
        if step.operator.lane == "communication"
    ]


class StatusExchange:
    """The all-gather in which ranks tell each other their state and their shapes.

    It runs before every collective and at the end of a run, until one finds a failure.
    """

    def __init__(self, comm: Communicator, plan: GraphPlan) -> None:
        self._comm = comm
        self._program = crc32("\n".join(collectives(plan)).encode())
        # The program, the rank's state, its operand's number of dims, and their extents.
        self._own = np.zeros((1, 3 + MAX_DIMS), np.int64)
        self._all = np.zeros((comm.size, 3 + MAX_DIMS), np.int64)

    def leave(self) -> None:
        """For an interrupted rank, whose next run must not pair with its peers' present one."""
        self._comm.abort()

    def exchange(
        self, failure: BaseException | None, is_stale: bool, shape: tuple[int, ...] | None = None
    ) -> list[tuple[int, ...] | None] | None:
        """Returns every rank's shape, or None if any rank has to run its steps again.

        It raises on all ranks if any has failed.
        """
        state = FAILED if failure is not None else STALE if is_stale else OK
        own = (state, MISSING if shape is None else len(shape), *(shape or ()))
        self._own[0, : 1 + len(own)] = (self._program, *own)
        self._comm.all_gather(self._own, out=self._all)
        programs, rows = self._all[:, 0].tolist(), self._all[:, 1:].tolist()
        if len(set(programs)) > 1:
            rank = next(rank for rank, each in enumerate(programs) if each != programs[0])
            raise MismatchError(f"rank 0 and rank {rank} are running different programs")
        worst = max(row[0] for row in rows)
        if worst == STALE:
            return None
        if worst == OK:
            return [None if row[1] == MISSING else tuple(row[2 : 2 + row[1]]) for row in rows]
        causes = self._comm.all_gather_object((_cause(failure), isinstance(failure, InputError)))
        if failure is not None:
            raise failure
        rank = next(rank for rank, row in enumerate(rows) if row[0] == FAILED)
        message, is_bad_input = causes[rank]
        text = f"on rank {rank}: {message}"
        error: InputError | GraphError = InputError(text) if is_bad_input else GraphError(text)
        error.peer = rank
        raise error


def _cause(error: BaseException | None) -> str:
    return str(error) if isinstance(error, PlaitError) else repr(error)

"""Keeps the ranks of a graph in step, so that trouble on one never leaves the others waiting."""

from itertools import zip_longest

import numpy as np

from plait import Communicator
from plait.errors import MismatchError
from plait.graph.errors import GraphError, InputError
from plait.graph.planning import GraphPlan
from plait.graph.spec import MAX_DIMS

MISSING = -1


def agree_on_plan(comm: Communicator, plan: GraphPlan | Exception) -> tuple[GraphPlan, int]:
    """Returns the plan and the largest arena of any rank, unless any rank has failed or differs."""
    own = str(plan) if isinstance(plan, Exception) else (collectives(plan), plan.arena_bytes)
    reports = comm.all_gather_object(own)
    if isinstance(plan, Exception):
        raise plan
    for rank, report in enumerate(reports):
        if isinstance(report, str):
            raise GraphError(f"rank {rank} could not compile its graph: {report}")
    for rank, (theirs, _) in enumerate(reports):
        for number, pair in enumerate(zip_longest(reports[0][0], theirs, fillvalue="nothing")):
            if pair[0] != pair[1]:
                raise MismatchError(
                    f"the ranks compiled different collectives: number {number + 1} is "
                    f"{pair[0]} on rank 0, but {pair[1]} on rank {rank}"
                )
    return plan, max(arena_bytes for _, arena_bytes in reports)


def collectives(plan: GraphPlan) -> list[str]:
    return [
        step.operator.signature(step.node.operand_specs)
        for step in plan.steps
        if step.operator.lane == "communication"
    ]


class RollCall:
    """Held before every collective and at the end of a run, until one finds a failure."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        # Whether the rank has failed, the number of dims of its operand, and their extents.
        self._own = np.zeros((1, 2 + MAX_DIMS), np.int64)
        self._all = np.zeros((comm.size, 2 + MAX_DIMS), np.int64)

    def hold(
        self, failure: BaseException | None, shape: tuple[int, ...] | None = None
    ) -> list[tuple[int, ...] | None]:
        """Returns every rank's shape. Raises on all ranks if any has failed."""
        own = (failure is not None, MISSING if shape is None else len(shape), *(shape or ()))
        self._own[0, : len(own)] = own
        rows = self._comm.all_gather(self._own, out=self._all).tolist()
        if not any(row[0] for row in rows):
            return [None if row[1] == MISSING else tuple(row[2 : 2 + row[1]]) for row in rows]
        causes = self._comm.all_gather_object((str(failure), isinstance(failure, InputError)))
        if failure is not None:
            raise failure
        rank = next(rank for rank, row in enumerate(rows) if row[0])
        message, is_bad_input = causes[rank]
        raise (InputError if is_bad_input else GraphError)(f"on rank {rank}: {message}")

"""Whether a plan's bits are those that strict determinism promises."""

from functools import lru_cache

from plait.algorithms.timeline import running_order
from plait.plan import Buffer, Plan, Slice, TaskKind

REDUCED = -1


@lru_cache(maxsize=256)
def reduces_in_rank_order(plan: Plan) -> bool:
    """Whether each reduction is one task over the data of ranks 0, 1, 2, ... For a proved plan.

    Nothing is then rounded on the way, so how the data was cut and moved cannot show.
    """
    collective = plan.collective
    in_order = list(range(plan.ranks))
    origins: dict[tuple[int, Buffer, int], int] = {}

    def place(part: Slice, unit: int) -> tuple[int, Buffer, int]:
        alias = collective.alias(part.rank) if collective.layout == "aliased" else None
        if alias is None or part.buffer == Buffer.SCRATCH:
            return part.rank, part.buffer, part.start + unit
        return part.rank, Buffer.INPUT, alias[part.buffer] + part.start + unit

    for entry in running_order(plan):
        task = plan.task(entry.task)
        for unit in range(task.sources[0].length if task.sources else 0):
            ranks = [origins.get(place(part, unit), part.rank) for part in task.sources]
            if task.kind == TaskKind.REDUCE and ranks != in_order:
                return False
            for part in task.destinations:
                origins[place(part, unit)] = REDUCED if task.kind == TaskKind.REDUCE else ranks[0]
    return True

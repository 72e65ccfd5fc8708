"""Whether a plan's bits are those that strict determinism promises."""

from functools import lru_cache

from plait.algorithms.timeline import running_order
from plait.plan import Buffer, Plan, Slice, TaskKind
from plait.plan.collective import SCANNING

REDUCED = -1


@lru_cache(maxsize=256)
def reduces_in_rank_order(plan: Plan) -> bool:
    """Whether each reduction is one task over the data of ranks 0, 1, 2, ... For a proved plan.

    Nothing is then rounded on the way, so how the data was cut and moved cannot show. Only in a
    scan may a reduction stop short of the last rank.
    """
    collective = plan.collective
    origins: dict[tuple[int, Buffer, int], int] = {}

    def place(part: Slice, unit: int) -> tuple[int, Buffer, int]:
        alias = collective.alias(part.rank) if collective.layout == "aliased" else None
        if alias is None or part.buffer == Buffer.SCRATCH:
            return part.rank, part.buffer, part.start + unit
        return part.rank, Buffer.INPUT, alias[part.buffer] + part.start + unit

    for entry in running_order(plan):
        task = plan.task(entry.task)
        if not task.sources:
            continue
        in_order = list(range(len(task.sources) if collective.name in SCANNING else plan.ranks))
        for unit in range(task.sources[0].length):
            ranks = [origins.get(place(part, unit), part.rank) for part in task.sources]
            if task.kind == TaskKind.REDUCE and ranks != in_order:
                return False
            for part in task.destinations:
                origins[place(part, unit)] = REDUCED if task.kind == TaskKind.REDUCE else ranks[0]
    return True

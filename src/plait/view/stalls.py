"""Deadlocks that a file's reader found, and that its plan does not have.

In the plan of an XML file every message has its own room, so a send that hangs on a full FIFO runs.
The picture holds such a send back, and with it all that follows from it.
"""

from collections.abc import Collection, Sequence

from plait.algorithms.timeline import NO_TASK, OrderedTask, running_order
from plait.plan import Plan, TaskKind
from plait.plan.finding import Finding


def locate_stalls(plan: Plan, findings: Sequence[Finding]) -> tuple[list[Finding], set[int]]:
    """The findings, with such deadlocks pointing at their stuck tasks; and the tasks to hold."""
    located, held = list(findings), set[int]()
    if not any(finding.kind == "deadlock" for finding in findings):
        return located, held
    running = {turn.task for turn in running_order(plan)}
    by_origin = {plan.origin_of(row): row for row in range(len(plan))}
    cycles = {}
    for index, finding in enumerate(findings):
        # A finding has rows only for the first layout of its file, but places for all.
        rows = finding.tasks or [by_origin.get(place, NO_TASK) for place in finding.locations]
        if finding.kind == "deadlock" and running.issuperset(rows):
            cycles[index] = rows
            held.update(_start_of_step(plan, row) for row in rows)

    running = {turn.task for turn in order_without(plan, held)}
    streams = plan.tasks.stream.tolist()
    stuck = {streams[row]: row for row in reversed(range(len(plan))) if row not in running}
    for index, rows in cycles.items():
        located[index] = located[index]._replace(tasks=tuple(stuck[streams[row]] for row in rows))
    return located, held


def order_without(plan: Plan, held: Collection[int]) -> list[OrderedTask]:
    """The running order, less the held tasks and all that follow them."""
    turns = running_order(plan)
    if not held:
        return turns
    stuck = set(held)
    for task, previous, signal in turns:
        if previous in stuck or signal in stuck:
            stuck.add(task)
    return [turn for turn in turns if turn.task not in stuck]


def _start_of_step(plan: Plan, row: int) -> int:
    """The first task of a file's step after its waits, which may well have ended."""
    tasks = plan.tasks
    while (
        row
        and tasks.kind[row - 1] != TaskKind.WAIT
        and (tasks.stream[row - 1], tasks.origin[row - 1]) == (tasks.stream[row], tasks.origin[row])
    ):
        row -= 1
    return row

"""One plan from a file, for a program to run or prove."""

import os
from dataclasses import replace

from plait.errors import PlanError
from plait.formats.schedule import Claim, Schedule
from plait.plan import Plan
from plait.schedules.reading import read_schedules
from plait.schedules.verdict import judge, settled


def only_plan(path: str | os.PathLike[str], claim: Claim) -> Plan:
    try:
        schedules = list(read_schedules(path, claim))
        if len(schedules) != 1:
            raise PlanError(
                f"the file holds {len(schedules)} schedules, not one; "
                "check them with `plait check`, or cut one out"
            )
        return _first_case(settled(schedules[0], claim))
    except PlanError as error:
        raise PlanError(f"{os.fspath(path)}: {error}") from None


def _first_case(schedule: Schedule) -> Plan:
    """It carries the faults that its own proof cannot find, so that it never passes for sound."""
    if not schedule.cases:
        raise PlanError("\n".join(map(str, schedule.findings)))
    first, *others = schedule.cases
    faults = schedule.findings
    if others:
        verdict = judge(schedule)
        if not verdict.proofs or verdict.proofs[0].report:
            faults = tuple(verdict.findings)
    return replace(first.plan, known_faults=faults) if faults else first.plan

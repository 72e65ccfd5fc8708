"""One plan from a file, for a program to run or prove."""

import os

from plait._formats.schedule import Claim
from plait.errors import PlanError
from plait.plan import Plan
from plait.schedules.reading import read_schedules
from plait.schedules.verdict import Verdict, judge, with_collective


def only_plan(path: str | os.PathLike[str], claim: Claim) -> Plan:
    try:
        schedules = list(read_schedules(path, claim))
        if len(schedules) != 1:
            raise PlanError(
                f"the file holds {len(schedules)} schedules, not one; "
                "check them with `plait check`, or cut one out"
            )
        schedule = with_collective(schedules[0], claim)
        # A single case is proved when it is used.
        verdict = judge(schedule) if len(schedule.cases) > 1 else Verdict(schedule)
        return verdict.plan_with_faults()
    except PlanError as error:
        raise PlanError(f"{os.fspath(path)}: {error}") from None

"""Proves every case of a schedule, and makes one verdict of them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from plait._formats.schedule import Case, Claim, Schedule
from plait.check import Report, check_plan
from plait.check.walk import Progress
from plait.errors import PlanError
from plait.plan import Plan
from plait.plan.finding import KINDS, Finding
from plait.plan.limits import LimitError, limits_times
from plait.schedules.reading import NO_CLAIM, read_schedules


class Proof(NamedTuple):
    """One case of a schedule, with the prover's report on it."""

    case: Case
    report: Report


class Verdict(NamedTuple):
    """A schedule with the proofs of its cases. Its findings are the reader's and the prover's."""

    schedule: Schedule
    proofs: tuple[Proof, ...] = ()
    limit: str = ""  # why the check was given up

    @classmethod
    def unfinished(
        cls, schedule: Schedule, cause: Exception, proofs: tuple[Proof, ...] = ()
    ) -> "Verdict":
        """The cause is a warning too, so that whatever shows the schedule shows that."""
        limit = "the machine ran out of memory"
        if not isinstance(cause, MemoryError):
            limit = f"{cause}; --limit-factor N multiplies Plait's own limits by N"
        warnings = (f"not proved: {limit}", *schedule.warnings)
        return cls(replace(schedule, warnings=warnings), proofs, limit)

    @classmethod
    def malformed(cls, error: PlanError, place: str) -> "Verdict":
        return cls(Schedule((), 0, findings=(Finding("malformed", str(error), (place,)),)))

    @property
    def plan(self) -> Plan | None:
        return self.schedule.cases[0].plan if self.schedule.cases else None

    def plan_with_faults(self) -> Plan:
        """The plan, with the faults that its own proof cannot find, so it never passes as sound."""
        if self.limit and len(self.schedule.cases) != 1:
            raise LimitError(self.limit)
        if (plan := self.plan) is None:
            raise PlanError("\n".join(map(str, self.findings)))
        fails_by_itself = self.proofs and not self.proofs[0].report
        faults = self.schedule.findings if fails_by_itself else tuple(self.findings)
        return replace(plan, known_faults=faults) if faults else plan

    @property
    def findings(self) -> list[Finding]:
        """The gravest first. One that only some cases have says under which condition."""
        holders: dict[tuple[str, str], list[Case]] = {}
        distinct = []
        for case, report in self.proofs:
            for finding in report.findings:
                cases = holders.setdefault((finding.kind, finding.message), [])
                if not cases or cases[0] is case:
                    distinct.append((finding, cases))
                if not cases or cases[-1] is not case:
                    cases.append(case)
        findings = list(self.schedule.findings)
        for finding, cases in distinct:
            if len(cases) < len(self.proofs):
                conditions = ", or ".join(case.condition for case in cases)
                finding = finding._replace(message=f"{conditions}: {finding.message}")
            if cases[0].plan is not self.plan:
                finding = finding._replace(tasks=())  # They are rows of another plan.
            findings.append(finding)
        return sorted(findings, key=lambda finding: KINDS.index(finding.kind))

    @property
    def outcome(self) -> Literal["ok", "fail", "unknown"]:
        if self.schedule.findings or not all(report for _, report in self.proofs):
            return "fail"
        return "unknown" if self.limit else "ok"

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"


def check_file(
    path: str | os.PathLike[str],
    claim: Claim = NO_CLAIM,
    progress: Progress | None = None,
    limit_factor: int | None = None,
) -> Iterator[Verdict]:
    """A verdict for each schedule of a file. Raises only OSError, if it cannot be opened."""
    verdicts = []
    with limits_times(limit_factor):
        try:
            for schedule in read_schedules(path, claim):
                verdicts.append(judge(schedule, claim, progress))
        except (LimitError, MemoryError) as error:
            verdicts.append(Verdict.unfinished(Schedule((), 0), error))
        except PlanError as error:
            verdicts.append(Verdict.malformed(error, os.fspath(path)))
    return iter(verdicts)


def judge(schedule: Schedule, claim: Claim = NO_CLAIM, progress: Progress | None = None) -> Verdict:
    """The verdict's schedule has the prover's warnings after the reader's."""
    proofs: tuple[Proof, ...] = ()
    try:
        schedule = with_collective(schedule, claim)
        for case in schedule.cases:
            report = check_plan(case.plan, progress)
            if schedule.shortfall and not report:
                raise LimitError(schedule.shortfall)
            proofs += (Proof(case, report),)
    except (LimitError, MemoryError) as error:
        return Verdict.unfinished(schedule, error, proofs)
    except PlanError as error:
        findings = (*schedule.findings, Finding("malformed", str(error)))
        return Verdict(replace(schedule, findings=findings))
    warnings = dict.fromkeys(warning for _, report in proofs for warning in report.warnings)
    return Verdict(replace(schedule, warnings=(*schedule.warnings, *warnings)), proofs)


def with_collective(schedule: Schedule, claim: Claim) -> Schedule:
    if schedule.lacks_counts:
        from plait.schedules.inference.pair_counts import with_pair_counts

        return with_pair_counts(schedule)
    if not schedule.is_unstated:
        return schedule
    from plait.schedules.inference import infer_collective

    return infer_collective(schedule, claim)

"""The stages of a proof, and the memory of those that succeeded."""

from collections import OrderedDict
from threading import Lock

import numpy as np

from plait.check import results
from plait.check.channels import ChannelCheck
from plait.check.faults import fault_findings
from plait.check.report import Report
from plait.check.slices import SliceCheck
from plait.check.walk import (
    BROKEN,
    SOUND,
    SUSPECT,
    Cause,
    Progress,
    WalkInput,
    WalkOutput,
    arrange,
    buffer_sizes,
    walk,
)
from plait.errors import ArgumentError, PlanError
from plait.plan import Plan
from plait.plan.finding import Finding
from plait.plan.tables import table_errors

REMEMBERED_PROOFS = 256

_proofs: OrderedDict[str, Report] = OrderedDict()
_proofs_lock = Lock()


def check_plan(plan: Plan, progress: Progress | None = None) -> Report:
    """Prove a plan, or find its faults. Raises PlanError only if it is too large to prove.

    A long proof calls `progress(tasks_done, tasks)` now and then. A faulty plan is walked up to
    four times, so the count may start again.
    """
    _require_plan(plan)
    if plan.is_sketch and plan.known_faults:  # A proof would add only cascading faults.
        return Report.failure(plan.known_faults, len(plan))
    if errors := table_errors(plan):
        return Report.failure((Finding("malformed", error) for error in errors), len(plan))
    sizes, layout = buffer_sizes(plan), plan.collective.layout
    slices, channels = SliceCheck(plan, sizes), ChannelCheck(plan)
    health = np.where(slices.broken, BROKEN, SOUND)

    walk_input = arrange(plan, layout, sizes, channels.receivers, health)
    outcome = _walk_without_cascading_faults(plan, walk_input, progress)
    in_place = _in_place_findings(plan, outcome)
    general = _general_findings(plan, outcome)
    if layout == "either" and in_place:
        # What goes wrong in place can hide what goes wrong in any layout.
        apart = arrange(plan, "separate", sizes, channels.receivers, health)
        separate = _walk_without_cascading_faults(plan, apart, progress)
        general = _general_findings(plan, separate)
        in_place = _in_place_findings(plan, _beyond(outcome, separate))

    findings = [
        *plan.known_faults,
        *slices.findings,
        *channels.findings,
        *channels.deadlocks(outcome.stuck),
        *general,
        *in_place,
    ]
    if findings:
        return Report.failure(findings, len(plan))
    same_bits = results.has_same_bits(plan, outcome)
    return Report((), same_bits, not len(outcome.early_exits), outcome.contributions)


def prove(plan: Plan) -> Report:
    """The report of a correct plan, remembered by digest. A faulty plan raises PlanError."""
    _require_plan(plan)
    with _proofs_lock:
        if plan.digest in _proofs and not plan.known_faults:
            _proofs.move_to_end(plan.digest)
            return _proofs[plan.digest]
    report = check_plan(plan)
    if not report:
        raise PlanError(
            f"the plan {plan.name!r} is not a correct {plan.collective.name}:\n{report}"
        )
    with _proofs_lock:
        _proofs[plan.digest] = report
        if len(_proofs) > REMEMBERED_PROOFS:
            _proofs.popitem(last=False)
    return report


def _require_plan(plan: object) -> None:
    if not isinstance(plan, Plan):
        raise ArgumentError(
            f"plan is a {type(plan).__name__}; allowed: a Plan, from Builder.build or load_plan"
        )


def _walk_without_cascading_faults(
    plan: Plan, walk_input: WalkInput, progress: Progress | None
) -> WalkOutput:
    """A race may show only after its tasks' values have spread, so walk again without those."""
    outcome = walk(plan, walk_input, progress)
    if not len(outcome.racers):
        return outcome
    health = walk_input.health.copy()
    health[outcome.racers] = np.maximum(health[outcome.racers], SUSPECT)
    return walk(plan, walk_input._replace(health=health), progress)


def _general_findings(plan: Plan, outcome: WalkOutput) -> list[Finding]:
    return [
        *fault_findings(plan, [fault for fault in outcome.faults if not fault.in_place]),
        *results.wrong_results(plan, outcome),
        *results.early_exits(plan, outcome),
    ]


def _in_place_findings(plan: Plan, outcome: WalkOutput) -> list[Finding]:
    return [
        *fault_findings(plan, [fault for fault in outcome.faults if fault.in_place]),
        *results.overwritten_results(plan, outcome),
    ]


def _beyond(in_place: WalkOutput, separate: WalkOutput) -> WalkOutput:
    """Without the reads of overwritten data that are faulty in separate buffers too."""
    blamed = {fault.task for fault in separate.faults if fault.cause == Cause.UNINITIALIZED}
    faults = [
        fault
        for fault in in_place.faults
        if fault.cause != Cause.OVERWRITTEN or fault.task not in blamed
    ]
    return in_place._replace(faults=faults)

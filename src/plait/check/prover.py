"""The stages of a proof, and the memory of those that succeeded."""

from collections import OrderedDict
from threading import Lock

import numpy as np

from plait.check import results
from plait.check.channels import ChannelCheck
from plait.check.faults import counter_warning, fault_findings, harmless_warnings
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
from plait.plan.limits import LimitError, limits_times
from plait.plan.tables import table_errors

REMEMBERED_PROOFS = 256
# These spoil only data. Any other fault leaves the order of the tasks, or their effect, in doubt.
DATA_FAULTS = frozenset(
    {
        Cause.WRITE_AFTER_WRITE,
        Cause.WRITE_AFTER_READ,
        Cause.READ_AFTER_WRITE,
        Cause.SELF_OVERLAP,
        Cause.UNINITIALIZED,
        Cause.OVERWRITTEN,
    }
)

_proofs: OrderedDict[str, Report] = OrderedDict()
_proofs_lock = Lock()


def check_plan(
    plan: Plan, progress: Progress | None = None, *, limit_factor: int | None = None
) -> Report:
    """Prove a plan, or find its faults. Raises PlanError only if it is too large to prove.

    A long proof calls `progress(tasks_done, tasks)` now and then. A plan may be walked several
    times, so the count may start again. `limit_factor` multiplies the limits of the proof.
    """
    _require_plan(plan)
    with limits_times(limit_factor):
        return _report(plan, progress)


def _report(plan: Plan, progress: Progress | None) -> Report:
    if plan.is_sketch and plan.known_faults:  # A proof would add only cascading faults.
        return Report.failure(plan.known_faults, len(plan))
    if errors := table_errors(plan):
        return Report.failure((Finding("malformed", error) for error in errors), len(plan))
    sizes, layout = buffer_sizes(plan), plan.collective.layout
    slices, channels = SliceCheck(plan, sizes), ChannelCheck(plan)
    health = np.where(slices.broken, BROKEN, SOUND)
    may_trace = not (slices.findings or channels.findings)

    walk_input = arrange(plan, layout, sizes, channels.receivers, health)
    outcome = _walk_without_cascading_faults(plan, walk_input, may_trace, progress)
    in_place = _in_place_findings(plan, outcome)
    general = _general_findings(plan, outcome)
    if layout == "either" and in_place:
        # What goes wrong in place can hide what goes wrong in any layout.
        apart = arrange(plan, "separate", sizes, channels.receivers, health)
        separate = _walk_without_cascading_faults(plan, apart, may_trace, progress)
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
    warnings = tuple(harmless_warnings(plan, outcome.harmless))
    partial_waits = tuple(outcome.partial_waits.tolist())
    if findings:
        if partial_waits and any(finding.kind == "race" for finding in findings):
            warnings += (counter_warning(plan, partial_waits[0]),)
        return Report.failure(findings, len(plan))._replace(warnings=warnings)
    same_bits = results.has_same_bits(plan, outcome)
    synchronises = not len(outcome.early_exits)
    return Report((), same_bits, synchronises, outcome.contributions, warnings, partial_waits)


def prove(plan: Plan, *, limit_factor: int | None = None) -> Report:
    """The report of a correct plan, remembered by digest. A faulty plan raises PlanError."""
    _require_plan(plan)
    with _proofs_lock:
        if plan.digest in _proofs and not plan.known_faults:
            _proofs.move_to_end(plan.digest)
            return _proofs[plan.digest]
    try:
        report = check_plan(plan, limit_factor=limit_factor)
    except LimitError as error:  # The runtime passes on only the public classes to other ranks.
        raise PlanError(str(error)) from None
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
    plan: Plan, walk_input: WalkInput, may_trace: bool, progress: Progress | None
) -> WalkOutput:
    """A race may show only after its tasks' values have spread, so walk again without those."""
    outcome = walk(plan, walk_input, progress)
    causes = {fault.cause for fault in outcome.faults}
    is_traced = False
    if may_trace and causes and causes <= DATA_FAULTS and not len(outcome.stuck):
        traced = walk(plan, walk_input._replace(traces=True), progress)
        # A result that the walk does not know must never go without a finding.
        if is_traced := bool(traced.faults) or not results.has_unknown_results(traced):
            outcome = _without_echoes(traced)
    if not len(outcome.racers):
        return outcome
    health = walk_input.health.copy()
    health[outcome.racers] = np.maximum(health[outcome.racers], SUSPECT)
    again = walk(plan, walk_input._replace(health=health), progress)
    return again._replace(faults=outcome.faults, harmless=outcome.harmless) if is_traced else again


def _without_echoes(traced: WalkOutput) -> WalkOutput:
    """A task that races may also read too early or too late, in this one run."""
    racers, blamed = set(traced.racers.tolist()), {fault.task for fault in traced.faults}
    return traced._replace(
        faults=[
            fault
            for fault in traced.faults
            if fault.cause <= Cause.SELF_OVERLAP or fault.task not in racers
        ],
        harmless=[fault for fault in traced.harmless if fault.task not in blamed],
    )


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
    """Without the reads of overwritten data that are faulty in separate buffers too.

    What is harmless in separate buffers is a fault only in place.
    """
    spared = {(fault.cause, fault.task, fault.other) for fault in separate.harmless}
    blamed = {fault.task for fault in separate.faults if fault.cause == Cause.UNINITIALIZED}
    faults = [
        fault._replace(in_place=1) if (fault.cause, fault.task, fault.other) in spared else fault
        for fault in in_place.faults
        if fault.cause != Cause.OVERWRITTEN or fault.task not in blamed
    ]
    return in_place._replace(faults=faults)

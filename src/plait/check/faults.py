"""Puts the walk's faults into words."""

from collections import defaultdict
from collections.abc import Iterator

from plait._util.text import counted
from plait.check.report import finding, first_few
from plait.check.walk import NO_TASK, Cause, WalkFault
from plait.plan import Buffer, Plan, Slice
from plait.plan.finding import Finding, Kind
from plait.plan.model import NO_CHANNEL, OWN_TERMS

MAX_WARNINGS_ALIKE = 3

_UNORDERED = "and nothing orders the two"
_WORDING: dict[int, tuple[Kind, str]] = {
    Cause.WRITE_AFTER_WRITE: (
        "race",
        "{task} writes {range}, {other} writes it too, " + _UNORDERED,
    ),
    Cause.WRITE_AFTER_READ: ("race", "{task} writes {range}, {other} reads it, " + _UNORDERED),
    Cause.READ_AFTER_WRITE: ("race", "{task} reads {range}, {other} writes it, " + _UNORDERED),
    Cause.BEFORE_ENTRY: (
        "race",
        "{task} uses {range} when {owner} may not have entered the call yet; "
        "wait for a signal from {owner} first",
    ),
    Cause.AFTER_EXIT: (
        "race",
        "{task} uses {range} when {owner} may have returned from the call; "
        "make {owner} wait for a signal that follows the access",
    ),
    Cause.SELF_OVERLAP: (
        "race",
        "{task} writes {range}, which partly overlaps another slice of the same task; "
        "a destination must coincide with a slice or lie apart from it",
    ),
    Cause.UNORDERED_SIGNALS: (
        "race",
        "{task} and {other} both signal {channel}, " + _UNORDERED + ", "
        "so a wait could pair with either; give each stream its own channel",
    ),
    Cause.UNORDERED_WAITS: (
        "race",
        "{task} and {other} both wait on {channel}, " + _UNORDERED + ", "
        "so a signal could release either; give each stream its own channel",
    ),
    Cause.OVERTAKING_SIGNAL: (
        "race",
        "{task} signals {channel} while the signal of {other} may still be on its way "
        "from another host, and could overtake it; give each stream its own channel",
    ),
    Cause.LOST_SIGNAL: (
        "race",
        "{task} signals {channel}, which is one-bit, when it may still be set, "
        "so a signal could be lost; order it after the wait that clears the bit",
    ),
    Cause.UNSIGNALLED_WRITE: (
        "unmatched",
        "{task} writes to {owner} on another host, but its stream never signals {owner} "
        "afterwards, so the write never completes",
    ),
    Cause.UNINITIALIZED: ("uninitialized", "{task} reads {range} before anything has written it"),
    Cause.OVERWRITTEN: ("wrong-result", "{task} reads {range} after {other} has overwritten it"),
    Cause.RACING_SELF_COPY: (
        "race",
        "{task} copies {range} onto itself, {other} writes it, " + _UNORDERED,
    ),
}
_LINK_NOTE = (
    "; a write from another host is complete only after a wait for a later signal "
    "of the writing stream"
)


def fault_findings(plan: Plan, faults: list[WalkFault]) -> list[Finding]:
    # A write that never completes races with whatever comes after it.
    unsignalled = {fault.task for fault in faults if fault.cause == Cause.UNSIGNALLED_WRITE}
    by_kind = defaultdict(list)
    for fault in faults:
        if fault.cause > Cause.READ_AFTER_WRITE or not unsignalled & {fault.task, fault.other}:
            by_kind[_WORDING[fault.cause][0]].append(fault)
    return [
        worded
        for alike in by_kind.values()
        for worded in first_few(alike, lambda fault: _word(plan, fault))
    ]


def harmless_warnings(plan: Plan, faults: list[WalkFault]) -> Iterator[str]:
    groups = defaultdict(list)
    for fault in faults:
        groups[_WORDING[fault.cause][0], fault.cause == Cause.RACING_SELF_COPY].append(fault)
    for (_, is_self_copy), alike in groups.items():
        reason = "that data reaches no output"
        if is_self_copy:
            reason = "Plait skips such a copy, but a runtime that makes it may put old data back"
        for fault in alike[:MAX_WARNINGS_ALIKE]:
            worded = _word(plan, fault._replace(in_place=0))
            yield f"{worded.message}; {reason}; at {worded.locations[0]}"
        if rest := len(alike[MAX_WARNINGS_ALIKE:]):
            yield f"not shown: {counted(rest, 'more warning')} like the last"


def counter_warning(plan: Plan, wait: int) -> str:
    """A likely cause of a race, which the race itself does not show."""
    channel = plan.terms.channel(plan.tasks.channel.item(wait))
    return (
        f"several streams signal {channel} in no fixed order, so only a wait that takes the last "
        f"of their signals orders anything, and {plan.terms.task(plan, wait)} does not"
    )


def in_place_note(plan: Plan, rank: int) -> str:
    note = f"; this happens only in place, where the input and output of rank {rank} are one array"
    advice = ': if the plan is not meant for that, declare layout="separate"'
    return note + advice if plan.terms is OWN_TERMS else note


def _word(plan: Plan, fault: WalkFault) -> Finding:
    kind, template = _WORDING[fault.cause]
    tasks = [task for task in (fault.task, fault.other) if task != NO_TASK]
    actors = [plan.terms.task(plan, task) for task in tasks]
    channel = plan.tasks.channel.item(fault.task)
    part = Slice(fault.rank, Buffer(fault.buffer), fault.start, fault.length)
    message = template.format(
        task=actors[0],
        other=actors[-1],
        range=plan.terms.range(part) if channel == NO_CHANNEL else "",
        owner=f"rank {fault.rank}",
        channel="" if channel == NO_CHANNEL else plan.terms.channel(channel),
    )
    if fault.cause <= Cause.READ_AFTER_WRITE and any(
        plan.hosts[plan.rank_of(task)] != plan.hosts[fault.rank] for task in tasks
    ):
        message += _LINK_NOTE
    if fault.in_place:
        message += in_place_note(plan, fault.rank)
    if fault.repeats:
        message += f" (and {fault.repeats} more like it, from the same streams and origins)"
    return finding(plan, kind, message, *tasks)

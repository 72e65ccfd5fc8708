"""Reads a launch file, and interprets its microcode into a plan."""

from collections.abc import Iterable, Mapping
from functools import cache

from plait._formats.schedule import Case, Claim, Schedule, Source
from plait._formats.text import text_of, without_escapes
from plait.ccu.computation import computation_of
from plait.ccu.launch_file import LaunchFile, Sqe, load
from plait.ccu.machine import Machine, Stopped
from plait.ccu.memory import AddressMap
from plait.ccu.missions import Missions
from plait.ccu.programs import ProgramCache
from plait.ccu.resources import areas_of, routes_of
from plait.ccu.terms import MicrocodeTerms
from plait.ccu.trace import Diagnostic, Event, OutOfSteps, TraceLane
from plait.errors import PlanError
from plait.plan import Buffer, Draft
from plait.plan.finding import MAX_ALIKE, Finding
from plait.plan.limits import LimitError

MAX_SQES = 1 << 16
INFERRED_LENGTHS = (
    "HCCL's text omits the length of a reduction; it was taken from the transfers that filled "
    "the operands"
)


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    launch, unknown = load(source.text)
    machine, lanes = _prepared(launch, source, claim)
    trace = machine.trace
    if unknown:
        keys = ", ".join(repr(key[:40]) for key in unknown[:MAX_ALIKE])
        trace.warnings["keys"] = f"keys that a launch file does not have were ignored: {keys}"
    try:
        machine.run()
    except Stopped as stop:
        findings = (
            _finding(diagnostic, {})
            for diagnostic in (*trace.diagnostics.values(), stop.diagnostic)
        )
        return [Schedule((), 0, findings=tuple(findings), warnings=tuple(trace.warnings.values()))]
    steps = launch.max_steps - trace.steps_left
    trace.steps_left = launch.max_steps
    try:
        machine.flags.finish(_report_unfinished(machine, lanes))
    except OutOfSteps:
        raise LimitError('too many transfers are never awaited; raise "max_steps"') from None

    draft = Draft(launch.name or source.path.name, machine.computation.collective)
    draft.scratch_sizes = machine.memory.scratch_sizes
    events, streams = trace.fill(draft)
    plan = draft.build(MicrocodeTerms(streams, trace.channel_names, events, machine.memory))
    rows = {event.time: row for row, event in enumerate(events)} if trace.diagnostics else {}
    schedule = Schedule(
        (Case(plan),),
        steps,
        findings=tuple(_finding(diagnostic, rows) for diagnostic in trace.diagnostics.values()),
        warnings=tuple(trace.warnings.values()),
        notes=(INFERRED_LENGTHS,) if trace.has_inferred_lengths else (),
        is_unstated=not (claim.collective or launch.collective),
    )
    return [schedule]


def _prepared(
    launch: LaunchFile, source: Source, claim: Claim
) -> tuple[Machine, list[list[TraceLane]]]:
    """A machine with all missions started, and the lanes of each rank's missions."""
    if sum(len(rank.sqes) for rank in launch.ranks) > MAX_SQES:
        raise PlanError(f"a launch may have at most {MAX_SQES} SQEs")
    library = ProgramCache(launch, source.path)
    log = ""
    if launch.log and (launch.channels is None or any(r.buffers is None for r in launch.ranks)):
        log = without_escapes(text_of(library.read(launch.log)))
    areas = areas_of(launch, log)
    computation = computation_of(launch, claim, areas)
    machine = Machine(
        computation,
        AddressMap(computation.collective, areas),
        routes_of(launch, log),
        launch.max_steps,
    )
    programs = cache(library.program)
    lanes: list[list[TraceLane]] = [[] for _ in launch.ranks]
    for number, rank in enumerate(launch.ranks):
        for name, sqes in _streams(number, rank.sqes).items():
            lanes[number].append(TraceLane(number, name))
            missions = Missions(machine, lanes[number][-1], sqes, programs)
            machine.start(missions.runner, missions.run())
    return machine, lanes


def _streams(rank: int, sqes: list[Sqe]) -> dict[str, list[Sqe]]:
    streams: dict[str, list[Sqe]] = {}
    users: dict[str, str] = {}
    for sqe in sqes:
        mission = f"die {sqe.die}, mission {sqe.mission}"
        name = mission if sqe.stream is None else f"stream {sqe.stream}"
        if users.setdefault(mission, name) != name:
            raise PlanError(
                f"rank {rank}, {mission} has SQEs on two streams, but only one program counter"
            )
        streams.setdefault(name, []).append(sqe)
    return streams


def _report_unfinished(machine: Machine, lanes: list[list[TraceLane]]) -> list[Event]:
    """A rank of a plan ends with all its streams, but a launch ends with its missions."""
    trace, reported = machine.trace, []
    for event, _, _, sources, destinations in trace.transfers_running():
        rank = event.lane.rank
        if any(trace.precedes(event, lane) for lane in lanes[rank]):
            continue
        own = [p for p in destinations + sources if p.rank == rank and p.buffer != Buffer.SCRATCH]
        if own:
            message = (
                f"{event} may still use {machine.memory.name(own[0])} when the missions of rank "
                f"{rank} have ended; make one of them wait for a flag that the transfer sets"
            )
            trace.report("race", message, event)
            reported.append(event)
        else:
            trace.warn(event, "may still run when its rank's missions have ended")
    return reported


def _finding(diagnostic: Diagnostic, rows: Mapping[int, int]) -> Finding:
    locations = tuple(event.location for event in diagnostic.events)
    tasks = tuple(rows[event.time] for event in diagnostic.events if event.time in rows)
    return Finding(diagnostic.kind, diagnostic.message, locations, tasks)

"""What the interpreter did, as events on lanes with arrows between them, and the plan of that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple

from plait.ccu.instructions import Instruction
from plait.ccu.text import to_text
from plait.plan import Channel, Draft, Slice, Task, TaskKind
from plait.plan.finding import MAX_ALIKE, Kind
from plait.plan.model import NO_CHANNEL

ARROWS_PER_STEP = 8  # A search looks at this many in the time that an instruction takes.
_ORDER_WITHIN_EVENT = {TaskKind.WAIT: 0, TaskKind.COPY: 1, TaskKind.REDUCE: 1, TaskKind.SIGNAL: 2}


class Die(NamedTuple):
    rank: int
    number: int

    def __str__(self) -> str:
        return f"rank {self.rank} die {self.number}"


@dataclass(eq=False, slots=True)
class Site:
    """An instruction, in a mission that runs it."""

    die: Die
    mission: int
    id: int
    instruction: Instruction
    source: str  # file and line
    _origin: str = ""

    def __str__(self) -> str:
        rank, die = self.die
        return f"rank {rank}, die {die}, mission {self.mission}, instruction {self.id}"

    @property
    def origin(self) -> str:
        self._origin = self._origin or f"{self.source}: {self} ({to_text(self.instruction)})"
        return self._origin


@dataclass(eq=False, slots=True)
class TraceLane:
    """A stream of the plan: a mission, an instance of a loop, or a series of transfers."""

    rank: int
    name: str
    arrows: list[tuple[int, "Event"]] = field(default_factory=list)  # when, and from where
    seen: dict["TraceLane", int] = field(default_factory=dict)  # times known to lie before its end
    issuer: "TraceLane | None" = None  # of a lane of transfers
    running: "Event | None" = None  # its transfer, until the issuer has awaited it
    idle: list["TraceLane"] = field(default_factory=list)  # for this lane's next transfers
    helpers: int = 0


class Event(NamedTuple):
    """One run of an instruction. Times count through the whole launch."""

    time: int
    lane: TraceLane
    site: Site
    clone: int = 0
    iteration: int | None = None

    def __str__(self) -> str:
        clone = f", clone {self.clone}" if self.clone else ""
        iteration = "" if self.iteration is None else f", iteration {self.iteration}"
        return f"{self.site}{clone}{iteration}"

    @property
    def location(self) -> str:
        return f"{self.site.source}: {self} ({to_text(self.site.instruction)})"


class Diagnostic(NamedTuple):
    """A finding, until its events have rows."""

    kind: Kind
    message: str
    events: tuple[Event, ...]


class Fault(Exception):
    """A point after which a program's behaviour is not defined.

    The message follows the instruction's name.
    """

    def __init__(self, kind: Kind, message: str) -> None:
        self.kind, self.message = kind, message


class OutOfSteps(Exception):
    """The launch needs more steps than `max_steps` allows."""


class TraceEntry(NamedTuple):
    event: Event
    kind: TaskKind
    channel: int
    sources: tuple[Slice, ...] = ()
    destinations: tuple[Slice, ...] = ()


class Trace:
    """The events of one interpreted launch, and the order between them."""

    def __init__(self, steps: int) -> None:
        self.steps_left = steps
        self.time = 0
        self.channel_names: list[str] = []
        self.diagnostics: dict[object, Diagnostic] = {}
        self.warnings: dict[object, str] = {}
        # Past a wait that never ends, the run goes on only to find who would have ended it.
        self.is_past_hang = False
        self.has_inferred_lengths = False
        self._entries: list[TraceEntry] = []

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise OutOfSteps

    def event(
        self, lane: TraceLane, site: Site, clone: int = 0, iteration: int | None = None
    ) -> Event:
        self.time += 1
        return Event(self.time, lane, site, clone, iteration)

    def arrow(self, source: Event | None, target: Event | None, name: str) -> None:
        """Order two events. With one end only, it is a signal or a wait that has no partner."""
        if source and target:
            lane, other = target.lane, source.lane
            if lane is other and source.time <= target.time:
                return
            lane.arrows.append((target.time, source))
            lane.seen[other] = max(lane.seen.get(other, 0), source.time)
            if other.running is source and other.issuer is lane:
                other.running = None
                lane.idle.append(other)
        for event, kind in ((source, TaskKind.SIGNAL), (target, TaskKind.WAIT)):
            if event:
                self._entries.append(TraceEntry(event, kind, len(self.channel_names)))
        self.channel_names.append(name)

    def issue(self, event: Event, sources: tuple[Slice, ...], destination: Slice) -> Event:
        """Start a transfer beside its issuer. The event returned is its completion."""
        issuer = event.lane
        if issuer.idle:  # Its last transfer is known to be over, so the lane adds no order.
            lane = issuer.idle.pop()
        else:
            lane = TraceLane(
                issuer.rank, f"{issuer.name}, transfers {issuer.helpers}", issuer=issuer
            )
            issuer.helpers += 1
        done = lane.running = self.event(lane, event.site, event.clone, event.iteration)
        self.arrow(event, done, "the issue of a transfer")
        kind = TaskKind.COPY if len(sources) == 1 else TaskKind.REDUCE
        self._entries.append(TraceEntry(done, kind, NO_CHANNEL, sources, (destination,)))
        self.spend(1)
        return done

    def precedes(self, event: Event, lane: TraceLane) -> bool:
        """Whether the event lies, in every run, before all that the lane does from now on."""
        if event.lane is lane or lane.seen.get(event.lane, 0) >= event.time or self.is_past_hang:
            return True
        searched: set[TraceLane] = set()
        pending = [(-self.time, 0, lane)]
        looked_at = 0
        while pending:
            # The latest comes first, so a lane is reached first at its latest point.
            negated, _, here = heappop(pending)
            if here in searched:
                continue
            searched.add(here)
            for time, source in reversed(here.arrows):
                if time < event.time:
                    break
                looked_at += 1
                if time > -negated or source.time < event.time:
                    continue
                if source.lane is event.lane:
                    lane.seen[source.lane] = source.time
                    self.spend(looked_at // ARROWS_PER_STEP)
                    return True
                heappush(pending, (-source.time, looked_at, source.lane))
        self.spend(looked_at // ARROWS_PER_STEP)
        return False

    def report(self, kind: Kind, message: str, *events: Event) -> None:
        """Once for the same instructions, whichever rank, clone or iteration runs them."""
        key = (kind, *sorted(event.site.id for event in events))
        if len(self.diagnostics) < MAX_ALIKE and not self.is_past_hang:
            self.diagnostics.setdefault(key, Diagnostic(kind, message, events))

    def warn(self, event: Event, message: str) -> None:
        if len(self.warnings) < MAX_ALIKE:
            self.warnings.setdefault((event.site.id, message), f"{event} {message}")

    def transfers_running(self) -> Iterator[TraceEntry]:
        return (e for e in self._entries if e.destinations and e.event.lane.running is e.event)

    def fill(self, draft: Draft) -> tuple[list[Event], list[str]]:
        """Add the tasks, in the order of the run. Gives each row's event, and the lanes' names."""
        # A picture can point only at tasks, so each event of a finding gets a wait that is free.
        marked = {
            event.time: event
            for diagnostic in self.diagnostics.values()
            for event in diagnostic.events
        }
        draft.channels = [Channel()] * len(self.channel_names)
        for event in marked.values():
            self._entries.append(
                TraceEntry(event, TaskKind.WAIT, draft.add_channel(Channel(initial=1)))
            )
            self.channel_names.append("the mark of a finding")
        self._entries.sort(key=lambda entry: 3 * entry.event.time + _ORDER_WITHIN_EVENT[entry.kind])
        streams: dict[TraceLane, int] = {}
        for event, kind, channel, sources, destinations in self._entries:
            if event.lane not in streams:
                streams[event.lane] = draft.add_stream(event.lane.rank)
            stream = streams[event.lane]
            draft.add_task(Task(kind, stream, sources, destinations, channel, event.site.origin))
        return [entry.event for entry in self._entries], [lane.name for lane in streams]

"""The state that all missions share, and the turns that they take on it."""

from collections import defaultdict, deque
from collections.abc import Generator, Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from plait.ccu.computation import Computation
from plait.ccu.flags import Flags
from plait.ccu.memory import AddressMap
from plait.ccu.registers import HIDDEN, Register, Registers
from plait.ccu.resources import Routes
from plait.ccu.trace import Diagnostic, Die, Event, Fault, OutOfSteps, Site, Trace, TraceLane
from plait.plan import Slice
from plait.plan.limits import LimitError

Result = TypeVar("Result")
# Yields what it waits for. The answer is true if it must go on although that will never come.
Steps = Generator[Hashable, bool, Result]
OTHERS_FIRST = "others first"


class Cke(NamedTuple):
    die: Die
    number: int


class Offsets(NamedTuple):
    """The amounts that a loop adds to the operands of its body."""

    address: int = 0
    slices: int = 0
    ckes: int = 0


@dataclass(eq=False, slots=True)
class Runner:
    """A stream of missions, or an instance of a loop."""

    lane: TraceLane
    site: Site | None = None
    clone: int = 0
    iteration: int | None = None
    offsets: Offsets = Offsets()  # noqa: RUF009 (immutable)


class Stopped(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


class Machine:
    """The interpreter's state for all ranks, and the scheduler of their missions."""

    def __init__(
        self, computation: Computation, memory: AddressMap, routes: Routes, max_steps: int
    ) -> None:
        self.computation, self.memory, self.routes, self.max_steps = (
            computation,
            memory,
            routes,
            max_steps,
        )
        self.trace = Trace(max_steps)
        self.flags, self.registers = Flags(self.trace), Registers(self.trace)
        self.filled: dict[tuple[int, int], Slice] = {}  # the last write that began at a slice
        self.first_reduction: tuple[Event, str] | None = None
        self._ready: deque[tuple[Runner, Steps[None], bool | None]] = deque()
        self._blocked: dict[Hashable, list[tuple[Runner, Steps[None]]]] = defaultdict(list)

    def start(self, runner: Runner, steps: Steps[None]) -> None:
        self._ready.append((runner, steps, None))

    def wake(self, cause: Hashable) -> None:
        self._ready.extend((runner, steps, False) for runner, steps in self._blocked.pop(cause, ()))

    def now(self, runner: Runner) -> Event:
        assert runner.site is not None
        return self.trace.event(runner.lane, runner.site, runner.clone, runner.iteration)

    def set_flags(self, event: Event, die: Die, cke: int, mask: int) -> None:
        if mask:
            self.flags.set(event, die, cke, mask)
            self.wake(Cke(die, cke))

    def peer(self, event: Event) -> Die:
        die, channel = event.site.die, event.site.instruction.fields["channelId"]
        if (die, channel) not in self.routes:
            raise Fault(
                "malformed", f"uses channel {channel}, but the launch gives {die} none such"
            )
        return self.routes[die, channel]

    def read(
        self, event: Event, kind: str, field: str, *, may_be_hidden: bool = False
    ) -> Steps[int]:
        """The register that a field of the instruction names."""
        register = Register(event.site.die, kind, event.site.instruction.fields[field])
        # If a peer is about to write it, the fault is a race, and the finding can name that write.
        while not self.registers.is_written(register):
            yield register
        value = self.registers.read(event, register)
        if value == HIDDEN and not may_be_hidden:
            raise Fault("malformed", f"needs {register}, which holds a token that the text hides")
        return value

    def write(self, event: Event, register: Register, value: int) -> None:
        self.registers.write(event, register, value)
        self.wake(register)

    def run(self) -> None:
        """Raises Stopped at a fault that leaves the rest undefined."""
        is_whole = True
        while self._ready or self._unblock():
            runner, steps, answer = self._ready.popleft()
            try:
                self.trace.spend(1)
                cause = next(steps) if answer is None else steps.send(answer)
                self._blocked[cause].append((runner, steps))
            except StopIteration:
                pass
            except Fault as fault:
                if not self.trace.is_past_hang:
                    raise self._stop(runner, fault) from None
                is_whole = False
            except OutOfSteps as limit:
                if not self.trace.is_past_hang:
                    excess = str(limit) or f"the launch takes more than {self.max_steps} steps"
                    raise LimitError(
                        f"{excess}, at "
                        f"{runner.site or f'rank {runner.lane.rank}'}; if its jumps do end, "
                        'prove a smaller size or raise "max_steps"'
                    ) from None
                is_whole = False
                break
        if self._blocked or not is_whole:
            self.trace.warnings["cut short"] = (
                "the missions hang, and not all that follows could be interpreted; "
                "a signal that is reported missing may lie there"
            )

    def _unblock(self) -> bool:
        """Nothing can run. Pass one wait, so that the plan shows the prover why."""
        if OTHERS_FIRST in self._blocked:
            self.wake(OTHERS_FIRST)
            return True
        if not self.trace.is_past_hang:
            for cause, waiters in self._blocked.items():
                if isinstance(cause, Register):
                    fault = Fault("uninitialized", f"reads {cause} before anything has written it")
                    raise self._stop(waiters[0][0], fault)
        cause = next((cause for cause in reversed(self._blocked) if isinstance(cause, Cke)), None)
        if cause is None:
            return False
        self.trace.is_past_hang = True
        self._ready.append((*self._blocked[cause].pop(), True))
        if not self._blocked[cause]:
            del self._blocked[cause]
        return True

    def _stop(self, runner: Runner, fault: Fault) -> Stopped:
        event = self.now(runner)
        return Stopped(Diagnostic(fault.kind, f"{event} {fault.message}", (event,)))

"""Runs the missions of one stream: arguments, registers, jumps and loop groups."""

from collections.abc import Callable
from typing import NamedTuple

from plait.ccu.actions import WORD_MASK, perform
from plait.ccu.instructions import UNSUPPORTED
from plait.ccu.launch_file import Sqe, word
from plait.ccu.machine import OTHERS_FIRST, Machine, Offsets, Runner, Steps
from plait.ccu.programs import InstructionMemory
from plait.ccu.registers import HIDDEN, Register
from plait.ccu.trace import Die, Event, Fault, OutOfSteps, Site, TraceLane
from plait.errors import PlanError

SQE_ARGUMENTS = 13
LOOP_CONTEXTS = 200
# A mission may jump back once for so many steps of the limit, so an endless one stops early.
STEPS_PER_JUMP, MIN_JUMPS = 64, 1024

# For each load: the register that it writes, and those that it adds.
LOADS: dict[str, tuple[tuple[str, str], ...]] = {
    "LoadSqeArgsToGSA": (("GSA", "gsaId"),),
    "LoadSqeArgsToXn": (("Xn", "xnId"),),
    "LoadImdToGSA": (("GSA", "gsaId"),),
    "LoadImdToXn": (("Xn", "xnId"),),
    "LoadGSAXn": (("GSA", "gsAdId"), ("GSA", "gsAmId"), ("Xn", "xnId")),
    "LoadGSAGSA": (("GSA", "gsAdId"), ("GSA", "gsAmId"), ("GSA", "gsAnId")),
    "LoadXX": (("Xn", "xdId"), ("Xn", "xmId"), ("Xn", "xnId")),
}


class Instance(NamedTuple):
    """A loop, or one clone of it."""

    loop: Site
    body: list[Site]
    iterations: int
    stride: int
    clone: int
    offsets: Offsets


class Missions:
    """The interpreter of the missions of one stream."""

    def __init__(
        self,
        machine: Machine,
        lane: TraceLane,
        sqes: list[Sqe],
        programs: Callable[[Die], InstructionMemory],
    ) -> None:
        self.machine, self.sqes = machine, sqes
        self.runner = Runner(lane)
        self._programs = {sqe.die: programs(Die(lane.rank, sqe.die)) for sqe in sqes}
        self._sites: dict[tuple[int, int, int], Site] = {}
        self._loop_lanes: dict[tuple[int, int], TraceLane] = {}
        self._arguments: list[int] = []
        self._first_argument = 0
        self._jumps = self._idle_jumps = 0

    def run(self) -> Steps[None]:
        machine, runner = self.machine, self.runner
        for sqe in self.sqes:
            self._begin(sqe)
            index = sqe.start
            while index != sqe.start + sqe.count:
                runner.site = site = self._site(sqe, index)
                machine.trace.spend(1)
                name, index = site.instruction.name, index + 1
                if name in LOADS:
                    yield from self._load(machine.now(runner))
                elif name == "Jmp":
                    index = yield from self._jump(machine.now(runner))
                elif name == "LoopGroup":
                    yield from self._loop_group(sqe, machine.now(runner))
                    self._idle_jumps = 0
                elif name == "Loop":
                    raise Fault("malformed", "is a Loop, which only a LoopGroup may start")
                else:
                    yield from perform(machine, runner)
                    self._idle_jumps = 0

    def _jump(self, event: Event) -> Steps[int]:
        """Gives the id of the next instruction."""
        machine, site = self.machine, event.site
        condition = yield from machine.read(event, "Xn", "conditionXnId")
        if condition == site.instruction.fields["expectData"]:
            return site.id + 1
        target = yield from machine.read(event, "Xn", "dstInstrXnId")
        if target <= site.id:
            self._jumps, self._idle_jumps = self._jumps + 1, self._idle_jumps + 1
            limit = max(machine.max_steps // STEPS_PER_JUMP, MIN_JUMPS)
            if self._jumps > limit:
                if self._idle_jumps <= limit // 2:
                    raise OutOfSteps(f"a mission jumps back more than {limit} times")
                raise Fault(
                    "deadlock",
                    f"seems to jump for ever: the mission has jumped back {self._idle_jumps} times "
                    'without moving data or using a flag; if that does end, raise "max_steps"',
                )
            if self._idle_jumps == limit // 2:
                yield OTHERS_FIRST  # It may be polling a register that a peer writes.
        return target

    def _begin(self, sqe: Sqe) -> None:
        rank = self.runner.lane.rank
        if sqe.count and not self._programs[sqe.die].fetch(sqe.start):
            raise PlanError(
                f"an SQE of rank {rank} starts at instruction {sqe.start}, "
                f"but the microcode of die {sqe.die} has none there"
            )
        self._arguments = [word(value, f"an argument of rank {rank}") for value in sqe.args]
        self._first_argument = 0

    def _site(self, sqe: Sqe, index: int) -> Site:
        if (key := (sqe.die, sqe.mission, index)) not in self._sites:
            if not (found := self._programs[sqe.die].fetch(index)):
                raise Fault("out-of-bounds", f"leads to instruction {index}, but there is none")
            site = Site(Die(self.runner.lane.rank, sqe.die), sqe.mission, index, *found)
            if site.instruction.name == UNSUPPORTED.name:
                self.runner.site = site
                raise Fault("malformed", "is not an instruction of CCU v1")
            self._sites[key] = site
        return self._sites[key]

    def _load(self, event: Event) -> Steps[None]:
        name, fields = event.site.instruction
        (kind, target), *summands = LOADS[name]
        if summands:
            one = yield from self.machine.read(event, *summands[0], may_be_hidden=True)
            other = yield from self.machine.read(event, *summands[1], may_be_hidden=True)
            value = HIDDEN if HIDDEN in (one, other) else one + other & WORD_MASK
        elif "sqeArgsId" in fields:
            value = self._argument(fields["sqeArgsId"])
        else:
            value = fields.get("immediate", HIDDEN)
        self.machine.write(event, Register(event.site.die, kind, fields[target]), value)

    def _argument(self, slot: int) -> int:
        """In an SQE that stands for several, a load of the last slot moves on to the next 13."""
        index, given = self._first_argument + slot, len(self._arguments)
        if slot >= SQE_ARGUMENTS:
            raise Fault("out-of-bounds", f"loads SqeArg[{slot}], but an SQE has {SQE_ARGUMENTS}")
        if index >= given:
            raise Fault("malformed", f"loads argument {index}, but the launch file gives {given}")
        if slot == SQE_ARGUMENTS - 1 and index + 1 < given:
            self._first_argument += SQE_ARGUMENTS
        return self._arguments[index]

    def _loop_group(self, sqe: Sqe, fork: Event) -> Steps[None]:
        machine, trace = self.machine, self.machine.trace
        instances = yield from self._instances(sqe, fork)
        self.runner.site = fork.site
        if sum(one.iterations * len(one.body) for one in instances) > trace.steps_left:
            raise OutOfSteps
        if len(instances) > LOOP_CONTEXTS:
            trace.warn(
                fork, f"starts more loops than the {LOOP_CONTEXTS} that a die can run at once"
            )
        ends: list[Event] = []
        for instance in instances:
            if (key := (instance.loop.id, instance.clone)) not in self._loop_lanes:
                name = f"{fork.lane.name}, loop {instance.loop.id}, clone {instance.clone}"
                self._loop_lanes[key] = TraceLane(fork.lane.rank, name)
            runner = Runner(self._loop_lanes[key], instance.loop, instance.clone)
            trace.arrow(fork, machine.now(runner), "the start of a loop")
            machine.start(runner, self._loop(runner, instance, ends, len(instances)))
        if instances:
            yield self
            join = machine.now(self.runner)
            for end in ends:
                trace.arrow(end, join, "the end of a loop")

    def _instances(self, sqe: Sqe, group: Event) -> Steps[list[Instance]]:
        machine = self.machine
        shape = yield from machine.read(group, "Xn", "xnId")
        steps = yield from machine.read(group, "Xn", "xmId")
        loops, first_cloned, clones = (
            _bits(shape, 47, 41),
            _bits(shape, 54, 48),
            _bits(shape, 61, 55),
        )
        step = _bits(steps, 52, 21), _bits(steps, 20, 10), _bits(steps, 9, 0)
        instances = []
        for position in range(loops):
            self.runner.site = group.site
            loop = self._site(sqe, group.site.instruction.fields["startLoopInstrId"] + position)
            if loop.instruction.name != "Loop":
                raise Fault("malformed", f"starts instruction {loop.id}, which is not a Loop")
            self.runner.site = loop
            packed = yield from machine.read(machine.now(self.runner), "Xn", "xnId")
            iterations, stride = _bits(packed, 12, 0), _bits(packed, 44, 13)
            machine.trace.spend(1)
            if not iterations:
                continue
            body = self._body(sqe, loop)
            for clone in range(1 + clones if position >= first_cloned else 1):
                offsets = Offsets(*(clone * amount for amount in step))
                instances.append(Instance(loop, body, iterations, stride, clone, offsets))
        return instances

    def _body(self, sqe: Sqe, loop: Site) -> list[Site]:
        first, last = (loop.instruction.fields[end] for end in ("startInstrId", "endInstrId"))
        if last < first:
            raise Fault("malformed", "has a body that ends before it starts")
        self.machine.trace.spend((last - first) // 8)
        body = [self._site(sqe, index) for index in range(first, last + 1)]
        for site in body:
            if "waitCKEId" not in site.instruction.fields:
                raise Fault(
                    "malformed",
                    f"has a {site.instruction.name} in its body, at instruction {site.id}; "
                    "a body may only transfer, reduce, and use flags",
                )
        return body

    def _loop(
        self, runner: Runner, instance: Instance, ends: list[Event], count: int
    ) -> Steps[None]:
        address, slices, ckes = instance.offsets
        for iteration in range(instance.iterations):
            runner.iteration = iteration
            runner.offsets = Offsets(address + iteration * instance.stride, slices, ckes)
            for site in instance.body:
                runner.site = site
                self.machine.trace.spend(1)
                yield from perform(self.machine, runner)
        runner.site, runner.iteration = instance.loop, None
        ends.append(self.machine.now(runner))
        if len(ends) == count:
            self.machine.wake(self)


def _bits(value: int, high: int, low: int) -> int:
    return value >> low & (1 << high - low + 1) - 1

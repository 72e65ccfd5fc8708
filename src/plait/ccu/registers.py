"""The Xn and GSA registers, which a die's missions share and its peers can write."""

from dataclasses import dataclass, field
from typing import NamedTuple

from plait.ccu.trace import Die, Event, Fault, Trace, TraceLane

REGISTERS = 3072  # of each kind
HIDDEN = -1  # the value of a token that the text does not show


class Register(NamedTuple):
    die: Die
    kind: str
    number: int

    def __str__(self) -> str:
        return f"{self.kind}[{self.number}] of {self.die}"


@dataclass(slots=True)
class Content:
    value: int
    writer: Event
    readers: dict[TraceLane, Event] = field(default_factory=dict)


class Registers:
    """The registers of all dies, and the check that they are used in a fixed order.

    Addresses and jumps come from registers, so one run stands for all only if none is raced.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._contents: dict[Register, Content] = {}

    def is_written(self, register: Register) -> bool:
        _require_exists(register)
        return register in self._contents

    def read(self, event: Event, register: Register) -> int:
        content = self._contents[register]
        self._follow(event, "reads", register, content.writer, "writes it")
        content.readers[event.lane] = event
        return content.value

    def write(self, event: Event, register: Register, value: int) -> None:
        _require_exists(register)
        if content := self._contents.get(register):
            self._follow(event, "writes", register, content.writer, "writes it too")
            for reader in content.readers.values():
                self._follow(event, "writes", register, reader, "reads it")
        self._contents[register] = Content(value, event)

    def _follow(self, event: Event, use: str, register: Register, other: Event, does: str) -> None:
        if not self.trace.precedes(other, event.lane):
            message = f"{event} {use} {register} while {other} {does}, and nothing orders the two"
            self.trace.report("race", message, event, other)


def _require_exists(register: Register) -> None:
    if register.number >= REGISTERS:
        raise Fault("out-of-bounds", f"uses {register}, but a die has {REGISTERS}")

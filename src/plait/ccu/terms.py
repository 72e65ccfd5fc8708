"""Names a plan's parts as the microcode does."""

from collections.abc import Sequence

from plait._formats.terms import FileTerms
from plait.ccu.memory import AddressMap
from plait.ccu.trace import Event
from plait.plan import Plan, Slice


class MicrocodeTerms(FileTerms):
    """The names that microcode has for the parts of its plan.

    Origins leave out the clone and the iteration, so that a fault in a loop counts as one.
    """

    def __init__(
        self,
        streams: Sequence[str],
        channels: Sequence[str],
        events: list[Event],
        memory: AddressMap,
    ) -> None:
        super().__init__(streams, channels, "byte")
        self.events, self.memory = events, memory

    def task(self, plan: Plan, row: int) -> str:
        return str(self.events[row])

    def location(self, plan: Plan, row: int) -> str:
        return self.events[row].location

    def range(self, part: Slice) -> str:
        return self.memory.name(part)

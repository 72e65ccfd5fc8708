"""The CKEs: 16 flags each, which one instruction sets and another awaits.

A flag does not count. A run pairs each wait with one setting, and that pair becomes an arrow of
the plan. The plan stands for all runs only if no other pairing is possible, so every use of a flag
must be ordered with those that could change its outcome. Where it is not, that is a race.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from plait.ccu.trace import Die, Event, Fault, Trace, TraceLane

CKES = 1024
ALL_ONES = 0xFFFF


@dataclass(eq=False, slots=True)
class Flag:
    """One flag of a CKE, with the events that have used it."""

    setters: dict[TraceLane, Event] = field(
        default_factory=dict
    )  # each lane's last since it was clear
    raised_by: Event | None = None  # the first of them all
    observers: dict[TraceLane, Event] = field(default_factory=dict)  # who relies on its being set
    found_clear: dict[TraceLane, Event] = field(
        default_factory=dict
    )  # or on its being clear till then
    cleared_by: Event | None = None
    was_awaited: bool = False
    was_sent: bool = False
    owed: deque[Event] | None = None  # waits that were passed only to see what lies behind them


class Flags:
    """The flags of all dies, and the check that they are used in a fixed order."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._ckes: dict[tuple[Die, int], dict[int, Flag]] = defaultdict(lambda: defaultdict(Flag))

    def are_set(self, die: Die, cke: int, mask: int) -> bool:
        return all(flag.setters for flag in self._flags(die, cke, mask).values())

    def set(self, event: Event, die: Die, cke: int, mask: int) -> None:
        for bit, flag in self._flags(die, cke, mask).items():
            if flag.owed:
                self.trace.arrow(event, flag.owed.popleft(), _name(die, cke, bit))
                continue
            lost = "sets {} while {} clears it", "the signal could be lost"
            self._follow(event, [flag.cleared_by], (die, cke, bit), *lost)
            change = "sets {} while {} sends or clears it", "either could come first"
            self._follow(event, flag.found_clear.values(), (die, cke, bit), *change)
            self.trace.spend(len(flag.found_clear))
            if not flag.setters:
                flag.raised_by = event
            elif flag.was_awaited and flag.observers:
                twice = "sets {} while {} sets it too", "either could end a wait"
                self._follow(event, [_first(flag)], (die, cke, bit), *twice)
            flag.setters[event.lane] = event

    def wait(self, event: Event, cke: int, mask: int, clears: bool) -> None:
        die = event.site.die
        flags = self._flags(die, cke, mask)
        pending = {bit: flag for bit, flag in flags.items() if flag.setters}
        while pending:
            # One bit of a wait can be what orders the wait for another.
            rivals = {bit: self._rival(event, flag, clears) for bit, flag in pending.items()}
            certain = [bit for bit, rival in rivals.items() if rival is None]
            if not certain:
                bit, rival = next(iter(rivals.items()))
                self._report_rival(event, rival or event, pending[bit], _name(die, cke, bit))
            masks: dict[Event, int] = defaultdict(int)
            for bit in certain or rivals:
                masks[self._releaser(event, pending.pop(bit))] |= bit
            for setter, bits in masks.items():
                self.trace.arrow(setter, event, _name(die, cke, bits))
        for bit, flag in flags.items():
            flag.was_awaited = True
            if not flag.setters:
                flag.owed = flag.owed or deque()
                flag.owed.append(event)
            elif clears:
                self._reset(event, flag, (die, cke, bit))
            else:
                flag.observers[event.lane] = event

    def clear(self, event: Event, cke: int, mask: int) -> None:
        for bit, flag in self._flags(event.site.die, cke, mask).items():
            which = event.site.die, cke, bit
            if flag.setters:
                lost = "clears {} while {} sets it", "the signal could be lost"
                self._follow(event, flag.setters.values(), which, *lost)
                self._reset(event, flag, which)
            else:
                early = "clears {} while {} awaits or clears it", "the signal could be lost"
                self._follow(event, [flag.cleared_by], which, *early)
                flag.found_clear[event.lane] = event

    def sample(self, event: Event, cke: int, mask: int) -> int:
        """The bits, of these, that are set, as SyncCKE reads them: without waiting."""
        bits = 0
        for bit, flag in self._flags(event.site.die, cke, mask).items():
            self.trace.spend(len(flag.setters))
            if not any(self.trace.precedes(one, event.lane) for one in flag.setters.values()):
                change = _first(flag) if flag.setters else flag.cleared_by
                wording = "sends {} while {} changes it", "either value could be sent"
                self._follow(event, [change], (event.site.die, cke, bit), *wording)
            (flag.observers if flag.setters else flag.found_clear)[event.lane] = event
            flag.was_sent = True
            bits |= bit if flag.setters else 0
        return bits

    def finish(self, explained: Iterable[Event]) -> None:
        """Give the plan the waits that never end or else the flags left set, for the prover."""
        skipped = {event.time for event in explained}
        for (die, cke), flags in self._ckes.items():
            masks: dict[Event, int] = defaultdict(int)
            for bit, flag in flags.items():
                for event in flag.owed or ():
                    masks[event] |= bit
                if flag.setters and not self.trace.is_past_hang and not _is_constant(flag):
                    masks[_first(flag)] |= bit
            for event, mask in masks.items():
                if self.trace.is_past_hang:
                    self.trace.arrow(None, event, _name(die, cke, mask))
                elif event.time not in skipped:
                    self.trace.arrow(event, None, _name(die, cke, mask))

    def _flags(self, die: Die, cke: int, mask: int) -> dict[int, Flag]:
        if not mask:
            return {}
        if cke >= CKES:
            raise Fault("out-of-bounds", f"uses CKE[{cke}], but a die has {CKES}")
        self.trace.spend(mask.bit_count() - 1)
        flags = self._ckes[die, cke]
        return {bit: flags[bit] for bit in _bits(mask)}

    def _rival(self, wait: Event, flag: Flag, clears: bool) -> Event | None:
        """A use of the flag that could give this wait another partner."""
        if flag.cleared_by and not self.trace.precedes(flag.cleared_by, wait.lane):
            return flag.cleared_by
        if len(flag.setters) == 1 and _first(flag) in flag.setters.values():
            return None
        self.trace.spend(len(flag.setters))
        late = [one for one in flag.setters.values() if not self.trace.precedes(one, wait.lane)]
        return late[-1] if late and (clears or len(late) == len(flag.setters)) else None

    def _releaser(self, wait: Event, flag: Flag) -> Event:
        """Of several settings, the wait can rely only on one that it follows anyway."""
        if len(flag.setters) > 1:
            for setter in flag.setters.values():
                if self.trace.precedes(setter, wait.lane):
                    return setter
        return _first(flag)

    def _report_rival(self, wait: Event, rival: Event, flag: Flag, name: str) -> None:
        if rival is flag.cleared_by:
            message = (
                f"{wait} awaits {name} while {rival} awaits or clears it, "
                "and nothing orders the two, so either could take a signal"
            )
        else:
            message = (
                f"{rival} sets {name} when it may still be set, since nothing orders that after "
                f"the wait of {wait}; a flag does not count, so a signal could be lost"
            )
        self.trace.report("race", message, wait, rival)

    def _reset(self, event: Event, flag: Flag, which: tuple[Die, int, int]) -> None:
        wording = "clears {} while {} awaits or sends it", "the signal could be missed"
        self._follow(event, flag.observers.values(), which, *wording)
        flag.setters.clear()
        flag.observers.clear()
        flag.found_clear.clear()
        flag.cleared_by = event

    def _follow(
        self,
        event: Event,
        others: Iterable[Event | None],
        which: tuple[Die, int, int],
        uses: str,
        consequence: str,
    ) -> None:
        for other in others:
            if other and not self.trace.precedes(other, event.lane):
                both = uses.format(_name(*which), other)
                message = f"{event} {both}, and nothing orders the two, so {consequence}"
                self.trace.report("race", message, event, other)
                return


def _is_constant(flag: Flag) -> bool:
    """Programs keep a CKE of ones, only as the source of the signals that they send."""
    if flag.was_awaited:
        return False
    return all(
        name == "SetCKE" and (flag.was_sent or fields["setCKEMask"] == ALL_ONES)
        for name, fields in (setter.site.instruction for setter in flag.setters.values())
    )


def _first(flag: Flag) -> Event:
    assert flag.raised_by is not None
    return flag.raised_by


@lru_cache(maxsize=1024)
def _bits(mask: int) -> list[int]:
    return [1 << index for index in range(16) if mask >> index & 1]


@lru_cache(maxsize=4096)
def _name(die: Die, cke: int, mask: int) -> str:
    return f"CKE[{cke}:{mask:04x}] of {die}"

"""Cuts microcode out of HCCL's logs.

Ranks share one output, so a line may break anywhere and go on after another rank's text. A line
counts only if it is a whole instruction and its prefix names the writer of the program's heading.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from plait._formats.text import numbered_matches, without_escapes
from plait.ccu.instructions import MAX_INSTRUCTIONS, Instruction, VersionError
from plait.ccu.listing import Listing
from plait.ccu.text import parse
from plait.errors import PlanError

MAX_PROGRAMS = 1 << 14
MAX_DISTINCT_LINES = 1 << 18
MAX_PREFIX = 400
MAX_SHOWN = 20

_HEADING = "CcuInstrInfo:"
_OF_INTEREST = re.compile(
    r"CcuInstrInfo: startInstrId = (?P<start>\d{1,9}), instrCount = (?P<count>\d{1,9}), "
    r"missionStartInstrId = \d+, missionInstrCount = \d+[ \t]*$"
    r"|TransDep info: logicalId = \d+, dieId = (?P<die>[01]),"
    r"|get op info: allRank= \d+, curRank= (?P<rank>\d{1,9})\.[ \t]*$"
    r"|(?:^|(?<=\]))[ \t]{0,8}(?P<id>\d{1,5}): (?P<text>.*)",
    re.M | re.A,
)
_PROCESS = re.compile(r"(?:\[PID:|HCCL\(|HCOMM\()([0-9]{1,12})")
_THREAD = re.compile(r"\[([0-9]{1,20})\]\s*$")


class Writer(NamedTuple):
    """The numbers at the two ends of a line's prefix. In a spliced line they do not belong."""

    processes: tuple[str, ...]
    thread: str


@dataclass
class Printout:
    """One printing of a program in a log."""

    writer: Writer
    ids: range
    line: int
    listing: Listing
    garbled: dict[int, int] = field(default_factory=dict)  # lines, by id
    doubled: set[int] = field(default_factory=set)

    def add(self, index: int, instruction: Instruction | None, line: int) -> None:
        listing = self.listing
        if instruction is None:
            self.garbled.setdefault(index, line)
        elif listing.instructions.setdefault(index, instruction) == instruction:
            listing.lines.setdefault(index, line)
        else:
            self.doubled.add(index)
            self.garbled[index] = line

    def note_damage(self) -> None:
        listing = self.listing
        for index in self.doubled:
            del listing.instructions[index]
        if len(listing.instructions) == len(self.ids):
            return
        garbled = sorted(self.garbled.keys() - listing.instructions.keys())
        lost = len(self.ids) - len(listing.instructions) - len(garbled)
        unseen = (i for i in self.ids if i not in listing.instructions and i not in self.garbled)
        parts = [f"missing: {_some(unseen, lost)}"] if lost else []
        if garbled:
            places = (f"{index} (line {self.garbled[index]})" for index in garbled)
            parts.append(f"garbled: {_some(places, len(garbled))}")
        listing.damage_line = self.line
        listing.damage = (
            f"the log has torn lines: of the {len(self.ids)} instructions of "
            f"{listing.owner or 'a program'}, {lost + len(garbled)} cannot be read "
            f"({'; '.join(parts)}); give each rank a log of its own, or run it again"
        )


def is_log(text: str) -> bool:
    return _HEADING in text


def listings(text: str) -> list[Listing]:
    """The programs of a log. One that a rank prints again is decoded and given only once."""
    printouts, ranks, stray_line = _scan(without_escapes(text))
    distinct: list[Listing] = []
    by_signature: dict[object, list[Listing]] = {}
    for printout in printouts:
        listing, (processes, thread) = printout.listing, printout.writer
        pid = processes[0] if processes else thread
        listing.pid, listing.rank = int(pid) if pid else None, ranks.get(pid)
        printout.note_damage()
        alike = by_signature.setdefault((pid, listing.die, printout.ids), [])
        if not any(listing.instructions.items() <= other.instructions.items() for other in alike):
            alike[:] = [listing, *alike[:MAX_SHOWN]]
            distinct.append(listing)
    if not any(listing.damage for listing in distinct) and (stray_line or not distinct):
        damage = "the log has torn lines: a program's CcuInstrInfo heading is missing or garbled"
        distinct.append(Listing(damage=damage, damage_line=stray_line or 1))
    return sorted(distinct, key=lambda listing: (listing.rank is None, listing.rank or 0))


def _scan(text: str) -> tuple[list[Printout], dict[str, int], int]:
    """Also gives the rank of each PID, and the first line with an instruction of no program."""
    printouts: list[Printout] = []
    current: dict[Writer, Printout] = {}
    ranks: dict[str, int] = {}
    dies: dict[Writer, int] = {}
    parsed: dict[str, Instruction | None] = {}
    stray_line = 0
    for line, match in numbered_matches(_OF_INTEREST, text):
        position = match.start()
        writer = _writer(text[max(position - MAX_PREFIX, 0) : position].rpartition("\n")[2])
        if match["rank"]:
            if len(writer.processes) == 1:
                ranks.setdefault(writer.processes[0], int(match["rank"]))
        elif match["die"]:
            dies[writer] = int(match["die"])
        elif match["start"]:
            ids = range(int(match["start"]), int(match["start"]) + int(match["count"]))
            if ids.stop > MAX_INSTRUCTIONS:
                raise PlanError(f"line {line}: a die holds only {MAX_INSTRUCTIONS} instructions")
            if len(printouts) == MAX_PROGRAMS:
                raise PlanError(f"line {line}: the limit is {MAX_PROGRAMS} programs to a log")
            if ids:
                current[writer] = Printout(writer, ids, line, Listing(die=dies.pop(writer, None)))
                printouts.append(current[writer])
        else:
            index, words = int(match["id"]), match["text"]
            printout = current.get(writer)
            is_expected = printout is not None and index in printout.ids
            if words not in parsed:
                if len(parsed) == MAX_DISTINCT_LINES:
                    raise PlanError(
                        f"line {line}: over {MAX_DISTINCT_LINES} different instructions"
                    )
                parsed[words] = _parse_or_none(words, line, is_expected)
            if printout and is_expected:
                printout.add(index, parsed[words], line)
            elif parsed[words] and not stray_line:
                stray_line = line
    return printouts, ranks, stray_line


def _writer(prefix: str) -> Writer:
    thread = _THREAD.search(prefix[-32:])
    return Writer(tuple(_PROCESS.findall(prefix)), thread[1] if thread else "")


def _parse_or_none(text: str, line: int, is_expected: bool) -> Instruction | None:
    try:
        return parse(text)
    except VersionError as error:
        # The start of a v1 load with the end of another line can look like a v2 load.
        if is_expected and "cleartype" not in text.lower():
            raise PlanError(f"line {line}: {error}") from None
    except PlanError:
        pass
    return None


def _some(items: Iterable[object], count: int) -> str:
    shown = [str(item) for _, item in zip(range(MAX_SHOWN), items, strict=False)]
    return ", ".join(shown) + (f" and {count - MAX_SHOWN} more" if count > MAX_SHOWN else "")

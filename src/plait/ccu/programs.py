"""Finds the microcode that a launch file names, and lays it out in each die's memory."""

import stat
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from plait._formats.files import MAX_FILE_BYTES, read_bytes
from plait.ccu.forms import programs_in
from plait.ccu.instructions import MAX_INSTRUCTIONS, Instruction
from plait.ccu.launch_file import LaunchFile, Microcode, Rank
from plait.ccu.listing import Listing, from_assembly, from_hex
from plait.ccu.trace import Die
from plait.errors import PlanError

MAX_LOADED = 1 << 20  # instructions, in all the different programs of a launch

Owned = dict[object, list[Listing]]


class Segment(NamedTuple):
    """A listing in instruction memory, where its ids have gained `shift`."""

    listing: Listing
    source: str
    ids: range
    shift: int


class InstructionMemory(NamedTuple):
    """The instruction memory of a die."""

    segments: list[Segment]  # in the order of their ids

    def fetch(self, index: int) -> tuple[Instruction, str] | None:
        """An instruction, and the file and line that it came from."""
        if not (after := bisect_right(self.segments, index, key=lambda one: one.ids.start)):
            return None
        listing, source, _, shift = self.segments[after - 1]
        if not (instruction := listing.instructions.get(index - shift)):
            return None
        line = listing.lines.get(index - shift)
        return instruction, f"{source}:{line}" if line else source


class ProgramCache:
    """A cache that reads each file, and decodes each program, once for all ranks."""

    def __init__(self, launch: LaunchFile, path: Path) -> None:
        self.launch, self.path = launch, path
        self._files: dict[Path, bytes] = {}
        self._paths: dict[str, Path] = {}
        self._listings: dict[object, Owned] = {}
        self._spans: dict[Listing, range] = {}
        self._loaded = 0

    def program(self, die: Die) -> InstructionMemory:
        launch, rank = self.launch, self.launch.ranks[die.rank]
        given = rank.microcode or launch.microcode or (launch.log and Microcode(log=launch.log))
        if not given:
            raise PlanError(f'rank {die.rank} has no "microcode", and the launch has no "log"')
        segments = [
            segment
            for source in (given if isinstance(given, list) else [given])
            if source.die in (None, die.number)
            for segment in self._segments(source, rank, die)
        ]
        segments.sort(key=lambda segment: segment.ids.start)
        for one, other in pairwise(segments):
            if other.ids.start < one.ids.stop:
                raise PlanError(
                    f"{die} has two programs at instruction {other.ids.start}, from {one.source} "
                    f'and {other.source}; place them with "die" or "first", or choose one of a '
                    'log with "program"'
                )
        return InstructionMemory(segments)

    def read(self, name: str) -> bytes:
        try:
            if name not in self._paths:
                self._paths[name] = (self.path.parent / name).resolve()
            if (path := self._paths[name]) not in self._files:
                # A pipe or a device could block for ever.
                if not stat.S_ISREG(path.stat().st_mode):
                    raise PlanError("it is not a regular file")
                self._files[path] = read_bytes(path)
                if sum(map(len, self._files.values())) > MAX_FILE_BYTES:
                    raise PlanError(f"a launch's files may have {MAX_FILE_BYTES >> 20} MiB in all")
        except OSError as error:
            raise PlanError(f"{name[:200]}: {error.strerror}") from None
        except (PlanError, ValueError, RuntimeError) as error:  # a NUL in the name; a link loop
            raise PlanError(f"{name[:200]}: {error}") from None
        return self._files[path]

    def _segments(self, source: Microcode, rank: Rank, die: Die) -> list[Segment]:
        if (
            sum(form is not None for form in (source.text, source.hex, source.file, source.log))
            != 1
        ):
            raise PlanError('"microcode" needs exactly one of "text", "hex", "file" and "log"')
        file = source.log if source.file is None else source.file
        name = f"{self.path.name} (inline)" if file is None else Path(file).name
        owned = self._decoded(source, file, name)
        own = owned.get(("rank", die.rank) if rank.pid is None else ("pid", rank.pid))
        own = own or owned.get(None) or []
        listings = [one for one in own if one.die in (None, die.number)]
        if source.program is not None:
            listings = listings[source.program : source.program + 1]
        if not listings:
            which = "no program" if source.program is None else f"no program {source.program}"
            raise PlanError(
                f'{name} has {which} of {die}; give the rank\'s "pid", which '
                "`plait ccu disassemble` shows"
            )
        segments = []
        for listing in listings:
            if listing.damage:
                raise PlanError(f"{name}:{listing.damage_line}: {listing.damage}")
            if listing not in self._spans:
                self._spans[listing] = range(
                    min(listing.instructions), max(listing.instructions) + 1
                )
            span = self._spans[listing]
            shift = 0 if source.first is None else source.first - span.start
            if span.stop + shift > MAX_INSTRUCTIONS:
                raise PlanError(f"{name}: a die holds only {MAX_INSTRUCTIONS} instructions")
            segments.append(
                Segment(listing, name, range(span.start + shift, span.stop + shift), shift)
            )
        return segments

    def _decoded(self, source: Microcode, file: str | None, name: str) -> Owned:
        key: object = id(source)
        if file is not None:
            data = self.read(file)
            key = self._paths[file]
        if key not in self._listings:
            try:
                if file is not None:
                    listings = programs_in(data)
                elif source.text is not None:
                    listings = [from_assembly(_joined(source.text))]
                else:
                    listings = [from_hex(_joined(source.hex or ""))]
            except PlanError as error:
                raise PlanError(f"{name}: {error}") from None
            self._listings[key] = _by_owner(listings)
            self._loaded += sum(len(listing.instructions) for listing in listings)
            if self._loaded > MAX_LOADED:
                raise PlanError(f"a launch's programs may have {MAX_LOADED} instructions in all")
        return self._listings[key]


def _by_owner(listings: list[Listing]) -> Owned:
    """Programs that name no owner are under None, for the ranks that have none of their own."""
    owned: Owned = {}
    for listing in listings:
        owners: Sequence[object] = (
            [None] if listing.pid is None else [("pid", listing.pid), ("rank", listing.rank)]
        )
        for owner in owners:
            owned.setdefault(owner, []).append(listing)
    return owned


def _joined(lines: str | list[str]) -> str:
    return lines if isinstance(lines, str) else "\n".join(lines)

"""A program as numbered instructions, read from binary, hexadecimal or assembly text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from plait._formats.text import numbered_matches, repeated
from plait.ccu.encoding import decode, encode
from plait.ccu.instructions import (
    INSTRUCTION_BYTES,
    MAX_INSTRUCTIONS,
    Instruction,
    VersionError,
)
from plait.ccu.text import hint, parse, to_text
from plait.errors import PlanError

V2_TRANSFER_HEADER = 0x1010  # TransMem: v1 lacks it, and v2 does all remote traffic with it

_LINE = re.compile(r"^[^\S\n]*+([^\s#][^#\n]*)", re.M)
_ID = re.compile(r"(?:([0-9]{1,9})\s*:|\[InstrData\]\[\s*([0-9]{1,9})\])\s*", re.I)
_DUMP_HEADING = re.compile(r"ccu total instruction number", re.I)
_NOT_DIGITS = re.compile(r"0[xX]|[\s,]+")


@dataclass(eq=False)
class Listing:
    """Instructions by id. A log also tells whose they are, and which of them it has lost."""

    instructions: dict[int, Instruction] = field(default_factory=dict)
    lines: dict[int, int] = field(default_factory=dict)  # by id; empty for binary
    rank: int | None = None
    die: int | None = None
    pid: int | None = None
    damage: str = ""
    damage_line: int = 0

    @property
    def owner(self) -> str:
        known = (("rank", self.rank), ("die", self.die), ("PID", self.pid))
        return ", ".join(f"{name} {value}" for name, value in known if value is not None)

    def to_text(self, *, complete: bool = True) -> str:
        return "".join(
            f"{index}: {to_text(instruction, complete=complete)}\n"
            for index, instruction in sorted(self.instructions.items())
        )

    def to_binary(self) -> bytes:
        """From the lowest id on. Zeros would be valid instructions, so a gap is not filled."""
        ids = range(min(self.instructions), max(self.instructions) + 1)
        if missing := [index for index in ids if index not in self.instructions]:
            raise PlanError(f"there is no instruction {missing[0]}, and binary has no gaps")
        return b"".join(encode(self.instructions[index]) for index in ids)


def from_binary(data: bytes) -> Listing:
    count, rest = divmod(len(data), INSTRUCTION_BYTES)
    if rest or not 0 < count <= MAX_INSTRUCTIONS:
        raise PlanError(
            f"the binary has {len(data)} bytes; allowed: 1 to {MAX_INSTRUCTIONS} instructions "
            f"of {INSTRUCTION_BYTES} bytes each"
        )
    listing = Listing()
    for index in range(count):
        instruction = decode(data[index * INSTRUCTION_BYTES : (index + 1) * INSTRUCTION_BYTES])
        if instruction.fields.get("header") == V2_TRANSFER_HEADER:
            raise VersionError(f"instruction {index} is TransMem (header 0x1010)")
        listing.instructions[index] = instruction
    return listing


def is_hex(text: str) -> bool:
    """Judged by the first line, so that a slip further on is reported as one."""
    first = _LINE.search(text)
    return bool(first and re.fullmatch(r"[0-9a-fA-FxX,\s]+", first[1]))


def from_hex(text: str) -> Listing:
    """Bytes in memory order, with any spaces, commas and 0x between them."""
    digits: list[str] = []
    length = 0
    for number, line in _lines(text):
        if length + len(line) > 16 * MAX_INSTRUCTIONS * INSTRUCTION_BYTES:
            raise PlanError(f"line {number}: more than {MAX_INSTRUCTIONS} instructions")
        digits.append(_NOT_DIGITS.sub("", line))
        length += len(line)
        if not re.fullmatch(repeated("[0-9a-fA-F]{2}"), digits[-1]):
            raise PlanError(f"line {number}: expected pairs of hexadecimal digits: {line[:80]!r}")
    return from_binary(bytes.fromhex("".join(digits)))


def is_assembly(text: str) -> bool:
    """Judged by the first line. That of CCU v2 counts too, so that it is refused by name."""
    first = _LINE.search(text)
    line = first[1] if first else ""
    try:
        parse(line[given.end() :] if (given := _ID.match(line)) else line)
    except PlanError as error:
        return isinstance(error, VersionError)
    return True


def from_assembly(text: str) -> Listing:
    """An instruction to a line. One without an id follows the one before it."""
    listing = Listing()
    parsed: dict[str, Instruction] = {}
    index = 0
    for count, (number, line) in enumerate(_lines(text)):
        if count > 64 * MAX_INSTRUCTIONS:  # A dump repeats a program each time that it is loaded.
            raise PlanError(f"line {number}: the limit is {64 * MAX_INSTRUCTIONS} lines")
        if _DUMP_HEADING.match(line):
            continue
        if given := _ID.match(line):
            index, line = int(given[1] or given[2]), line[given.end() :]
        try:
            if index >= MAX_INSTRUCTIONS:
                raise PlanError(f"the id is {index}; allowed: 0 to {MAX_INSTRUCTIONS - 1}")
            if line not in parsed:
                parsed[line] = parse(line)
            if listing.instructions.setdefault(index, parsed[line]) != parsed[line]:
                raise PlanError(f"line {listing.lines[index]} has another instruction {index}")
        except PlanError as error:
            raise PlanError(f"line {number}: {error}{hint(line)}") from None
        listing.lines.setdefault(index, number)
        index += 1
    if not listing.instructions:
        raise PlanError("there are no instructions")
    return listing


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """With their numbers, and without comments and blank lines."""
    return ((number, match[1]) for number, match in numbered_matches(_LINE, text))

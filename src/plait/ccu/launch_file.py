"""The keys of a launch file, and their limits."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from plait._formats.schedule import MAX_RANKS
from plait.ccu.instructions import MAX_INSTRUCTIONS, VersionError
from plait.errors import PlanError
from plait.plan.json_input import decode_json

FORMAT, VERSION = "plait-ccu-launch", 1
MAX_CHARACTERS = 1 << 26
DEFAULT_STEPS, MAX_STEPS = 1 << 20, 1 << 22
MAX_SOURCES = 64

Natural = Annotated[int, Meta(ge=0)]
Word = int | str  # 64 bits; a string may be hexadecimal, which JSON's numbers cannot
RankId = Annotated[int, Meta(ge=0, lt=MAX_RANKS)]
DieId = Annotated[int, Meta(ge=0, le=1)]
InstructionId = Annotated[int, Meta(ge=0, lt=MAX_INSTRUCTIONS)]
Size = Annotated[int, Meta(ge=0, le=1 << 44)]


class Strict(Struct, forbid_unknown_fields=True):
    pass


class Route(Strict):
    channel: Annotated[int, Meta(ge=0, lt=128)]
    src_rank: RankId
    dst_rank: RankId
    src_die: DieId = 0
    dst_die: DieId = 0


class Region(Strict):
    addr: Word
    size: Size


class Sqe(Strict):
    start: InstructionId
    count: Annotated[int, Meta(ge=0, le=MAX_INSTRUCTIONS)]
    die: DieId = 0
    mission: Annotated[int, Meta(ge=0, lt=16)] = 0
    args: list[Word] = msgspec.field(default_factory=list)
    stream: int | None = None


class Microcode(Strict):
    text: str | list[str] | None = None
    hex: str | list[str] | None = None
    file: str | None = None
    log: str | None = None
    program: Natural | None = None
    die: DieId | None = None
    first: InstructionId | None = None


Sources = Microcode | Annotated[list[Microcode], Meta(max_length=MAX_SOURCES)] | None


class Rank(Struct):
    sqes: list[Sqe]
    rank: RankId | None = None
    pid: int | None = None
    buffers: Annotated[dict[str, Region], Meta(max_length=64)] | None = None
    microcode: Sources = None


class LaunchFile(Struct):
    """A launch file as it is stored."""

    ranks: Annotated[list[Rank], Meta(min_length=1, max_length=MAX_RANKS)]
    channels: list[Route] | None = None
    microcode: Sources = None
    log: str | None = None
    name: str | None = None
    collective: str | None = None
    root: RankId | None = None
    dtype: str | None = None
    count: Size | None = None
    counts: list[Size] | None = None
    reduce: str | None = None
    max_steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = DEFAULT_STEPS


class LaunchHeader(Struct):
    """The format and versions of a launch file."""

    format: str
    version: int
    ccu: int | str = 1


def load(text: str) -> tuple[LaunchFile, list[str]]:
    """The launch, with its ranks in order, and the keys that mean nothing to it."""
    if len(text) > MAX_CHARACTERS:
        raise PlanError(f"a launch file may have at most {MAX_CHARACTERS >> 20} MiB")
    data = text.encode(errors="replace")
    mark = _decode(data, LaunchHeader)
    if mark.format.strip().lower() != FORMAT:
        raise PlanError(f'"format" is {mark.format[:40]!r}; allowed: {FORMAT!r}')
    if mark.version != VERSION:
        advice = "; upgrade Plait" if mark.version > VERSION else ""
        raise PlanError(
            f"the launch file has version {mark.version}, but this Plait reads {VERSION}{advice}"
        )
    generation = str(mark.ccu).strip().lower().removeprefix("v")
    if generation == "2":
        raise VersionError('"ccu" is 2')
    if generation != "1":
        raise PlanError(f'"ccu" is {generation[:40]!r}; allowed: 1')

    launch: LaunchFile = _decode(data, LaunchFile)
    keys = _decode(data, dict[str, msgspec.Raw])
    unknown = keys.keys() - {*LaunchHeader.__struct_fields__, *LaunchFile.__struct_fields__}
    for entry in _decode(keys["ranks"], list[dict[str, msgspec.Raw]]):
        unknown |= entry.keys() - Rank.__struct_fields__

    by_number = {i if rank.rank is None else rank.rank: rank for i, rank in enumerate(launch.ranks)}
    if missing := set(range(len(launch.ranks))) - by_number.keys():
        raise PlanError(
            f'"ranks" has {len(launch.ranks)} entries, but none for rank {min(missing)}'
        )
    launch.ranks = [by_number[number] for number in range(len(by_number))]
    return launch, sorted(unknown - {"comment"})


def word(value: Word, name: str) -> int:
    if isinstance(value, str) and re.fullmatch(r" *(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20}) *", value):
        value = int(value, 16 if "x" in value.lower() else 10)
    if isinstance(value, str) or value >> 64:
        raise PlanError(
            f'{name} is {value!r:.40}; allowed: 0 to 2^64 - 1, as a number or as "0x..."'
        )
    return value


def _decode(data: bytes | msgspec.Raw, schema: Any) -> Any:
    return decode_json(data, schema, "not a valid launch file")

"""The text of a pattern: for every rank, its batches of sends and receives."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from plait._formats.schedule import MAX_RANKS, Source
from plait._formats.text import numbered_matches
from plait.errors import PlanError
from plait.plan.limits import LimitError, raised

VERSION = 1
MAX_ITEMS = 1 << 19
MAX_LINES, MAX_LINE = 4 * MAX_ITEMS, 1000
MAX_MESSAGE_BYTES = 1 << 40
ANY = -1

ITEM_BYTES = {"bool": 1, "bfloat16": 2} | {
    f"{kind}{bits}": bits // 8
    for kind, widths in (
        ("int", (8, 16, 32, 64)),
        ("uint", (8, 16, 32, 64)),
        ("float", (16, 32, 64)),
        ("complex", (64, 128)),
    )
    for bits in widths
}
BYTE_UNITS = {"byte": 1, "bytes": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}

_NUMBER = r"\d{1,19}"
_SETTING = re.compile(r"(plait-batch|ranks|dtype|rank|batch)(?: (\w+))? ?:?", re.I | re.A)
_ITEM = re.compile(
    rf"(?P<verb>send|recv|receive) "
    rf"(?:(?P<count>{_NUMBER})|(?P<array>[^\W\d][\w.]*) ?\[ ?(?P<start>{_NUMBER})? ?: ?"
    rf"(?P<stop>{_NUMBER}) ?\])(?: ?(?P<dtype>[a-z]\w*))? (?P<way>to|from) "
    rf"(?:rank )?(?P<peer>{_NUMBER}|any|none)(?: tag (?P<tag>-?{_NUMBER}))?",
    re.I | re.A,
)
_ITEM_FORMS = '"send 1024 float32 to 1", "recv halo[0:64] from any tag 2"'


class Item(NamedTuple):
    """One send or receive of a batch."""

    number: int  # in the order of the file
    line: int
    rank: int
    batch: int
    sends: bool
    peer: int
    tag: int
    elements: int
    dtype: str
    array: str  # empty, if the item has an array of its own
    offset: int  # in bytes

    @property
    def bytes(self) -> int:
        return self.elements * ITEM_BYTES[self.dtype]

    @property
    def envelope(self) -> tuple[int, str]:
        """What both ends of a message must agree on."""
        return self.elements, self.dtype

    @property
    def mailbox(self) -> tuple[int, int]:
        """The receiving rank and the tag."""
        return self.peer if self.sends else self.rank, self.tag

    @property
    def place(self) -> str:
        peer = "any rank" if self.peer == ANY else f"rank {self.peer}"
        tag = f" with tag {self.tag}" if self.tag else ""
        action = "send to" if self.sends else "recv from"
        return f"rank {self.rank}, batch {self.batch}, line {self.line} ({action} {peer}{tag})"


class Pattern(NamedTuple):
    """The batches of all ranks."""

    file: str
    items: list[Item]  # without those whose peer is none
    batches: list[list[list[Item]]]  # per rank

    def origin(self, item: Item) -> str:
        return f"{self.file}:{item.line}: {item.place}"


def parse(source: Source) -> Pattern:
    parser = _Parser()
    for number, line in _filled_lines(source.text):
        try:
            if len(line) > MAX_LINE:
                raise PlanError(f"it is longer than {MAX_LINE} characters")
            parser.read(" ".join(line.split()), number)
        except PlanError as error:
            raise type(error)(f"line {number}: {error}") from None
    if not parser.batches:
        raise PlanError('the pattern lacks a line such as "ranks 4"')
    return Pattern(source.path.name, parser.items, parser.batches)


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    for count, (number, match) in enumerate(numbered_matches(r"#.*|([^\s#][^#\n]*)(?:#.*)?", text)):
        if count == raised(MAX_LINES):
            raise LimitError(f"the pattern has more than {count} lines, which is the limit")
        if match[1]:
            yield number, match[1]


class _Parser:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.batches: list[list[list[Item]]] = []
        self._has_version = False
        self._rank: int | None = None
        self._listed: set[int] = set()
        self._dtype = "uint8"

    def read(self, line: str, number: int) -> None:
        setting = _SETTING.fullmatch(line)
        key, value = (setting[1].lower(), (setting[2] or "").lower()) if setting else ("", "")
        if not self._has_version:
            if key != "plait-batch":
                raise PlanError(f'a pattern begins with "plait-batch {VERSION}"')
            if value != str(VERSION):
                raise PlanError(f"the version is {value[:20]!r}; this Plait reads {VERSION}")
            self._has_version = True
        elif key == "ranks":
            if self.batches:
                raise PlanError("ranks is given twice")
            self.batches = [[] for _ in range(_whole("ranks", value, 1, MAX_RANKS))]
        elif key == "dtype":
            self._dtype = _known_dtype(value)
        elif key == "rank":
            self._begin_rank(value)
        elif key == "batch":
            batches = self.batches[self._own_rank()]
            if value not in ("", str(len(batches))):
                raise PlanError(f"this is the rank's batch {len(batches)}, not {value[:20]}")
            batches.append([])
        elif item := _ITEM.fullmatch(line):
            self._add(item, number)
        else:
            raise PlanError(
                f"cannot read {line[:60]!r}; allowed: ranks, dtype, rank, batch, and items such "
                f"as {_ITEM_FORMS}"
            )

    def _begin_rank(self, value: str) -> None:
        if not self.batches:
            raise PlanError('a line such as "ranks 4" must come first')
        self._rank = _whole("the rank", value, 0, len(self.batches) - 1)
        if self._rank in self._listed:
            raise PlanError(f"rank {self._rank} is listed twice")
        self._listed.add(self._rank)

    def _own_rank(self) -> int:
        if self._rank is None:
            raise PlanError('a line such as "rank 0" must come first')
        return self._rank

    def _add(self, item: re.Match[str], line: int) -> None:
        rank, sends = self._own_rank(), item["verb"].lower() == "send"
        peer_name, tag = item["peer"].lower(), int(item["tag"] or 0)
        if sends != (item["way"].lower() == "to"):
            raise PlanError('a send goes "to" a rank, and a recv comes "from" one')
        if not -(1 << 63) <= tag < 1 << 63:
            raise PlanError(f"the tag {tag} does not fit 64 bits")
        start = int(item["start"] or 0)
        elements, scale = int(item["count"] or item["stop"]) - start, 1
        if elements < 0:
            raise PlanError("the range ends before it starts")
        if (dtype := (item["dtype"] or self._dtype).lower()) in BYTE_UNITS:
            scale, dtype = BYTE_UNITS[dtype], "uint8"
        item_bytes = ITEM_BYTES[dtype := _known_dtype(dtype)]
        if elements * scale * item_bytes > MAX_MESSAGE_BYTES:
            raise PlanError(f"the message has more than {MAX_MESSAGE_BYTES} bytes, the limit")
        batches = self.batches[rank]
        if not batches:
            batches.append([])
        if peer_name == "none":
            return
        if peer_name == "any" and not sends:
            peer = ANY
        else:
            peer = _whole("the peer", peer_name, 0, len(self.batches) - 1)
        if len(self.items) == raised(MAX_ITEMS):
            raise LimitError(
                f"the pattern has more than {len(self.items)} items, which is the limit"
            )
        place = len(self.items), line, rank, len(batches) - 1
        contents = elements * scale, dtype, item["array"] or "", start * scale * item_bytes
        self.items.append(Item(*place, sends, peer, tag, *contents))
        batches[-1].append(self.items[-1])


def _whole(name: str, value: str, least: int, most: int) -> int:
    if not (value.isdigit() and least <= int(value) <= most):
        raise PlanError(f"{name} is {value[:20]!r}; allowed: {least} to {most}")
    return int(value)


def _known_dtype(name: str) -> str:
    if name in ("byte", "bytes"):
        return "uint8"
    if name not in ITEM_BYTES:
        raise PlanError(f"the dtype is {name[:20]!r}; allowed: bytes, {', '.join(ITEM_BYTES)}")
    return name

"""From XML text to the schedule's parts, without building a tree."""

import re
from collections.abc import Collection, Mapping
from typing import NoReturn

from lxml import etree

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import (
    NOBODY,
    OPCODES,
    PROTOCOLS,
    Address,
    Algo,
    Connection,
    Gpu,
    Header,
    MalformedError,
    ThreadBlock,
    XmlStep,
)
from plait._formats.msccl.refusals import warn_of_header
from plait._formats.schedule import MAX_RANKS, MAX_TASKS, Source
from plait._util.text import quoted
from plait.errors import PlanError
from plait.plan.limits import LimitError, raised

MAX_CHUNKS = 1 << 24
MAX_TAGS = MAX_TASKS // 4  # a step makes about four tasks at most
MAX_IGNORED, MAX_DEPTH = 1 << 17, 16
MAX_NUMBER = (1 << 31) - 1
MAX_BYTES = (1 << 64) - 1
DEFAULT_MAX_BYTES = 1 << 27
NESTING = ("algo", "gpu", "tb", "step")
BUFFERS = ("i", "o", "s")
STEP_VALUES = ("srcbuf", "srcoff", "dstbuf", "dstoff", "cnt", "depid", "deps", "hasdep")
FEED_CHARACTERS = 1 << 20


def parse(source: Source, diagnostics: Diagnostics) -> Algo:
    """Raises PlanError if the text is not XML, and MalformedError if the XML is no schedule."""
    text, reader = source.text, _XmlReader(source, diagnostics)
    if text.count("<") > raised(MAX_TAGS):
        raise LimitError(f"the file has more than {raised(MAX_TAGS)} tags")
    parser = etree.XMLParser(
        target=reader,  # type: ignore[arg-type]
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
    )
    # Tags are fed one by one, because libxml2 loses count of an element's line after 65,535.
    fed = 0
    try:
        for tag in re.finditer(r"<\w|\Z", text):
            for start in range(fed, tag.start(), FEED_CHARACTERS):
                parser.feed(text[start : min(start + FEED_CHARACTERS, tag.start())].encode())
            reader.line += text.count("\n", fed, tag.start())
            fed = tag.start()
        parser.close()
    except etree.XMLSyntaxError as error:
        raise PlanError(f"the XML is damaged or cut short: {error.msg}") from None
    return reader.algo()


class _Element:
    """One element's attributes, checked as they are read."""

    def __init__(self, tag: str, attributes: Mapping[str, str], place: str) -> None:
        self.tag, self.attributes, self.place = tag, attributes, place

    def text(self, name: str) -> str:
        if name not in self.attributes:
            raise MalformedError(f"<{self.tag}> lacks the attribute {name}", self.place)
        return self.attributes[name].strip()

    def word(self, name: str, allowed: Collection[str]) -> str:
        if (word := self.text(name)) not in allowed:
            self._refuse(name, ", ".join(allowed))
        return word

    def number(
        self, name: str, low: int = 0, high: int = MAX_NUMBER, default: int | None = None
    ) -> int:
        if default is not None and name not in self.attributes:
            return default
        try:
            number = int(self.text(name))
        except ValueError:
            number = low - 1
        if not low <= number <= high:
            self._refuse(name, f"a whole number from {low} to {high}")
        return number

    def size(self, name: str, low: int, limit: int) -> int:
        if (number := self.number(name, low)) > raised(limit):
            raise LimitError(f"{self.place}: {name} is {number}; the limit is {raised(limit)}")
        return number

    def address(self, prefix: str) -> Address:
        return Address(self.word(f"{prefix}buf", BUFFERS), self.number(f"{prefix}off", -MAX_NUMBER))

    def _refuse(self, name: str, allowed: str) -> NoReturn:
        shown = quoted(self.attributes[name], 40)
        raise MalformedError(f"<{self.tag}> has {name}={shown}; allowed: {allowed}", self.place)


class _XmlReader:
    """The parser's target."""

    header: Header
    _rank: int
    _block: ThreadBlock

    def __init__(self, source: Source, diagnostics: Diagnostics) -> None:
        self.line = 1
        self._diagnostics = diagnostics
        self._path = source.path
        self._file = source.path.name
        self._gpus: dict[int, Gpu] = {}
        self._addresses: dict[object, Address] = {}
        self._rests: dict[object, tuple[int, int, int, bool]] = {}
        self._depth = self._ignored = self._ignored_depth = 0

    def doctype(self, *_: object) -> NoReturn:
        raise PlanError("the file has a DOCTYPE; a schedule may declare no DTD and no entities")

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        element = _Element(tag, attributes, f"{self._file}:{self.line}")
        if self._ignored_depth or (self._depth and tag not in NESTING):
            self._ignore(element)
            return
        if self._depth == len(NESTING) or tag != NESTING[self._depth]:
            raise MalformedError(
                f"<{tag[:40]}> is out of place: <algo> holds <gpu>, <gpu> holds <tb>, "
                "and <tb> holds <step>",
                element.place,
            )
        self._depth += 1
        getattr(self, f"_read_{tag}")(element)

    def end(self, tag: str) -> None:
        if self._ignored_depth:
            self._ignored_depth -= 1
        else:
            self._depth -= 1

    def close(self) -> None:
        pass

    def algo(self) -> Algo:
        for rank in range(self.header.ranks):
            if rank not in self._gpus:
                message = f"ngpus is {self.header.ranks}, but there is no <gpu> for rank {rank}"
                raise MalformedError(message, self.header.place)
            blocks = self._gpus[rank].blocks
            blocks.sort(key=lambda block: block.id)
            for expected, block in enumerate(blocks):
                if block.id != expected:
                    fault = f"no block {expected}" if block.id > expected else f"{block.id} twice"
                    message = f"block ids must count from 0, but rank {rank} has {fault}"
                    raise MalformedError(message, block.place)
        return Algo(self.header, [self._gpus[rank] for rank in range(self.header.ranks)])

    def _ignore(self, element: _Element) -> None:
        """The loaders skip what they do not know, and some generators rely on that."""
        if not self._ignored:
            self._diagnostics.notes.append(
                "unknown elements are ignored, as on a GPU; "
                f"the first is <{element.tag[:40]}>, at {element.place}"
            )
        self._ignored += 1
        self._ignored_depth += 1
        if self._depth + self._ignored_depth > MAX_DEPTH:
            raise PlanError(f"line {self.line}: elements are nested more than {MAX_DEPTH} deep")
        if self._ignored > (limit := raised(MAX_IGNORED)):
            raise LimitError(f"line {self.line}: more than {limit} elements are unknown")

    def _read_algo(self, element: _Element) -> None:
        in_place = element.number("inplace", high=1)
        out_of_place = element.number("outofplace", high=1, default=1 - in_place)
        if not (in_place or out_of_place):
            raise MalformedError("inplace and outofplace are both 0: no call fits", element.place)
        limit = element.number("maxBytes", high=MAX_BYTES, default=DEFAULT_MAX_BYTES)
        # Only RCCL's dialect has `outofplace`. Its window includes the limit, and 0 lifts it.
        max_bytes = (limit or None) if "outofplace" in element.attributes else limit - 1
        name = "".join(filter(str.isprintable, element.attributes.get("name", "")[:63]))
        self.header = Header(
            element.place,
            name.strip() or self._path.stem,
            element.size("ngpus", 1, MAX_RANKS),
            element.text("coll"),
            element.size("nchunksperloop", 1, MAX_CHUNKS),
            element.number("nchannels"),
            element.word("proto", PROTOCOLS),
            bool(in_place),
            bool(out_of_place),
            element.number("minBytes", high=MAX_BYTES, default=0),
            max_bytes,
        )
        warn_of_header(element.attributes, element.place, self._diagnostics)

    def _read_gpu(self, element: _Element) -> None:
        self._rank = rank = element.number("id", high=self.header.ranks - 1)
        element.place += f": rank {rank}"
        if rank in self._gpus:
            message = f"rank {rank} has two <gpu> elements"
            raise MalformedError(message, self._gpus[rank].place, element.place)
        sizes = {buffer: element.size(f"{buffer}_chunks", 0, MAX_CHUNKS) for buffer in BUFFERS}
        self._gpus[rank] = Gpu(element.place, sizes, [])

    def _read_tb(self, element: _Element) -> None:
        rank, number = self._rank, element.number("id")
        element.place += f": rank {rank}, block {number}"
        send, recv = (
            element.number(name, NOBODY, self.header.ranks - 1) for name in ("send", "recv")
        )
        if rank in (send, recv):
            raise MalformedError(f"a block of rank {rank} has that rank as its peer", element.place)
        channel = element.number("chan")
        incoming = None if recv == NOBODY else Connection(recv, rank, channel)
        outgoing = None if send == NOBODY else Connection(rank, send, channel)
        self._block = ThreadBlock(element.place, rank, number, incoming, outgoing)
        self._gpus[rank].blocks.append(self._block)

    def _read_step(self, element: _Element) -> None:
        """Files repeat the same few values, so those that have been checked are remembered."""
        element.place += f": rank {self._rank}, block {self._block.id}"
        label = element.number("s")
        element.place += f", step {label}"
        opcode = element.word("type", OPCODES)
        element.place += f" ({opcode})"
        texts = tuple(map(element.attributes.get, STEP_VALUES))
        source, destination, rest = (texts[:2], texts[2:4], (opcode, *texts[4:]))
        if source not in self._addresses:
            self._addresses[source] = element.address("src")
        if destination not in self._addresses:
            self._addresses[destination] = element.address("dst")
        if rest not in self._rests:
            self._rests[rest] = (
                element.number("cnt", -MAX_NUMBER if opcode == "nop" else 0),
                element.number("depid", NOBODY),
                element.number("deps", -MAX_NUMBER),
                bool(element.number("hasdep", high=1)),
            )
        read, written = self._addresses[source], self._addresses[destination]
        step = XmlStep(element.place, label, opcode, read, written, *self._rests[rest])
        self._block.steps.append(step)

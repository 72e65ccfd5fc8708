"""Reads the text form. See docs/runtime/plans.md."""

import re
from array import array
from typing import Any

from plait._util.text import quoted
from plait.errors import PlanError
from plait.plan.collective import Buffer, Collective
from plait.plan.draft import Draft
from plait.plan.model import NO_CHANNEL, Channel, Plan, Slice, Task, TaskKind
from plait.plan.tables import require_readable
from plait.plan.version import FORMAT, VERSION, require_known_version

# Streams and channels exist up to the highest number used, so a short file must not use a huge one.
BASE_NUMBER_LIMIT = 1 << 16
WORD_SETTINGS = ("collective", "lengths", "layout")
NUMBER_SETTINGS = ("ranks", "root", "chunks")
SETTINGS = ("name", *WORD_SETTINGS, *NUMBER_SETTINGS, "counts", "hosts")

# These see a line in lower case, with single spaces.
_NUMBER = re.compile(r"-?\d{1,18}")
_STREAM = re.compile(r"rank (\S+) stream ([^ :]+) ?:?")
_SCRATCH = re.compile(r"rank (\S+) scratch (\S+)(?: symbols (.*))?")
_CHANNEL = re.compile(r"channel (\S+)(?: initial (\S+))?( one[-_]bit)?(?: capacity (\S+))?")
_SLICE = re.compile(r"(?:rank (\S+) )?(input|output|scratch) ?\[([^:\]]*)(?::([^\]]*))?\]")


def read(text: str, source: str) -> Plan:
    reader = _Reader(BASE_NUMBER_LIMIT + len(text))
    for number, line in enumerate(text.splitlines(), start=1):
        if words := line.partition("#")[0].split():
            try:
                reader.read(words, f"{source}:{number}" if source else f"line {number}")
            except PlanError as error:
                raise PlanError(f"line {number}: {error}") from None
    if not reader.has_version:
        raise PlanError(f"there is no plan here: a plan begins with '{FORMAT} {VERSION}'")
    return require_readable(reader.draft.build())


class _Reader:
    def __init__(self, number_limit: int) -> None:
        self.has_version = False
        self._number_limit = number_limit
        self._settings: dict[str, Any] = {}
        self._draft: Draft | None = None
        self._stream: int | None = None
        self._declared: set[tuple[str, int]] = set()

    @property
    def draft(self) -> Draft:
        """Made when the settings have ended."""
        if self._draft is None:
            settings = self._settings
            for needed in ("collective", "ranks"):
                if needed not in settings:
                    raise PlanError(f"the setting '{needed}' is missing from the top of the plan")
            name, hosts = settings.pop("name", "custom"), settings.pop("hosts", None)
            self._draft = Draft(name, Collective(settings.pop("collective"), **settings), hosts)
        return self._draft

    def read(self, words: list[str], origin: str) -> None:
        line = " ".join(words).lower()
        keyword, _, rest = line.partition(" ")
        if not self.has_version:
            if keyword != FORMAT:
                raise PlanError(
                    f"not a Plait plan: expected UTF-8 text that begins with "
                    f"'{FORMAT} {VERSION}', or JSON, but found {_quoted(line)}"
                )
            require_known_version(_number(rest))
            self.has_version = True
        elif keyword in ("copy", "reduce", "signal", "wait"):
            self._read_task(TaskKind[keyword.upper()], rest, origin)
        elif keyword in SETTINGS:
            self._read_setting(keyword, " ".join(words[1:]))
        elif match := _STREAM.fullmatch(line):
            self._read_stream(self._rank(match[1]), match[2])
        elif match := _SCRATCH.fullmatch(line):
            self._read_scratch(self._rank(match[1]), _number(match[2]), _numbers(match[3] or ""))
        elif match := _CHANNEL.fullmatch(line):
            index = self._channel(match[1])
            self._declare("channel", index)
            initial, capacity = _number(match[2] or "0"), _number(match[4] or "0")
            self.draft.channels[index] = Channel(initial, bool(match[3]), capacity)
        else:
            raise PlanError(
                f"cannot read {_quoted(line)}; expected copy, reduce, signal, wait, "
                "'rank R stream S:', 'rank R scratch SIZE [symbols ...]', "
                f"'channel C [initial N] [one-bit] [capacity N]', or one of {', '.join(SETTINGS)}"
            )

    def _read_setting(self, key: str, value: str) -> None:
        if self._draft is not None:
            raise PlanError(f"'{key}' must come before all scratch, channels and streams")
        if key in self._settings:
            raise PlanError(f"'{key}' is given twice")
        if key in NUMBER_SETTINGS:
            self._settings[key] = _number(value)
        elif key in WORD_SETTINGS:
            self._settings[key] = value[:40].lower()
        else:
            self._settings[key] = value if key == "name" else _numbers(value)

    def _read_stream(self, rank: int, word: str) -> None:
        stream, ranks = self._index("stream", word), self.draft.stream_ranks
        ranks.extend([0] * (stream + 1 - len(ranks)))
        if ("stream", stream) in self._declared and ranks[stream] != rank:
            raise PlanError(
                f"stream {stream} already belongs to rank {ranks[stream]}; "
                "streams are numbered through the whole plan"
            )
        self._declared.add(("stream", stream))
        ranks[stream], self._stream = rank, stream

    def _read_scratch(self, rank: int, size: int, symbols: list[int]) -> None:
        self._declare("the scratch of rank", rank)
        lengths = self.draft.collective.lengths
        needed = 0 if lengths == "uniform" else size
        if len(symbols) != needed:
            raise PlanError(
                f"with lengths {lengths}, a scratch of {size} units needs {needed} symbols, "
                f"not {len(symbols)}"
            )
        self.draft.scratch_sizes[rank] = size
        self.draft.scratch_symbols[rank] = array("q", symbols)

    def _read_task(self, kind: TaskKind, rest: str, origin: str) -> None:
        if self._stream is None:
            raise PlanError("a task needs a heading such as 'rank 0 stream 0:' above it")
        if kind >= TaskKind.SIGNAL:
            channel = self._channel(rest.removeprefix("channel "))
            self.draft.add_task(Task(kind, self._stream, (), (), channel, origin))
            return
        left, arrow, right = rest.partition("->")
        if not arrow:
            raise PlanError(f"expected 'SOURCES -> DESTINATIONS', but found {_quoted(rest)}")
        rank = self.draft.stream_ranks[self._stream]
        sources, destinations = self._slices(left, "+", rank), self._slices(right, ",", rank)
        self.draft.add_task(Task(kind, self._stream, sources, destinations, NO_CHANNEL, origin))

    def _slices(self, text: str, separator: str, own_rank: int) -> tuple[Slice, ...]:
        slices = []
        for word in map(str.strip, text.split(separator) if text.strip() else ()):
            if not (match := _SLICE.fullmatch(word)):
                raise PlanError(
                    f"expected slices such as 'input[0] {separator} rank 1 scratch[2:4]', "
                    f"but found {_quoted(word)}"
                )
            rank = own_rank if match[1] is None else self._rank(match[1])
            start = _number(match[3])
            length = 1 if match[4] is None else _number(match[4]) - start
            slices.append(Slice(rank, Buffer[match[2].upper()], start, length))
        return tuple(slices)

    def _rank(self, word: str) -> int:
        rank, ranks = _number(word), self.draft.collective.ranks
        if not 0 <= rank < ranks:
            raise PlanError(f"there is no rank {rank}; allowed: 0 to {ranks - 1}")
        return rank

    def _channel(self, word: str) -> int:
        index, channels = self._index("channel", word), self.draft.channels
        channels.extend([Channel()] * (index + 1 - len(channels)))
        return index

    def _index(self, what: str, word: str) -> int:
        if not 0 <= (index := _number(word)) < self._number_limit:
            raise PlanError(f"{what} is {index}; allowed here: 0 to {self._number_limit - 1}")
        return index

    def _declare(self, what: str, index: int) -> None:
        if (what, index) in self._declared:
            raise PlanError(f"{what} {index} is declared twice")
        self._declared.add((what, index))


def _number(word: str) -> int:
    if not _NUMBER.fullmatch(word := word.strip()):
        raise PlanError(f"expected a whole number of up to 18 digits, but found {_quoted(word)}")
    return int(word)


def _numbers(text: str) -> list[int]:
    return [_number(word) for word in text.split()]


def _quoted(text: str) -> str:
    return quoted(text) if text else "nothing"

"""MiniMalloc's CSV format: a header, and a buffer in each row."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from plait.errors import ArgumentError
from plait.graph.arena.buffers import Buffer
from plait.graph.arena.totals import is_named_total, totals_among

MAX_BYTES = 32 << 20
MAX_ROWS = 200_000
SEPARATORS = ",;\t|"
SYNONYMS = {"begin": "lower", "start": "lower", "end": "upper"}
REQUIRED = ("lower", "upper", "size")
UNSUPPORTED = {
    "gaps": "gaps in a lifetime are not supported; clear the column to keep the buffer throughout",
    "offset": "fixed offsets are not supported; clear or remove the column to plan afresh",
}
MEANINGFUL = (*REQUIRED, "alignment", *UNSUPPORTED)
INTEGER = re.compile(r"([+-]?\d{1,40})(\.0{1,2})?")  # "1.000" may be a thousand


class BufferTable(NamedTuple):
    """A CSV file's rows, and the buffers that they describe."""

    header: list[str]
    rows: list[list[str]]
    buffers: list[Buffer]
    totals: list[int]  # the lines that were left out, as they only add up others

    def with_offsets(self, offsets: Sequence[int]) -> str:
        names = list(map(_name, self.header))
        at = names.index("offset") if "offset" in names else len(names)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [*row[:at], offset, *row[at + 1 :]]
            for row, offset in zip([self.header, *self.rows], ["offset", *offsets], strict=True)
        )
        return text.getvalue()


def read_table(data: bytes, source: str) -> BufferTable:
    if len(data) > MAX_BYTES:
        raise ArgumentError(f"{source}: the file is larger than {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ArgumentError(
            f"{source}: byte {error.start} is not UTF-8; save the file as CSV in UTF-8"
        ) from None
    separator = max(SEPARATORS, key=re.split(r"[\r\n]", text.lstrip(), maxsplit=1)[0].count)
    lines = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    filled = (row for row in lines if any(map(str.strip, row)))
    named: dict[int, int] = {}  # the lines of the buffers that are named like totals
    try:
        table = BufferTable(next(filled, []), [], [], [])
        columns = _columns(table.header)
        is_inclusive = table.header[columns["upper"]].strip().lower() == "end"
        for row in filled:
            cells = _fitted(row, table.header)
            fields = {name: cells[at].strip() for name, at in columns.items()}
            if is_named_total(cells):
                times = fields["lower"], fields["upper"]
                if is_named_total(times) or not any(map(INTEGER.fullmatch, times)):
                    table.totals.append(lines.line_num)
                    continue
                named[len(table.rows)] = lines.line_num
            if len(table.rows) == MAX_ROWS:
                raise ValueError(f"the file has more than {MAX_ROWS} buffers")
            table.rows.append(cells)
            table.buffers.append(_buffer(fields, is_inclusive))
    except csv.Error as error:
        raise ArgumentError(f"{source}, line {lines.line_num}: {error}; check the quotes") from None
    except ValueError as error:
        raise ArgumentError(f"{source}, line {max(lines.line_num, 1)}: {error}") from None
    totals = totals_among(table.buffers, named.keys())
    return BufferTable(
        table.header,
        [row for at, row in enumerate(table.rows) if at not in totals],
        [buffer for at, buffer in enumerate(table.buffers) if at not in totals],
        sorted([*table.totals, *(named[at] for at in totals)]),
    )


def _name(heading: str) -> str:
    name = heading.strip().lower()
    return SYNONYMS.get(name, name)


def _columns(header: list[str]) -> dict[str, int]:
    names = list(map(_name, header))
    if missing := [name for name in REQUIRED if name not in names]:
        raise ValueError(
            f"the header lacks {', '.join(missing)}; the file must start with a line such as "
            f"id,lower,upper,size, not {','.join(header)[:80]!r}"
        )
    if repeated := [name for name in MEANINGFUL if names.count(name) > 1]:
        raise ValueError(f"more than one column gives {repeated[0]}")
    return {name: names.index(name) for name in MEANINGFUL if name in names}


def _fitted(row: list[str], header: list[str]) -> list[str]:
    """Editors drop and add empty cells at the end of a row."""
    if any(map(str.strip, row[len(header) :])):
        raise ValueError(f"the row has {len(row)} cells, but the header has {len(header)}")
    return row[: len(header)] + [""] * (len(header) - len(row))


def _buffer(fields: dict[str, str], is_inclusive: bool) -> Buffer:
    for name, reason in UNSUPPORTED.items():
        if fields.get(name):
            raise ValueError(f"{name} is {fields[name][:40]!r}, but {reason}")
    lower, size = _integer("lower", fields["lower"]), _integer("size", fields["size"], 0)
    if is_inclusive:
        upper = _integer("end", fields["upper"], lower - 1) + 1
    else:
        upper = _integer("upper", fields["upper"], lower)
    return Buffer(lower, upper, size, _integer("alignment", fields.get("alignment") or "1", 1))


def _integer(name: str, text: str, least: int | None = None) -> int:
    if not (match := INTEGER.fullmatch(text)):
        raise ValueError(
            f"{name} is {text[:50]!r}; allowed: a whole number of up to 40 plain digits"
        )
    if least is not None and int(match[1]) < least:
        raise ValueError(f"{name} is {text}; allowed: {least} or more")
    return int(match[1])

"""What the readers of text and of console logs share."""

import re
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper

# Colours and cursor moves, window titles, character sets, and two-byte sequences.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])")


def text_of(data: bytes) -> str:
    """Without a byte order mark, and with "\\n" for every kind of line end."""
    return TextIOWrapper(BytesIO(data), "utf-8-sig", "replace").read()


def without_escapes(text: str) -> str:
    """The text without terminal escape sequences. Its lines keep their numbers."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def numbered_matches(
    pattern: str | re.Pattern[str], text: str
) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match, after the number of the line that it starts on."""
    line, position = 1, 0
    for match in re.finditer(pattern, text):
        line += text.count("\n", position, match.start())
        position = match.start()
        yield line, match


def repeated(pattern: str, most: int | None = None) -> str:
    """Takes `pattern` as often as it can, in constant memory, and gives nothing back."""
    # Before Python 3.11.5, a repetition that fails keeps what it has read. These cannot fail.
    return f"(?:{pattern}|){{0,{most or ''}}}+"

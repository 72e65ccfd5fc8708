"""What the readers of console logs share."""

import re

# Colours and cursor moves, window titles, character sets, and two-byte sequences.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])")


def without_escapes(text: str) -> str:
    """The text without terminal escape sequences. Its lines keep their numbers."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text

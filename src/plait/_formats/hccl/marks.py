"""Tells whether a text holds a task dump."""

import re

from plait._formats.text import without_escapes

# One pattern each, because a search is fast only if its pattern begins with fixed text.
_TASKS = (
    r"\[rankId: *+\d++, *+queueId: *+\d++, *+index: *+\d++\]\s*+[A-Z]\w*+\[",
    r"rankIdx: *+\d++, *+threadIdx:",
    r"rankIdx: *+\d++, *+taskIdx: *+\d++, *+\[(?!TaskCcuGraph)\w++\]",
)


def has_dump(text: str) -> bool:
    """A log whose only tasks are CCU launches has none: its schedule is in its microcode."""
    plain = without_escapes(text)
    return any(re.search(pattern, plain) for pattern in _TASKS)

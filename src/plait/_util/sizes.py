"""Byte counts as people type and read them. Suffixes are binary."""

import re

from plait.errors import ArgumentError

SUFFIXES = " KMGT"


def parse_size(option: str, text: str) -> int:
    """Bytes from "4096", "64K" or "1.5 MiB"."""
    match = re.fullmatch(r"(\d{1,18})(\.\d+)?\s*(?:([KMGT])I?)?B?", text.strip().upper())
    unit = 1 << 10 * SUFFIXES.index(match[3] or " ") if match else 0
    if not match or not (size := int(match[1]) * unit + int(float(match[2] or 0) * unit)):
        raise ArgumentError(
            f"{option} is {text!r}; allowed: a number of bytes above 0, such as 512, 64K or 16M"
        )
    return size


def format_size(size: int) -> str:
    """Exactly, in the largest unit that divides it."""
    power = max(power for power in range(len(SUFFIXES)) if size % (1 << 10 * power) == 0)
    return f"{size >> 10 * power} {SUFFIXES[power]}iB" if size and power else f"{size} B"


def rounded_size(size: float) -> str:
    """To one decimal, in the largest unit that it reaches."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, 6)
    return f"{size / 1024**power:.1f} {' KMGTPE'[power]}iB" if power else f"{size:.0f} B"

"""Phrases that messages share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

MAX_LISTED = 8
# Control characters, those that reorder text, and those that XML or UTF-8 cannot hold.
UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def counted(count: int, noun: str) -> str:
    """As in "1 rank" and "2 ranks"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(phrases: Sequence[str]) -> str:
    """As in "a, b and c". Beyond MAX_LISTED they are only counted."""
    if len(phrases) > MAX_LISTED:
        phrases = [*phrases[:MAX_LISTED], f"{len(phrases) - MAX_LISTED} more"]
    return " and ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def quoted(text: str, most: int = 60) -> str:
    """In quotation marks, and cut short after `most` characters."""
    return repr(text if len(text) <= most else f"{text[:most]}...")


def printable(text: str) -> str:
    """Escape what would steer a terminal or break a document. Tabs and line feeds stay."""
    return re.sub(UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "rank 1, rank 4 and rank 6"."""
    return listed([f"rank {rank}" for rank in sorted(ranks)])


def outside_majority(values: Mapping[int, object]) -> list[int]:
    """The ranks whose value is not that of more than half of them."""
    counts = Counter(values.values())
    return [rank for rank, value in values.items() if 2 * counts[value] <= len(values)]


def contrast(values: Mapping[int, str]) -> str:
    """Who has which value. Only those outside a majority are named, if there is one."""
    holders: dict[str, list[int]] = {}
    for rank, value in sorted(values.items()):
        holders.setdefault(value, []).append(rank)
    usual = max(holders, key=lambda value: len(holders[value]))
    ending = ""
    if 2 * len(holders[usual]) > len(values):
        ending = f", where the other {len(holders.pop(usual))} ranks have {usual}"
    sides = [
        f"{name_ranks(ranks)} {'has' if len(ranks) == 1 else 'have'} {value}"
        for value, ranks in holders.items()
    ]
    return "; ".join(sides[:MAX_LISTED]) + ending

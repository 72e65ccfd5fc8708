"""Phrases that error messages share."""

from collections.abc import Iterable, Mapping

from plait.wording import MAX_LISTED, listed


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "rank 1, rank 4 and rank 6"."""
    return listed([f"rank {rank}" for rank in sorted(ranks)])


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

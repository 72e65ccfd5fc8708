"""Numbering and counting of equal entries, for columns that are too long for a loop."""

import numpy as np

from plait.plan.model import Column


def by_first_appearance(keys: Column) -> tuple[Column, Column]:
    """Number the distinct keys as they appear. Gives each entry's number, and each one's first."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    first_alike = np.empty_like(order)
    first_alike[order] = order[ordered.searchsorted(ordered)]
    is_first = first_alike == np.arange(len(keys))
    return is_first.cumsum()[first_alike] - 1, is_first.nonzero()[0]


def earlier_alike(keys: Column) -> Column:
    """Per entry, how many equal ones come before it."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    counts = np.empty_like(order)
    counts[order] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return counts


def distinct(keys: Column) -> Column:
    """In rising order. `np.unique` would import `numpy.ma`, and slow a small first call."""
    ordered = np.sort(keys)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def expanded(counts: Column) -> tuple[Column, Column]:
    """All pairs of an index into `counts` and a number below that count, in order."""
    indices = np.arange(len(counts)).repeat(counts)
    return indices, np.arange(len(indices)) - (counts.cumsum() - counts)[indices]

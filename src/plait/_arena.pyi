from collections.abc import Callable, Sequence

_Rows = Sequence[
    tuple[int, int, int, int]
]  # first section, section after the last, size, alignment

def greedy(rows: _Rows, best_fit: bool) -> list[int]:
    """The offsets from placing the rows in their order."""

def search(
    rows: _Rows, ceilings: Sequence[int], budget: int, progress: Callable[[int], object] | None
) -> tuple[list[int] | None, bool, int]:
    """For sorted rows: offsets if found, whether it is proved that none exist, and steps spent."""

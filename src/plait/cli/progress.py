"""The bar of a proof or a search, which say how far they are through a callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plait._util import progress_bars
from plait._util.progress_bars import Reading

SECONDS_BEFORE_PROGRESS = 1.0


@contextmanager
def progress_bar(source: str, verb: str = "Proving") -> Iterator[Callable[[int, int], None]]:
    """For work that is usually over before anybody could read a bar. It takes (done, total)."""
    reading = Reading(f"Preparing {source}")

    def advance(done: int, total: int) -> None:
        nonlocal reading
        reading = Reading(f"{verb} {source}", done, total)

    with progress_bars.progress_bar(
        lambda: reading, in_percent=True, after_seconds=SECONDS_BEFORE_PROGRESS
    ):
        yield advance
        reading = reading._replace(done=reading.total or 0)

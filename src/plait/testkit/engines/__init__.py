"""Two ways to run the chain: local processes, or Celery. Both do the steps in a `Worker`."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from plait.testkit.pipeline import Report, Ticket
from plait.testkit.sources import Source


class Engine(Protocol):
    def start(self) -> list[Source]:
        """Bring up `chain.places(job)`. Raises ArgumentError if one of them cannot serve.

        Returns the files that they have loaded.
        """

    def run(self, tickets: Iterable[Ticket]) -> Iterator[tuple[Ticket, list[Report]]]:
        """Each case with the reports of its steps, as it ends. Takes few tickets ahead."""

    def close(self) -> None:
        """At once, also in the middle of `start` or `run`."""

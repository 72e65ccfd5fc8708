"""The engines, which carry the pipeline's steps to local processes or through Celery."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from plait.testkit.pipeline import CaseRequest, StepResult
from plait.testkit.sources import Source

Ended = tuple[CaseRequest, list[StepResult]]


class Engine(Protocol):
    def start(self) -> list[Source]:
        """Starts `pipeline.worker_ids(job)`. Raises ArgumentError if one of them cannot serve.

        Returns the files that they have loaded.
        """

    def run(self, case_requests: Iterable[CaseRequest]) -> Iterator[Ended]:
        """Each case with the results of its steps, as it ends. Takes few requests ahead."""

    def close(self) -> None:
        """At once, also in the middle of `start` or `run`."""

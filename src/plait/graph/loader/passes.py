"""One pass over a loader, from its start to whatever ends it."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from plait.graph.loader.dealing import Dealer
from plait.graph.loader.peers import Peers
from plait.graph.loader.pipeline import Pipeline
from plait.graph.loader.prefetching import Prefetcher, Workshop


@dataclass
class Place:
    """How far the consumer has come. What the threads have run ahead does not count."""

    epoch: int = 0
    position: int = 0
    is_begun: bool = False  # Then the next pass is the next epoch, even if this one is left early.


class Pass(Iterator[Any]):
    """The iterator over one epoch. Its threads stop when it ends, fails or is dropped."""

    def __init__(self, workshop: Workshop, pipeline: Pipeline, peers: Peers, place: Place) -> None:
        self._workshop, self._pipeline, self._peers, self._place = workshop, pipeline, peers, place
        self.prefetcher = Prefetcher(workshop, place.epoch, place.position)
        dealer = Dealer(workshop, peers, self.prefetcher, place.epoch, place.position)
        self._dealer: Dealer | None = dealer
        self.skipped = dealer.skipped
        self._stop = weakref.finalize(self, self.prefetcher.stop)  # It also runs at exit.
        self.prefetcher.start()
        place.is_begun = True

    def __next__(self) -> Any:
        if self._dealer is None:
            raise StopIteration
        try:
            batch = self._next_batch(self._dealer)
        except BaseException as error:
            if not isinstance(error, Exception):
                self._peers.leave()
            self.close()
            raise
        if batch is None:
            self.close()
            raise StopIteration
        return batch

    def close(self) -> None:
        self._dealer = None
        self._stop()

    def _next_batch(self, dealer: Dealer) -> Any:
        self.prefetcher.require_running()
        workshop, place = self._workshop, self._place
        if (arrays := dealer.deal()) is None:
            place.epoch, place.position, place.is_begun = place.epoch + 1, 0, False
            return None
        if workshop.mixer is not None:
            key = (workshop.schedule.seed, place.epoch, dealer.position, workshop.rank)
            arrays = workshop.mixer.mixed(arrays, Random(f"{key} mix"))
        place.position = dealer.position
        return self._pipeline.batch(arrays)

"""The Loader: a data set and a sample function, as epoch after epoch of batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

from plait.graph.attributes import whole
from plait.graph.errors import CapError, GraphError
from plait.graph.loader.buffers import Buffers
from plait.graph.loader.checkpoint import as_state, from_state
from plait.graph.loader.mixing import Mix, Mixer
from plait.graph.loader.passes import Pass, Place
from plait.graph.loader.peers import Peers
from plait.graph.loader.pipeline import Pipeline, SampleFunction
from plait.graph.loader.prefetching import Prefetcher, SkippedSample, Workshop
from plait.graph.loader.runner import Runner
from plait.graph.loader.schedule import Schedule
from plait.graph.loader.source import Data, Source
from plait.graph.planner import POLICIES, byte_limit

if TYPE_CHECKING:
    from plait import Communicator

# Beside those ahead: the batch that the loop holds, and the one that it is about to get.
IN_HAND = 2
# With on_error="skip": the step that is looked ahead to, and the copy that closes a gap.
FOR_SKIPPING = 2


class Loader:
    """Batches of `sample(file, label)` over a sequence of (file or bytes, label).

    `sample` is called once, with values of a graph, and `threads` threads then run that graph
    ahead of the loop. Each pass is the next epoch. With `comm`, all ranks make the loader and
    iterate over it together: each sample goes to one of them, and all get equally many batches.
    """

    def __init__(
        self,
        data: Data,
        sample: SampleFunction,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        threads: int = 1,
        comm: "Communicator | None" = None,
        drop_last: bool = False,
        on_error: str = "raise",
        mix: Mix | Sequence[Mix] | None = None,
        prefetch: int | None = None,
        max_bytes: int | str | None = None,
        max_file_bytes: int | str = "256MiB",
        rewrite: bool = True,
    ) -> None:
        peers = self._peers = Peers(comm)

        def set_up() -> tuple[Pipeline, Workshop, int]:
            if on_error not in POLICIES:
                raise GraphError(f"on_error is {on_error!r}; allowed: {', '.join(POLICIES)}")
            rows, workers = whole("batch_size", batch_size, 1), whole("threads", threads, 1)
            source = Source(
                data, whole("max_file_bytes", byte_limit("max_file_bytes", max_file_bytes))
            )
            schedule = Schedule(
                source.length, rows, peers.size, bool(shuffle), whole("seed", seed), bool(drop_last)
            )
            pipeline, skips = Pipeline(sample, source, rewrite), on_error == "skip"
            mixer = None if mix is None else Mixer(mix, pipeline.specs)
            # Small batches must still give each thread a sample to run and one to go on to.
            enough = max(2, -(-2 * workers // rows))
            ahead = enough if prefetch is None else whole("prefetch", prefetch, 1)
            batches = ahead + IN_HAND + FOR_SKIPPING * skips
            planned = _planned_bytes(pipeline, workers, batches, rows, max_bytes)
            runners = [Runner(pipeline.plan) for _ in range(workers)]
            buffers = Buffers(pipeline.specs, rows, batches)
            workshop = Workshop(source, schedule, peers.rank, runners, buffers, mixer, skips, ahead)
            return pipeline, workshop, planned

        self._pipeline, self._workshop, self.planned_bytes = peers.together(set_up)
        schedule = self._schedule = self._workshop.schedule
        outputs = [str(spec) for spec in self._pipeline.specs]
        peers.require_alike(asdict(schedule) | {"on_error": on_error, "the sample": outputs})
        if 0 < schedule.end < peers.size:
            raise GraphError(
                f"the length of data is {schedule.samples}, but there are {peers.size} ranks; "
                "allowed: at least one sample for each rank, as none is repeated"
            )
        self.plan = self._pipeline.plan  # of one sample
        self.skipped: list[SkippedSample] = []  # by any rank, in the latest pass
        self._place = Place()
        self._prefetcher: Prefetcher | None = None
        self._is_closed = False

    def __len__(self) -> int:
        """The batches of a whole epoch on each rank, if no sample is skipped."""
        return self._schedule.batches

    def __iter__(self) -> Iterator[Any]:
        if self._is_closed:
            raise GraphError("the loader is closed")
        place = self._place
        self._move_to(Place(place.epoch + 1) if place.is_begun else place)
        batches = Pass(self._workshop, self._pipeline, self._peers, self._place)
        self._prefetcher, self.skipped = batches.prefetcher, batches.skipped
        return batches

    @property
    def epoch(self) -> int:
        """The epoch that is under way, from 0. Once a pass has run to its end, the next."""
        return self._place.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A state that was just loaded for it still applies."""
        if (epoch := whole("epoch", epoch)) != self._place.epoch or self._place.is_begun:
            self._move_to(Place(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was taken. It is the same on all ranks."""
        return as_state(self._schedule, self._place.epoch, self._place.position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass the rest of the state's epoch."""
        self._move_to(Place(*from_state(self._schedule, state)))

    def close(self) -> None:
        """Stop the threads and leave the other ranks. Batches that are held stay valid."""
        self._is_closed = True
        self._move_to(self._place)
        self._workshop.buffers.clear()
        self._peers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _move_to(self, place: Place) -> None:
        """The arenas serve one pass at a time, so the last one's threads must have ended."""
        if self._prefetcher is not None:
            self._prefetcher.stop()
        self._prefetcher, self._place = None, place


def _planned_bytes(
    pipeline: Pipeline, threads: int, batches: int, rows: int, max_bytes: int | str | None
) -> int:
    arena_bytes = pipeline.plan.arena_bytes
    batch_bytes = rows * sum(spec.max_bytes for spec in pipeline.specs)
    planned = threads * arena_bytes + batches * batch_bytes
    if (cap := byte_limit("max_bytes", max_bytes)) is not None and planned > cap:
        raise CapError(
            f"the loader needs {planned} bytes, but max_bytes is {cap}: an arena of {arena_bytes} "
            f"for each of {threads} threads, and {batches} batches of {batch_bytes}"
        )
    return planned

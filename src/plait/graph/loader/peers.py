"""What the loaders of the ranks tell each other.

They talk on a communicator of their own, so no call of theirs can pair with one of the program's.
Only the consumer's thread does, when it asks for a batch, so all make the same calls in order.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import plait
from plait.errors import MismatchError, PlaitError
from plait.graph.errors import GraphError, InputError
from plait.graph.loader.prefetching import Share, SkippedSample

if TYPE_CHECKING:
    from plait import Communicator

Result = TypeVar("Result")


class Peers:
    """The ranks that share a data set. Without a communicator there is one."""

    def __init__(self, comm: "Communicator | None") -> None:
        self.rank, self.size = 0, 1
        self._comm: Communicator | None = None
        if comm is None:
            return
        if not isinstance(comm, plait.Communicator):
            raise GraphError(f"comm is a {type(comm).__name__}; allowed: a Communicator, or None")
        self.rank, self.size = comm.rank, comm.size
        if comm.size > 1:
            self._comm = comm.split(0, comm.rank)
            self._comm.timeout = comm.timeout

    def all_gather(self, own: Any) -> list[Any]:
        return [own] if self._comm is None else list(self._comm.all_gather_object(own))

    def together(self, work: Callable[[], Result]) -> Result:
        """A part of setting up, which fails on all ranks if it fails on one."""
        if self._comm is None:
            return work()
        from plait.graph.sync import on_every_rank

        return on_every_rank(self._comm, work)

    def require_alike(self, settings: Mapping[str, Any]) -> None:
        everyones = self.all_gather(settings)
        for rank, theirs in enumerate(everyones):
            for name, first in everyones[0].items():
                if theirs[name] != first:
                    raise MismatchError(
                        f"the ranks' loaders differ: {name} is {first!r} on rank 0, "
                        f"but {theirs[name]!r} on rank {rank}",
                        ranks=(0, rank),
                    )

    def review(self, epoch: int, share: Share) -> dict[int, SkippedSample]:
        """What any rank skipped in this step, by position. If one failed, all raise."""
        failure = share.failures[min(share.failures)] if share.failures else None
        place = f"position {share.step.start} of epoch {epoch}"
        cause = None if failure is None else (_words(failure), isinstance(failure, InputError))
        places, causes, skipped = zip(*self.all_gather((place, cause, share.skipped)), strict=True)
        for rank, theirs in enumerate(places):
            if theirs != places[0]:
                raise MismatchError(
                    f"the ranks' loaders are out of step: rank 0 is at {places[0]}, but rank "
                    f"{rank} is at {theirs}; all ranks must take the same batches",
                    ranks=(0, rank),
                )
        if failure is not None:
            raise failure
        for rank, theirs in enumerate(causes):
            if theirs is not None:
                message, is_bad_input = theirs
                text = f"on rank {rank}: {message}"
                error = InputError(text) if is_bad_input else GraphError(text)
                error.peer = rank
                raise error
        return dict(sorted(entry for each in skipped for entry in each.items()))

    def leave(self) -> None:
        """For an interrupted rank, which the others would wait for."""
        if self._comm is not None:
            self._comm.abort()

    def close(self) -> None:
        if self._comm is not None:
            self._comm.close()


def _words(error: BaseException) -> str:
    if isinstance(error, PlaitError):
        return str(error)
    return ", ".join([repr(error), *getattr(error, "__notes__", ())])

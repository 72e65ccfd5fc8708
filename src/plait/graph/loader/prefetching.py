"""The threads that run one rank's samples of an epoch, a few batches ahead of the consumer."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from queue import SimpleQueue
from typing import NamedTuple

from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array
from plait.graph.loader.buffers import Buffers
from plait.graph.loader.mixing import Mixer
from plait.graph.loader.runner import Runner, add_place
from plait.graph.loader.schedule import Schedule
from plait.graph.loader.source import Source, describe, path_of

LIVENESS_SECONDS = 0.2


class SkippedSample(NamedTuple):
    """A sample that an epoch left out, and why."""

    sample: int  # its index in the data
    path: str | None  # None if the data holds its bytes
    reason: str


class Workshop(NamedTuple):
    """What a loader's threads work with. It does not refer to the loader, so that can be freed."""

    source: Source
    schedule: Schedule
    rank: int
    runners: Sequence[Runner]  # one for each thread
    buffers: Buffers
    mixer: Mixer | None
    skips: bool
    prefetch: int


class Share:
    """One rank's rows of a step, which the threads fill."""

    def __init__(self, step: range, positions: range, arrays: list[Array]) -> None:
        self.step, self.positions, self.arrays = step, positions, arrays
        self.skipped: dict[int, SkippedSample] = {}  # by position
        self.failures: dict[int, BaseException] = {}
        self.finished = count(1)
        self.done = threading.Event()
        if not positions:
            self.done.set()


class Prefetcher(Iterator[Share]):
    """This rank's shares of the steps from a position on, in order.

    Only the consumer hands out work, a share for each that it takes, which bounds the memory.
    """

    def __init__(self, workshop: Workshop, epoch: int, position: int) -> None:
        self._workshop, self._epoch = workshop, epoch
        self.order = workshop.schedule.order(epoch)
        self._steps = workshop.schedule.steps(position)
        self._ahead: deque[Share] = deque()
        # It needs no lock, so a garbage collection may call `stop` at any point.
        self._tasks: SimpleQueue[tuple[Share, int] | None] = SimpleQueue()
        self._data_lock = threading.Lock()  # A sequence over an open archive seeks and then reads.
        self._is_stopped = False
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        for _ in range(self._workshop.prefetch):
            self._hand_out()
        for runner in self._workshop.runners:
            # Python would wait for other threads before the exit handler that stops them.
            thread = threading.Thread(None, self._work, "plait-loader", (runner,), daemon=True)
            thread.start()
            self._threads.append(thread)

    def __next__(self) -> Share:
        while True:
            self.require_running()
            try:
                share = self._ahead[0]
            except IndexError:
                raise StopIteration from None
            if share.done.wait(LIVENESS_SECONDS):
                self._hand_out()
                return self._ahead.popleft()

    def require_running(self) -> None:
        if self._is_stopped or not all(thread.is_alive() for thread in self._threads):
            raise GraphError(
                f"this pass over epoch {self._epoch} has ended: its loader has since begun "
                "another, been moved to another place, been closed, or been forked"
            )

    def stop(self) -> None:
        """Each thread finishes the sample that it has begun."""
        self._is_stopped = True
        self._ahead.clear()
        for _ in self._threads:
            self._tasks.put(None)
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

    def _hand_out(self) -> None:
        if (step := next(self._steps, None)) is not None:
            positions = self._workshop.schedule.share(step, self._workshop.rank)
            share = Share(step, positions, self._workshop.buffers.take(len(positions)))
            self._ahead.append(share)
            for row in range(len(positions)):
                self._tasks.put((share, row))

    def _work(self, runner: Runner) -> None:
        while task := self._tasks.get():
            if not self._is_stopped:
                self._run(runner, *task)
            del task  # An idle thread must not keep a batch alive.

    def _run(self, runner: Runner, share: Share, row: int) -> None:
        workshop, position, file = self._workshop, share.positions[row], None
        source, index = workshop.source, int(self.order[position])
        try:
            with self._data_lock:
                file, label = source.item(index)
            rows = [array[row, ...] for array in share.arrays]
            runner.draws.seed(workshop.schedule.seed, self._epoch, index)
            runner.run((source.file(file), source.label(label)), rows)
            if workshop.mixer is not None:
                workshop.mixer.check_label(rows[1])
        except BaseException as error:
            if workshop.skips and isinstance(error, InputError):
                share.skipped[position] = SkippedSample(index, path_of(file), str(error))
            else:
                add_place(error, describe(index, path_of(file)))
                share.failures[position] = error
        if next(share.finished) == len(share.positions):
            share.done.set()

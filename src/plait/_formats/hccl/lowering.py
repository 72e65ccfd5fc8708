"""Turns a dump's steps into the four tasks."""

from pathlib import Path

from plait._formats.hccl.dumps import Dump
from plait._formats.hccl.lines import ByteRange, Notify, TaskLine
from plait._formats.hccl.terms import QUEUE_WORDS, DumpTerms, notify_name, place
from plait.plan import Buffer, Channel, Collective, Draft, Plan, Slice, Task, TaskKind
from plait.plan.collective import CUSTOM

USER_BUFFERS = {"INPUT": Buffer.INPUT, "OUTPUT": Buffer.OUTPUT}


class Lowering:
    """The translation of a dump: its `plan`, and for each task line its row in `rows`."""

    def __init__(self, dump: Dump, ranks: int, path: Path) -> None:
        self._dump, self._path = dump, path
        self._streams: list[str] = []
        self._channels: list[str] = []
        self._notifies: dict[Notify, int] = {}
        self._tasks = 0
        self.rows: dict[int, int] = {}

        sizes, self._staging, scratch_size = _layout(dump, ranks)
        collective = Collective(CUSTOM, ranks, 1, None, "uniform", "separate", sizes)
        self._draft = Draft(dump.test or path.stem, collective)
        self._draft.scratch_sizes = [scratch_size] * ranks
        for (rank, index), queue in sorted(dump.queues.items()):
            if queue.steps:
                self._add_queue(rank, f"{QUEUE_WORDS[dump.variant]} {index}", queue.steps)
        self.plan: Plan = self._draft.build(DumpTerms(self._streams, self._channels, self._staging))

    def _add_queue(self, rank: int, name: str, steps: list[TaskLine]) -> None:
        """An RDMA write is handed to the link, whose own stream does it and the later posts."""
        stream = self._add_stream(rank, name)
        links: dict[int, tuple[int, int]] = {}  # by peer: a stream, and the channel that feeds it
        for position, step in enumerate(steps):
            action = step.action
            origin = f"{self._path}:{step.line}: {place(self._dump.variant, step, position)}"
            is_write = action.is_rdma and action.name.startswith("Write")
            if is_write and action.peer not in links:
                link = f"RDMA link of {name} to rank {action.peer}"
                feed = self._add_channel(f"the {link}", Channel())
                links[action.peer] = self._add_stream(rank, link), feed
            doer = stream
            if is_write or (action.name == "Post" and action.peer in links):
                doer, feed = links[action.peer]
                self._add(Task(TaskKind.SIGNAL, stream, channel=feed, origin=origin))
                self._add(Task(TaskKind.WAIT, doer, channel=feed, origin=origin))
            self.rows[step.line] = self._tasks
            self._add(self._task(step, doer, origin))

    def _task(self, step: TaskLine, stream: int, origin: str) -> Task:
        action = step.action
        if notify := action.notify:
            if notify not in self._notifies:
                self._notifies[notify] = self._add_channel(
                    notify_name(notify), Channel(one_bit=True)
                )
            return Task(action.kind, stream, channel=self._notifies[notify], origin=origin)
        source, destination = map(self._slice, action.ranges)
        sources = (destination, source) if action.kind == TaskKind.REDUCE else (source,)
        return Task(action.kind, stream, sources, (destination,), origin=origin)

    def _slice(self, part: ByteRange) -> Slice:
        # Empty copies are padding, and their offsets mean nothing.
        start = part.start + self._staging.get(part.buffer, 0) if part.length else 0
        return Slice(part.rank, USER_BUFFERS.get(part.buffer, Buffer.SCRATCH), start, part.length)

    def _add(self, task: Task) -> None:
        self._draft.add_task(task)
        self._tasks += 1

    def _add_stream(self, rank: int, name: str) -> int:
        self._streams.append(name)
        return self._draft.add_stream(rank)

    def _add_channel(self, name: str, channel: Channel) -> int:
        self._channels.append(name)
        return self._draft.add_channel(channel)


def _layout(dump: Dump, ranks: int) -> tuple[tuple[int, ...], dict[str, int], int]:
    """A dump gives no sizes, so a buffer is as large as its use.

    Returns the sizes of the inputs and outputs, the starts of the other buffers in scratch, and
    the size of scratch.
    """
    sizes = [0] * (2 * ranks)
    extents: dict[str, int] = {}
    for step in dump.steps():
        for rank, buffer, start, length in step.action.ranges:
            if length and buffer in USER_BUFFERS:
                block = USER_BUFFERS[buffer] * ranks + rank
                sizes[block] = max(sizes[block], start + length)
            elif length:
                extents[buffer] = max(extents.get(buffer, 0), start + length)
    staging, end = {}, 0
    for buffer, extent in sorted(extents.items()):
        # A byte is left between two buffers, so that no finding joins their ranges.
        staging[buffer], end = end, end + extent + 1
    return tuple(sizes), staging, end

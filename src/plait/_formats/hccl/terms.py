"""Speaks of a plan as the dump does: queues, notifies and byte ranges of named buffers."""

from collections.abc import Sequence

from plait._formats.hccl.lines import Notify, TaskLine, Variant
from plait._formats.terms import FileTerms
from plait.plan import Buffer, Slice

QUEUE_WORDS: dict[Variant | None, str] = {"A": "queue", "B": "thread", "V3": "stream"}


class DumpTerms(FileTerms):
    """The names that a dump has for the parts of its plan.

    `staging` gives where each of the dump's other buffers starts in scratch, in that order.
    """

    def __init__(
        self, streams: Sequence[str], channels: Sequence[str], staging: dict[str, int]
    ) -> None:
        super().__init__(streams, channels, "byte")
        self.staging = staging

    def range(self, part: Slice) -> str:
        name, start = part.buffer.name, part.start
        if part.buffer == Buffer.SCRATCH:
            for buffer, base in self.staging.items():
                if base <= part.start:
                    name, start = buffer, part.start - base
        return f"rank {part.rank} {name}[{start}:{start + part.length}]"


def place(variant: Variant | None, step: TaskLine, position: int) -> str:
    index = position if step.printed_index is None else step.printed_index
    queue = f"{QUEUE_WORDS[variant]} {step.queue}"
    return f"rank {step.rank}, {queue}, index {index} ({step.action.name})"


def notify_name(notify: Notify) -> str:
    if notify.sender in (None, notify.receiver):
        return f"{notify.name} of rank {notify.receiver}"
    return f"the {notify.name} from rank {notify.sender} to rank {notify.receiver}"

"""Writes a matched pattern as a plan, with one stream for each rank.

A batch first posts all its items, and then waits for each one's partner to have been posted. A
rank's input is all that it sends, and its output all that it receives.
"""

from plait._formats.batch.matching import Pair
from plait._formats.batch.pattern import Item, Pattern
from plait._formats.terms import FileTerms
from plait.plan import Buffer, Collective, Draft, Plan, Slice, Task, TaskKind
from plait.plan.collective import CUSTOM


def lower(pattern: Pattern, pairs: list[Pair], waits_for_receive: set[Item]) -> Plan:
    ranks = len(pattern.batches)
    counts = [0] * (2 * ranks)
    posts: dict[Item, list[Task]] = {}
    ends: dict[Item, list[Task]] = {}
    scratch_sizes = [0] * ranks
    channels: list[str] = []

    def signal(item: Item, waiter: Item, name: str) -> None:
        channel = len(channels)
        channels.append(f"the {name} of line {item.line}")
        posts.setdefault(item, []).append(Task(TaskKind.SIGNAL, item.rank, channel=channel))
        ends.setdefault(waiter, []).append(Task(TaskKind.WAIT, waiter.rank, channel=channel))

    def room(item: Item, length: int) -> Slice:
        buffer = Buffer.INPUT if item.sends else Buffer.OUTPUT
        block = buffer * ranks + item.rank
        counts[block] += length
        return Slice(item.rank, buffer, counts[block] - length, length)

    for send, receive in sorted(pairs):
        length = min(send.bytes, receive.bytes)
        wire = Slice(receive.rank, Buffer.SCRATCH, scratch_sizes[receive.rank], length)
        scratch_sizes[receive.rank] += length
        posts[send] = [Task(TaskKind.COPY, send.rank, (room(send, length),), (wire,))]
        signal(send, receive, "message")
        ends[receive].append(Task(TaskKind.COPY, receive.rank, (wire,), (room(receive, length),)))
        if send in waits_for_receive:
            signal(receive, send, "receive")

    collective = Collective(CUSTOM, ranks, 1, None, "uniform", "separate", tuple(counts))
    draft = Draft("batch_send_recv", collective)
    draft.scratch_sizes = scratch_sizes
    for _ in channels:
        draft.add_channel()
    for rank, batches in enumerate(pattern.batches):
        draft.add_stream(rank)
        for batch in batches:
            origins = list(map(pattern.origin, batch))
            for phase in (posts, ends):
                for item, origin in zip(batch, origins, strict=True):
                    for task in phase.get(item, ()):
                        draft.add_task(task._replace(origin=origin))
    return draft.build(FileTerms(["batches"] * ranks, channels, "byte"))

"""Writes a kernel, once its order is resolved, as a plan.

A lane becomes a stream, and an edge becomes a channel of its own.
"""

from collections import defaultdict

from plait._formats.mscclpp.buffers import Buffers, ChunkTerms
from plait._formats.mscclpp.program import Counter
from plait._formats.mscclpp.steps import KernelStep
from plait._formats.mscclpp.unrolling import Kernel
from plait.plan import Channel, Draft, Plan, Task, TaskKind


def lower(name: str, kernel: Kernel, buffers: Buffers) -> Plan:
    draft = Draft(name, buffers.collective)
    draft.scratch_sizes = buffers.scratch_sizes
    channel_names: list[str] = []

    def new_channel(channel_name: str, initial: int = 0) -> int:
        channel_names.append(channel_name)
        return draft.add_channel(Channel(initial))

    counters: dict[Counter, int] = {}
    waits: dict[KernelStep, list[int]] = defaultdict(list)
    signals: dict[KernelStep, list[int]] = defaultdict(list)
    for lane in kernel.lanes:
        passed: dict[int, int] = {}  # per lane, the last position that this one is known to follow
        for step in lane.steps:
            passed[lane.index] = step.position - 1
            for sources, label in step.after:
                if sources and sources[0].position <= passed.get(sources[0].lane.index, -1):
                    continue
                if not isinstance(label, str):
                    label = f"the packet flag of {buffers.name(buffers.slice(label))}"
                waits[step].append(channel := new_channel(label))
                for source in sources:
                    signals[source].append(channel)
                    passed[source.lane.index] = source.position
            if step.counter and step.counter not in counters:
                counters[step.counter] = new_channel(str(step.counter), step.counter.initial)

    for lane in kernel.lanes:
        stream = draft.add_stream(lane.rank)
        for step in lane.steps:
            origin = step.op.origin
            for channel in waits.get(step, ()):
                draft.add_task(Task(TaskKind.WAIT, stream, channel=channel, origin=origin))
            if step.counter:
                kind = TaskKind.WAIT if step.is_wait else TaskKind.SIGNAL
                draft.add_task(Task(kind, stream, channel=counters[step.counter], origin=origin))
            elif step.sources:
                kind = TaskKind.COPY if len(step.sources) == 1 else TaskKind.REDUCE
                reads, writes = (
                    tuple(map(buffers.slice, parts)) for parts in (step.sources, step.destinations)
                )
                draft.add_task(Task(kind, stream, reads, writes, origin=origin))
            for channel in signals.get(step, ()):
                draft.add_task(Task(TaskKind.SIGNAL, stream, channel=channel, origin=origin))
    return draft.build(ChunkTerms([lane.name for lane in kernel.lanes], channel_names, buffers))

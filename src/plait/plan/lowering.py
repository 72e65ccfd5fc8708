"""Rewrites that fit a plan to the runtime. They come before the proof of what runs."""

from collections.abc import Container, Iterable
from functools import cache

import numpy as np

from plait.plan.collective import Buffer
from plait.plan.draft import Draft
from plait.plan.model import (
    Channel,
    ChannelTable,
    Column,
    Mask,
    Plan,
    Slice,
    Task,
    TaskKind,
    TaskTable,
)

# Up to here every rank signals every other, in one step. Above, or across hosts, where each
# signal is a system call, they take log2(ranks) steps.
MESH_BARRIER_RANKS = 16

_Row = tuple[int, int, int, int, int, int]  # of the task table


def task_ranks(plan: Plan) -> Column:
    return plan.stream_ranks[plan.tasks.stream]


def remote_arrays(plan: Plan) -> set[Buffer]:
    """Which of input and output some rank reaches on another."""
    reached = plan.slices.buffer[_is_remote(plan)]
    return {buffer for buffer in (Buffer.INPUT, Buffer.OUTPUT) if buffer.value in reached}


def with_barrier(plan: Plan) -> Plan:
    """Add a barrier beside the plan, so that no rank leaves before all have entered."""
    ranks = plan.ranks
    if ranks > MESH_BARRIER_RANKS or plan.hosts.min() != plan.hosts.max():
        distances = [1 << k for k in range((ranks - 1).bit_length())]
        steps = [
            [(rank, (rank + distance) % ranks) for rank in range(ranks)] for distance in distances
        ]
        return _with_steps_beside(plan, steps)
    known = _signalled_pairs(plan)
    pairs = (
        (rank, (rank + distance) % ranks) for rank in range(ranks) for distance in range(1, ranks)
    )
    missing = [pair for pair in pairs if pair not in known]
    if plan.stream_ranks.tolist() != list(range(ranks)):
        return _with_steps_beside(plan, [missing])
    # A signal never blocks, and a wait at the very end holds nothing up.
    signals, waits = _barrier_step(plan, missing, first_stream=0, first_channel=len(plan.channels))
    return _extended(plan, signals, waits, [], len(missing))


def _signalled_pairs(plan: Plan) -> set[tuple[int, int]]:
    """The pairs of ranks of which the second is sure to wait for a signal of the first."""
    ends: dict[int, tuple[set[int], set[int]]] = {}
    tasks = plan.tasks
    rows = zip(tasks.kind.tolist(), tasks.channel.tolist(), task_ranks(plan).tolist(), strict=True)
    for kind, channel, rank in rows:
        if kind >= TaskKind.SIGNAL and not plan.channels.initial[channel]:
            ends.setdefault(channel, (set(), set()))[kind == TaskKind.WAIT].add(rank)
    return {
        (min(signallers), waiter)
        for signallers, waiters in ends.values()
        if len(signallers) == 1
        for waiter in waiters
    }


def _with_steps_beside(plan: Plan, steps: list[list[tuple[int, int]]]) -> Plan:
    rows, channels = [], 0
    for pairs in steps:
        for half in _barrier_step(
            plan, pairs, len(plan.stream_ranks), len(plan.channels) + channels
        ):
            rows += half
        channels += len(pairs)
    return _extended(plan, [], rows, list(range(plan.ranks)), channels)


def _barrier_step(
    plan: Plan, pairs: list[tuple[int, int]], first_stream: int, first_channel: int
) -> tuple[list[_Row], list[_Row]]:
    """The signals and the waits. Each pair gets a new channel."""
    signals, waits = (
        [
            (kind, first_stream + pair[end], channel, 0, 0, len(plan.origins))
            for channel, pair in enumerate(pairs, first_channel)
        ]
        for end, kind in enumerate((TaskKind.SIGNAL.value, TaskKind.WAIT.value))
    )
    return signals, waits


def _extended(
    plan: Plan, before: list[_Row], after: list[_Row], stream_ranks: list[int], channels: int
) -> Plan:
    """With a barrier's tasks round its own, and with the streams and channels that those need."""
    added = np.array(before + after, np.int64).reshape(-1, len(plan.tasks.columns())).T
    tasks = (
        np.concatenate((new[: len(before)], own, new[len(before) :]))
        for own, new in zip(plan.tasks.columns(), added, strict=True)
    )
    plain = np.zeros(channels, np.int64)
    return Plan(
        plan.name,
        plan.collective,
        plan.hosts,
        plan.scratch_sizes,
        plan.scratch_symbols,
        np.concatenate((plan.stream_ranks, np.array(stream_ranks, np.int64))),
        ChannelTable(*(np.concatenate((own, plain)) for own in plan.channels.columns())),
        TaskTable(*tasks),
        plan.slices,
        (*plan.origins, "barrier"),
    )


def only_writes_scratch(plan: Plan) -> bool:
    """Whether that is all that a rank does to another's memory, as between hosts."""
    is_other = plan.slice_is_source() | (plan.slices.buffer != Buffer.SCRATCH)
    return not (_is_remote(plan) & is_other).any()


def unit_by_unit(plan: Plan, rows: Container[int]) -> Plan:
    """Replace each of these copies or reductions with one for each of its units."""
    draft = Draft.without_tasks(plan)
    for row, task in enumerate(plan):
        if row not in rows:
            draft.add_task(task)
            continue
        for unit in range(task.sources[0].length):
            sources, destinations = (
                tuple(part[unit] for part in parts) for parts in (task.sources, task.destinations)
            )
            draft.add_task(task._replace(sources=sources, destinations=destinations))
    return draft.build()


def one_stream_per_rank(plan: Plan, order: Iterable[int]) -> Plan:
    """Run each rank's tasks as they come in `order`, in which each follows all that it must.

    Channels within a rank are then not needed. No rank can wait for what comes later in the order,
    so there is no deadlock.
    """
    users: dict[int, set[int]] = {}
    for channel, rank in zip(plan.tasks.channel.tolist(), task_ranks(plan).tolist(), strict=True):
        users.setdefault(channel, set()).add(rank)
    draft = Draft.without_tasks(plan)
    draft.stream_ranks = list(range(plan.ranks))
    draft.channels = [Channel(channel.initial) for channel in draft.channels]
    for row in order:
        task = plan.task(row)
        if task.sources or len(users[task.channel]) > 1:
            draft.add_task(task._replace(stream=plan.rank_of(row)))
    return draft.build()


def staged(plan: Plan, hosts: tuple[int, ...]) -> Plan:
    """Fit a plan to private arrays on these hosts. One that fits already is returned as it is.

    An access that cannot be made goes through new scratch: one to another rank's input or output,
    or one between hosts that the plan was not written for. The owner gets a stream that serves one
    other stream's requests. The requester waits for each to be done, so the access keeps its place
    in the order of the plan.
    """
    written_for = tuple(plan.hosts.tolist())
    if written_for == hosts and not remote_arrays(plan):
        return plan
    draft = Draft.without_tasks(plan)
    draft.hosts = list(hosts)

    def is_out_of_reach(part: Slice, rank: int) -> bool:
        if part.buffer != Buffer.SCRATCH:
            return part.rank != rank
        return hosts[part.rank] != hosts[rank] and written_for[part.rank] == written_for[rank]

    @cache
    def server(client: int, rank: int) -> tuple[int, int, int]:
        return draft.add_stream(rank), draft.add_channel(), draft.add_channel()

    def have_copied(task: Task, rank: int, source: Slice, destination: Slice) -> None:
        stream, asked, done = server(task.stream, rank)
        for step in (
            Task(TaskKind.SIGNAL, task.stream, channel=asked),
            Task(TaskKind.WAIT, stream, channel=asked),
            Task(TaskKind.COPY, stream, (source,), (destination,)),
            Task(TaskKind.SIGNAL, stream, channel=done),
            Task(TaskKind.WAIT, task.stream, channel=done),
        ):
            draft.add_task(step._replace(origin=task.origin))

    def address(part: Slice) -> tuple[int, Buffer, int]:
        alias = plan.collective.layout == "aliased" and plan.collective.alias(part.rank)
        if alias and part.buffer != Buffer.SCRATCH:
            return part.rank, Buffer.INPUT, alias[part.buffer] + part.start
        return part.rank, part.buffer, part.start

    for task in plan:
        if task.kind == TaskKind.COPY:  # Through scratch, a copy onto itself would become a write.
            others = [part for part in task.destinations if address(part) != address(*task.sources)]
            if not others:
                continue
            task = task._replace(destinations=tuple(others))
        rank = draft.stream_ranks[task.stream]
        sources, destinations = list(task.sources), list(task.destinations)
        for index, part in enumerate(task.sources):
            if is_out_of_reach(part, rank):
                sources[index] = draft.add_scratch(rank, part)
                have_copied(task, part.rank, part, sources[index])
        for index, part in enumerate(task.destinations):
            if is_out_of_reach(part, rank):
                destinations[index] = draft.add_scratch(part.rank, part)
        draft.add_task(task._replace(sources=tuple(sources), destinations=tuple(destinations)))
        for slot, part in zip(destinations, task.destinations, strict=True):
            if slot != part:
                have_copied(task, part.rank, slot, part)
    return draft.build()


def _is_remote(plan: Plan) -> Mask:
    """Per slice, whether it lies on another rank than its task."""
    is_remote: Mask = plan.slices.rank != task_ranks(plan)[plan.slice_tasks()]
    return is_remote

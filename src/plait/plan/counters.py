"""Rewrites channels that several streams share, as the executor's flags have one writer each."""

from collections import defaultdict
from collections.abc import Container, Iterable
from functools import cache

import numpy as np

from plait.plan.draft import Draft
from plait.plan.grouping import distinct
from plait.plan.model import Column, Plan, TaskKind


def shared_channels(plan: Plan) -> Column:
    """Those that start at 0, and that several streams signal or several ranks wait on."""
    tasks, found = plan.tasks, []
    for kind, users in (
        (TaskKind.SIGNAL.value, tasks.stream),
        (TaskKind.WAIT.value, plan.stream_ranks[tasks.stream]),
    ):
        chosen = tasks.kind == kind
        channels, last_user = tasks.channel[chosen], np.zeros(len(plan.channels), np.int64)
        last_user[channels] = users[chosen]
        found.append(channels[last_user[channels] != users[chosen]])
    shared = distinct(np.concatenate(found))
    return np.extract(plan.channels.initial[shared] == 0, shared)


def with_own_channels(
    plan: Plan,
    channels: Container[int],
    order: Iterable[tuple[int, int, int]],
    partial_waits: Container[int],
) -> Plan:
    """Replace each of these channels of a proved plan with one for every two streams that use it.

    `order` is the plan's running order. A partial wait orders nothing, so it is dropped, and the
    channel's next other wait takes its signal too.
    """
    draft, streams = Draft.without_tasks(plan), plan.tasks.stream.tolist()

    @cache
    def own_channel(shared: int, signaller: int, waiter: int) -> int:
        return draft.add_channel()

    held: dict[int, list[int]] = defaultdict(list)
    replacements: dict[int, list[int]] = defaultdict(list)
    for wait, _, signal in order:
        if signal < 0 or (shared := plan.tasks.channel.item(wait)) not in channels:
            continue
        held[shared].append(signal)
        if wait not in partial_waits:
            for taken in held.pop(shared):
                channel = own_channel(shared, streams[taken], streams[wait])
                replacements[taken].append(channel)
                replacements[wait].append(channel)
    for row, task in enumerate(plan):
        for channel in replacements[row] if task.channel in channels else [task.channel]:
            draft.add_task(task._replace(channel=channel))
    return draft.build()

"""Checks that signals and waits pair up, and explains streams that wait for ever."""

import numpy as np

from plait._util.text import counted
from plait.check.report import finding, first_few, named_ranks
from plait.plan import Plan, TaskKind
from plait.plan.finding import Finding
from plait.plan.model import Column

NO_RECEIVER = -1
MAX_CYCLE_SHOWN = 8


class ChannelCheck:
    """The check that a plan's signals and waits pair up.

    Gives `findings`, and the `receivers`: per channel, the one rank that waits on it.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        tasks, count = plan.tasks, len(plan.channels)
        self._signals = np.flatnonzero(tasks.kind == TaskKind.SIGNAL.value)
        self._waits = np.flatnonzero(tasks.kind == TaskKind.WAIT.value)
        waited = tasks.channel[self._waits]
        surplus = np.bincount(tasks.channel[self._signals], minlength=count)
        surplus -= np.bincount(waited, minlength=count)
        self._is_unmatched = (surplus > 0) | (surplus < -plan.channels.initial)
        self.findings = first_few(np.flatnonzero(self._is_unmatched), self._unmatched)

        waiters = plan.stream_ranks[tasks.stream[self._waits]]
        self.receivers = np.full(count, NO_RECEIVER)
        self.receivers[waited] = waiters
        shared = waited[self.receivers[waited] != waiters]
        if len(shared):
            self.findings += first_few(self._spanning_hosts(shared), self._no_single_receiver)

    def deadlocks(self, stuck: Column) -> list[Finding]:
        """The cycles among stuck tasks. Other stuck tasks wait for a cycle or a missing partner."""
        if not len(stuck):
            return []
        awaited = self._awaited(stuck)
        stuck_at = dict(zip(self.plan.tasks.stream[stuck].tolist(), stuck.tolist(), strict=True))
        cycles = []
        for start in stuck.tolist():
            task, path = start, {}
            while task in awaited:
                path[task] = awaited.pop(task)
                task = stuck_at[self.plan.tasks.stream.item(path[task])]
            if task in path:
                cycles.append(list(path.items())[list(path).index(task) :])
        return first_few(cycles, self._deadlock)

    def _awaited(self, stuck: Column) -> dict[int, int]:
        """For each stuck task, a task yet to run that would release it."""
        tasks = self.plan.tasks
        progress = np.full(len(self.plan.stream_ranks), len(tasks))
        progress[tasks.stream[stuck]] = stuck
        is_pending = np.arange(len(tasks)) >= progress[tasks.stream]
        awaited: dict[int, int] = {}
        for kind, partners in ((TaskKind.WAIT, self._signals), (TaskKind.SIGNAL, self._waits)):
            pending = partners[is_pending[partners]]
            channels, firsts = np.unique(tasks.channel[pending], return_index=True)
            next_on = dict(zip(channels.tolist(), pending[firsts].tolist(), strict=True))
            for task in stuck[tasks.kind[stuck] == kind].tolist():
                # A cycle through an unmatched channel would only repeat that finding.
                if not self._is_unmatched[channel := tasks.channel.item(task)]:
                    awaited[task] = next_on[channel]
        return awaited

    def _deadlock(self, cycle: list[tuple[int, int]]) -> Finding:
        plan, steps = self.plan, []
        for task, partner in cycle[:MAX_CYCLE_SHOWN]:
            channel = plan.terms.channel(plan.tasks.channel.item(task))
            need = (
                f"waits on {channel} for the signal of"
                if plan.tasks.kind[task] == TaskKind.WAIT
                else f"cannot signal the full {channel} before the wait of"
            )
            steps.append(f"{plan.terms.task(plan, task)} {need} {plan.terms.task(plan, partner)}")
        if len(cycle) > MAX_CYCLE_SHOWN:
            steps.append(
                f"and so on through {counted(len(cycle) - MAX_CYCLE_SHOWN, 'more stream')}"
            )
        who = "a stream waits for itself" if len(cycle) == 1 else "streams wait in a cycle"
        return finding(plan, "deadlock", f"{who}: {'; '.join(steps)}", *(task for task, _ in cycle))

    def _unmatched(self, channel: int) -> Finding:
        signals, waits = self._on(channel, self._signals), self._on(channel, self._waits)
        initial = self.plan.channels.initial[channel]
        uses = f"{self._uses(signals, 'signal')} but {self._uses(waits, 'wait')}"
        message = f"{self._name(channel)} has {uses}"
        if initial:
            message += f", and starts at {initial}"
        if len(signals) > len(waits):
            extra = signals[len(waits) :]
            message += f": {counted(len(extra), 'signal')} would be left over for the next call"
        else:
            extra = waits[len(signals) + initial :]
            message += f": {counted(len(extra), 'wait')} would never end"
        return finding(self.plan, "unmatched", message, extra[0])

    def _spanning_hosts(self, channels: Column) -> Column:
        """The channels, of these, that are used from more than one host."""
        plan = self.plan
        users = np.flatnonzero(np.isin(plan.tasks.channel, channels))
        used = plan.tasks.channel[users]
        hosts = plan.hosts[plan.stream_ranks[plan.tasks.stream[users]]]
        return np.unique(used[hosts != plan.hosts[self.receivers[used]]])

    def _no_single_receiver(self, channel: int) -> Finding:
        waits = self._on(channel, self._waits)
        message = (
            f"{self._name(channel)} crosses hosts and has {self._uses(waits, 'wait')}; "
            "a signal to another host must have one receiving rank"
        )
        return finding(self.plan, "malformed", message, waits[0])

    def _name(self, channel: int) -> str:
        return self.plan.terms.channel(int(channel))

    def _on(self, channel: int, tasks: Column) -> Column:
        return tasks[np.flatnonzero(self.plan.tasks.channel[tasks] == channel)]

    def _uses(self, tasks: Column, noun: str) -> str:
        if not len(tasks):
            return f"no {noun}"
        ranks = set(self.plan.stream_ranks[self.plan.tasks.stream[tasks]].tolist())
        return f"{counted(len(tasks), noun)} by {named_ranks(ranks)}"

"""Which steps come before which in every execution, where blocks share a counter or a port.

The prover pairs the k-th wait with the k-th signal, so it wants both in a fixed order. MSCCL++ does
not: two blocks may release one semaphore. A wait that is at least the k-th has seen k signals, but
any k. So in each lane it follows only what all sets of k signals follow: the k-th smallest entry of
their vector clocks. Such a wait is replaced by edges from just those steps.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from plait._formats.mscclpp.program import Counter
from plait._formats.mscclpp.steps import Edge, KernelStep, run
from plait._formats.mscclpp.unrolling import Kernel
from plait.plan.limits import LimitError, raised

MAX_CLOCK_ENTRIES = 1 << 26
MAX_STEPS_OF_TRIALS = 1 << 21
MAX_PASSES, MAX_VISITS = 16, 1 << 22
NEVER = np.iinfo(np.int32).max


class Uses(NamedTuple):
    signals: list[KernelStep]
    waits: list[KernelStep]


class HappensBefore:
    """The order between a kernel's steps that holds in every execution.

    `resolve` leaves a kernel in which each edge has one source, and each counter one pairing.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._lanes = kernel, kernel.lanes
        self._steps = kernel.steps
        self.uses: dict[Counter, Uses] = defaultdict(lambda: Uses([], []))
        # The least number that a wait has among those of its counter.
        self._turns: dict[KernelStep, int] = {}
        counts: dict[tuple[Counter, int], int] = defaultdict(int)
        for step in self._steps:
            if not step.counter:
                continue
            self.uses[step.counter][step.is_wait].append(step)
            if step.is_wait:
                counts[step.counter, step.lane.block] += 1
                self._turns[step] = counts[step.counter, step.lane.block]
        # A counter whose totals do not fit is left to the prover, which says so.
        self.shared = {
            counter: uses
            for counter, uses in self.uses.items()
            if any(map(_has_several_blocks, uses))
            and 0 <= len(uses.waits) - len(uses.signals) <= counter.initial
        }
        self._shared_ports = [
            requests
            for requests in kernel.requests.values()
            if _has_several_blocks([asking for asking, _, _ in requests])
        ]
        pairs = sum(
            len(waits) * (len(waits) + len(signals)) for signals, waits in self.shared.values()
        )
        pairs += sum(len(requests) ** 2 for requests in self._shared_ports)
        entries = (len(self._steps) + pairs) * len(self._lanes)
        self.is_affordable = entries <= raised(MAX_CLOCK_ENTRIES)
        self.is_needed = bool(self.shared or self._shared_ports)
        self.contested: list[Counter] = []
        self._visits = 0
        self._done: dict[KernelStep, int] = {}
        self._clocks = np.empty((0, 0), np.int32)

    def resolve(self) -> None:
        self._choose_writers()
        if not (self.is_needed and self.is_affordable):
            return
        for _ in range(MAX_PASSES):
            self._compute(run(self._lanes))
            if not any([self._raise_turns(), self._queue_requests()]):
                break
        self.contested = [
            counter
            for counter, (_, waits) in self.shared.items()
            if len({self._turns[step] for step in waits}) < len(waits)
        ]
        self._compute(self._worst_run())
        for counter, uses in self.shared.items():
            self._replace(counter, uses)

    def precedes(self, earlier: KernelStep, later: KernelStep) -> bool:
        """Only if `is_affordable`. It is true of a later step that never runs."""
        if not self._done:
            self._compute(run(self._lanes))
        if later not in self._done:
            return True
        return bool(self._clocks[self._done[later], earlier.lane.index] > earlier.position)

    def _choose_writers(self) -> None:
        """Unless the first write of a packet is always the same, the prover finds a race."""
        undecided = [step for step in self._steps if any(len(e.sources) > 1 for e in step.after)]
        done = run(self._lanes) if undecided else {}
        for step in undecided:
            step.after = [
                Edge(tuple(sorted(sources, key=lambda each: done.get(each, NEVER))[:1]), name)
                for sources, name in step.after
            ]

    def _compute(self, done: dict[KernelStep, int]) -> None:
        """Clocks begin at NEVER and fall, as later signals turn out not to need a wait."""
        self._done = done
        clocks = self._clocks = np.full((len(done), len(self._lanes)), NEVER, np.int32)
        signals = {
            counter: sorted(done[step] for step in uses.signals if step in done)
            for counter, uses in self.uses.items()
        }
        has_changed = True
        while has_changed:
            has_changed = False
            self._visits += len(done)
            if self._visits > raised(MAX_VISITS):
                raise LimitError(
                    "working out the order of blocks that share channels or semaphores takes "
                    f"more than {raised(MAX_VISITS)} steps, which is the limit"
                )
            for step, row in done.items():
                clock = self._inherited(step)
                counter = step.counter
                if counter and (nth := self._turns.get(step, 0) - counter.initial - 1) >= 0:
                    if counter in self.shared:
                        seen = np.partition(clocks[signals[counter]], nth, axis=0)[nth]
                    else:
                        seen = clocks[signals[counter][nth]]
                    np.maximum(clock, seen, out=clock)
                clock[step.lane.index] = step.position + 1
                if self.shared and not has_changed:
                    has_changed = bool((clock != clocks[row]).any())
                clocks[row] = clock

    def _inherited(self, step: KernelStep) -> np.ndarray[tuple[int, ...], np.dtype[np.int32]]:
        """What a step knows from its lane and its edges."""
        clock = np.zeros(len(self._lanes), np.int32)
        if step.position:
            clock[:] = self._clocks[self._done[step.lane.steps[step.position - 1]]]
        for edge in step.after:
            np.maximum(clock, self._clocks[self._done[edge.sources[0]]], out=clock)
        return clock

    def _known(self, earlier: list[KernelStep], later: list[KernelStep]) -> np.ndarray:
        """`precedes` as a matrix, with a row for each later step. All of those must have run."""
        rows, lanes = [self._done[step] for step in later], [step.lane.index for step in earlier]
        return np.asarray(self._clocks[np.ix_(rows, lanes)] > [step.position for step in earlier])

    def _raise_turns(self) -> bool:
        before = dict(self._turns)
        for _, waits in self.shared.values():
            if ran := [step for step in waits if step in self._done]:
                self._turns.update(zip(ran, self._known(ran, ran).sum(1).tolist(), strict=True))
        return before != self._turns

    def _queue_requests(self) -> bool:
        """A proxy serves the requests of several blocks in the order in which they were made."""
        has_added = False
        for requests in self._shared_ports:
            if not (ran := [request for request in requests if request[1] in self._done]):
                continue
            askings = [asking for asking, _, _ in ran]
            for (_, first, _), row in zip(ran, self._known(askings, askings), strict=True):
                latest = {ran[index][2].lane: ran[index][2] for index in np.flatnonzero(row)}
                for lane, last in latest.items():
                    if lane is not first.lane and not self.precedes(last, first):
                        first.follow(last, f"the queue of {lane.port}")
                        has_added = True
        return has_added

    def _worst_run(self) -> dict[KernelStep, int]:
        """An execution that hangs, if letting one competitor always come last gives one."""
        rivals = defaultdict(set)
        for counter in self.contested:
            for step in self.shared[counter].waits:
                rivals[counter, step.lane.block].add(step)
        for slow in list(rivals.values())[: MAX_STEPS_OF_TRIALS // len(self._steps)]:
            if len(done := run(self._lanes, slow)) < len(self._steps):
                return done
        return run(self._lanes)

    def _replace(self, counter: Counter, uses: Uses) -> None:
        done, name = self._done, str(counter)
        overdue = [step for step in uses.signals if step not in done]
        for wait in uses.waits:
            if wait not in done:
                # Nothing that has not run can run, so the prover finds the cycle.
                wait.after += [Edge((step,), name) for step in overdue[:1]]
                continue
            known, clock = self._inherited(wait), self._clocks[done[wait]]
            known[wait.lane.index] = wait.position + 1
            news = [self._lanes[at].steps[clock[at] - 1] for at in np.flatnonzero(clock > known)]
            for step in sorted(news, key=done.__getitem__, reverse=True):
                if known[step.lane.index] <= step.position:
                    wait.follow(step, name)
                    np.maximum(known, self._clocks[done[step]], out=known)
        for step in uses.signals + uses.waits:
            step.counter = None


def _has_several_blocks(steps: list[KernelStep]) -> bool:
    return len({step.lane.block for step in steps}) > 1

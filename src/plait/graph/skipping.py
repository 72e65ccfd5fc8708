"""What one call leaves out. A sample is left out of every join, or of none."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from plait.graph.interface import Array, Operator
from plait.graph.samples import Samples
from plait.graph.shape_inference import Node
from plait.graph.value import InputDeclaration


class Skipped(NamedTuple):
    """Data that a call left out, and why."""

    inputs: tuple[str, ...]  # those that the data came from, such as "jpeg[3]"
    reason: str


class Skipping:
    """The record of what one call leaves out.

    A sample may prove bad after a join has taken a part of it. The steps then run again.

    Making the joins wait for all samples instead would keep more tensors alive in every run, and
    is impossible where a sample's later steps need the batch.
    """

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._lock = threading.Lock()
        self.bad: dict[Node, str] = {}  # with the reason; they are not run again
        self.lost = 0
        self._joined = 0  # the samples that a join has taken in this pass
        self._doubtful = 0  # those that a bad batch of this pass would take with it
        self.is_stale_elsewhere = False
        self._withheld = 0  # those of which a value that was there has been left out
        self._bad_batches: dict[Node, str] = {}  # in this pass
        self._empty: dict[Node, None] = {}  # operators that gave no result of their own accord

    def is_stale(self) -> bool:
        """Whether this pass's batches may be out of step, so that no operator should see them."""
        return self.is_stale_elsewhere or bool(self._joined & (self.lost | self._doubtful))

    def note_missing(self, node: Node) -> None:
        if lost := self._samples.lost_if_missing[node]:
            with self._lock:
                self.lost |= lost
                if node.operands:
                    self._empty[node] = None

    def note_bad(self, node: Node, reason: str) -> None:
        with self._lock:
            if node in self._samples.after_join:
                self._bad_batches[node] = reason
                self._doubtful |= self._samples.lost_if_bad[node]
                return
            self.bad[node] = reason
            self.lost |= self._samples.lost_if_bad[node]

    def whole(self, samples: Sequence[int], values: Sequence[Array | None]) -> list[Array | None]:
        """The values of these samples, with None for those of a sample that is lost."""
        kept = list(values)
        with self._lock:
            for index, sample in enumerate(samples):
                if kept[index] is not None and sample & self.lost:
                    kept[index] = None
                    self._withheld |= sample
                elif kept[index] is not None:
                    self._joined |= sample
        return kept

    def end_pass(self) -> bool:
        """Returns whether another is needed. That takes a newly lost sample, so passes end."""
        if not self._joined & self.lost:  # Otherwise a batch may be sound without that sample.
            for node, reason in self._bad_batches.items():
                self.lost |= (lost := self._samples.lost_if_bad[node])
                if lost and not _communicates(node):  # All ranks must go on making the same calls.
                    self.bad[node] = reason
        return bool(self._joined & self.lost)

    def begin_pass(self) -> None:
        self._joined = self._doubtful = 0
        self._bad_batches, self.is_stale_elsewhere = {}, False

    def report(self) -> list[Skipped]:
        reasons = self.bad | self._bad_batches
        for node in self._empty:
            if self._samples.lost_if_missing[node] & self._withheld:
                reasons.setdefault(node, f"{node} gave no result")
        return [Skipped(tuple(input_labels(node)), reason) for node, reason in reasons.items()]


def _communicates(node: Node) -> bool:
    return isinstance(node.maker, Operator) and node.maker.lane == "communication"


def input_labels(node: Node) -> Iterable[str]:
    pending, seen = [node], {node}
    for each in pending:
        if isinstance(each.maker, InputDeclaration):
            yield each.maker.label
        pending += [operand for operand in dict.fromkeys(each.operands) if operand not in seen]
        seen.update(each.operands)

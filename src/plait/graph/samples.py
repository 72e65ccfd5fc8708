"""Works out, from the plan alone, which values make up one sample and so are left out together.

A join is an operator that leaves missing operands out, as a stack or a collective does.
Sets of samples are the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import reduce
from itertools import permutations
from operator import or_

from plait.graph.graph_plan import GraphPlan
from plait.graph.interface import Operator
from plait.graph.ops.collectives.moving import Broadcast, Gather, Scatter
from plait.graph.ops.shape import Stack
from plait.graph.shape_inference import Node
from plait.graph.value import InputDeclaration

SEVERAL = -1

Positions = dict[str, int]  # by list, the item that a value is computed from, or SEVERAL


class Samples:
    """The samples to which the values of a plan belong."""

    def __init__(self, plan: GraphPlan) -> None:
        self._plan = plan
        self._bits: dict[Hashable, int] = {}
        self._counts: dict[str, int] = {}
        self._positions: dict[Node, Positions] = {}
        self._joins: list[Node] = []
        self.after_join: set[Node] = set()  # and the joins themselves
        self._trace_positions()
        self.groups = self._groups()  # of the lists whose items pair up
        self._group_of = {name: group[0] for group in self.groups for name in group}
        self.of_operands = self._of_operands()  # by join: each operand's sample, or 0
        self.of_outputs = {node: self._sample(node) for node in plan.outputs.values()}
        within = self._within()
        ends = [
            (operand, sample or within[operand])
            for join, samples in self.of_operands.items()
            for operand, sample in zip(join.operands, samples, strict=True)
        ]
        # The samples that go with a value that is missing, and with one that is bad.
        self.lost_if_missing = self._spread_back(ends)
        ends += [(node, sample or within[node]) for node, sample in self.of_outputs.items()]
        self.lost_if_bad = self._spread_back(ends)

    def at(self, name: str, position: int) -> int:
        return self._bit((self._group_of[name], position))

    def _bit(self, key: Hashable) -> int:
        return self._bits.setdefault(key, 1 << len(self._bits))

    def _trace_positions(self) -> None:
        for node in self._plan.inputs:
            self._positions[node] = {}
            if isinstance(node.maker, InputDeclaration) and node.maker.position is not None:
                self._positions[node] = {node.maker.name: node.maker.position}
                self._counts[node.maker.name] = node.maker.position + 1
        for node, operator, *_ in self._plan.steps:
            merged: Positions = {}
            for operand in node.operands:
                for name, position in self._positions[operand].items():
                    merged[name] = position if merged.get(name, position) == position else SEVERAL
            # Any other that takes missing operands fills a gap within its one sample.
            mixes = isinstance(operator, Stack) or operator.lane == "communication"
            mixes |= operator.takes_missing and SEVERAL in merged.values()
            self._positions[node] = {} if mixes else merged
            if mixes and operator.takes_missing:
                self._joins.append(node)
            if mixes or not self.after_join.isdisjoint(node.operands):
                self.after_join.add(node)

    def _groups(self) -> list[list[str]]:
        """Lists pair up if they have one count, or if operators combine them item by item."""
        counts, alone = self._counts, self._only_the_roots()
        pairings: dict[tuple[str, str], set[bool]] = defaultdict(set)
        for positions in self._positions.values():
            for one, other in permutations(positions, 2):
                pairings[one, other].add(positions[one] == positions[other] != SEVERAL)

        def pair_up(one: str, other: str) -> bool:
            if counts[one] == counts[other]:
                return counts[one] > 1 or not alone & {one, other}
            return min(counts[one], counts[other]) > 1 and pairings[one, other] == {True}

        groups: list[list[str]] = []
        for name in counts:
            related = [group for group in groups if any(pair_up(name, each) for each in group)]
            groups = [group for group in groups if group not in related]
            groups.append([*(each for group in related for each in group), name])
        return groups

    def _only_the_roots(self) -> set[str]:
        """The lists that go only into a broadcast or scatter, which the other ranks leave empty."""
        used = set(self._plan.outputs.values())
        for node, operator, *_ in reversed(self._plan.steps):
            is_used = node in used or operator.lane == "communication"
            if is_used and not isinstance(operator, Broadcast | Scatter):
                used.update(node.operands)
        inputs = used.intersection(self._plan.inputs)
        return set(self._counts).difference(*(self._positions[node] for node in inputs))

    def _sample(self, node: Node) -> int:
        """The one sample that it is computed from, apart from optional inputs; or 0."""
        positions = self._positions[node]
        names = [name for name in positions if self._counts[name] > 1] or positions
        if any(positions[name] == SEVERAL for name in names):
            return 0
        samples = {self.at(name, positions[name]) for name in names}
        return samples.pop() if len(samples) == 1 else 0

    def _of_operands(self) -> dict[Node, list[int]]:
        """Where the lists do not tell, equally long stacks pair up row by row."""
        found = {join: list(map(self._sample, join.operands)) for join in self._joins}
        by_row: dict[tuple[int, int], int] = {}
        for samples in reversed(found.values()):
            by_row.update(((len(samples), row), each) for row, each in enumerate(samples) if each)
        for join, samples in found.items():
            if not isinstance(join.maker, Stack | Gather):
                continue
            for row, operand in enumerate(join.operands):
                is_plain = not self._counts and operand not in self.after_join
                is_row = self._positions[operand] or (is_plain and operand.spec.optional)
                if is_row and not samples[row]:
                    place = (len(samples), row)
                    samples[row] = by_row.get(place) or self._bit(place)
        return found

    def _within(self) -> dict[Node, int]:
        """The samples of this rank that each batch holds."""
        within = dict.fromkeys(self._plan.inputs, 0)
        for node, operator, *_ in self._plan.steps:
            parts = [*self.of_operands.get(node, ()), *(within[each] for each in node.operands)]
            within[node] = 0 if operator.lane == "communication" else reduce(or_, parts)
        return within

    def _spread_back(self, ends: Iterable[tuple[Node, int]]) -> dict[Node, int]:
        """For each value, the samples of all the ends that are missing if it is."""
        lost = dict.fromkeys(self._positions, 0)
        for node, samples in ends:
            lost[node] |= samples
        for node in reversed(lost):
            if isinstance(node.maker, Operator) and not node.maker.takes_missing:
                for operand in node.operands:
                    lost[operand] |= lost[node]
        return lost

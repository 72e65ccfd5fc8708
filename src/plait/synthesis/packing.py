"""Packs a forest into the links' capacities, growing all its trees a level at a time.

By Edmonds' theorem on branchings, partial trees can be completed just if each set of nodes that has
a rank can still be entered by as many chunks as have not reached it. That holds with switches too,
because as much can leave a switch as can enter it. The excess is a set's *slack*, and a tree may
grow along a path only if no slack falls below zero.

There are too many sets to watch, so only some are. If the trees get stuck, a flow finds a set whose
slack was overdrawn. It is watched from then on, and the growth is undone as far as it must be.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from random import Random
from typing import NamedTuple

import numpy as np

from plait.synthesis.capacities import Capacities
from plait.synthesis.flows import FlowNetwork
from plait.synthesis.forest import NO_PARENT, Forest, Tree
from plait.synthesis.topology import Arc, Topology, bits

SETS_FOR_EACH_SETBACK = 6
Path = tuple[int, ...]  # of nodes, backwards from the rank that it reaches


@dataclass(slots=True)
class _Growing:
    root: int
    chunks: int
    parents: list[int]
    levels: list[int]  # the ranks at each depth, as masks
    members: int
    touched: int = 0  # the watched sets that it has a member in


class Routes(IntEnum):
    """Which paths a tree may take. The next kind is tried when the trees cannot grow otherwise."""

    WIDEST = 0  # for its two ranks, since a GPU library gives a pair that route alone
    SHORTEST = 1  # to each switch
    ALL = 2


class _Move(NamedTuple):
    tree: _Growing
    path: Path
    level: int
    has_split: bool  # the rest of the tree's chunks went on as the last tree of the list


class Packing:
    """Masks are either of nodes, or of the numbers of watched sets."""

    def __init__(self, topology: Topology, roots: Sequence[int], capacities: Capacities) -> None:
        self._topology, self._roots, self._capacities = topology, roots, capacities
        likely = (it for mask in topology.clusters for it in (mask, topology.node_mask & ~mask))
        self._sets = list(dict.fromkeys(likely))
        self._switches = topology.node_mask & ~topology.rank_mask
        self._widest = _widest_routes(topology, capacities)
        self.work = 0  # in about microseconds, counted so that every machine gets the same forest

    def pack(self, rng: Random | None = None) -> Forest:
        """`rng` varies the order of growth. Sets that one call has found serve the next."""
        ranks, chunks = self._topology.ranks, self._capacities.chunks
        self.room = dict(self._capacities.of_arcs)
        self._trees = [
            _Growing(root, chunks, [NO_PARENT] * ranks, [1 << root], 1 << root)
            for root in self._roots
        ]
        self._moves: list[_Move] = []
        self._offsets = rng.sample(range(1, ranks), ranks - 1) if rng else self._rails_first()
        self.routes = Routes.WIDEST
        self._recount()
        level = 1
        while any(tree.members != self._topology.rank_mask for tree in self._trees):
            self._grow_level(level)
            goes_on = any(any(tree.levels[level:]) for tree in self._trees)
            level = level + 1 if goes_on else self._retreat()
        return [Tree(tree.root, tree.chunks, tree.parents) for tree in self._trees]

    def _rails_first(self) -> list[int]:
        """In equal boxes, ranks that keep to their own position in each have the fewest peers."""
        topology = self._topology
        box = max((mask & topology.rank_mask).bit_count() for mask in topology.clusters)
        return sorted(range(1, topology.ranks), key=lambda offset: offset % box)

    def _grow_level(self, level: int) -> None:
        ranks, feeders, switches = self._topology.ranks, self._feeders, self._switches
        for tree in self._trees:
            tree.levels += [0] * (level + 1 - len(tree.levels))
        for offset in self._offsets:
            self.work += len(self._trees) // 4
            for tree in self._trees:  # which may grow longer meanwhile
                rank, senders = (tree.root + offset) % ranks, tree.levels[level - 1]
                if (
                    senders
                    and not tree.members >> rank & 1
                    and feeders[rank] & (senders | switches)
                ):
                    self._reach(tree, rank, level)

    def _reach(self, tree: _Growing, rank: int, level: int) -> None:
        """Take the shortest path that the room and the slacks allow, if there is one."""
        sets_of, senders = self._sets_of, tree.levels[level - 1]
        # The first entry into a set that the tree has not touched takes none of its slack.
        queue: list[tuple[Path, int, tuple[int, ...]]] = [
            ((rank,), sets_of[rank] & ~tree.touched, ())
        ]
        seen = set()
        for path, free, costs in queue:
            head, feeders = path[-1], self._feeders[path[-1]]
            nearest = sorted(bits(feeders & senders), key=lambda it: -self.room[it, head])
            for tail in (*nearest, *bits(feeders & self._switches)):
                self.work += 3
                entered = sets_of[head] & ~sets_of[tail]
                if entered & ~free & self._tight or tail in path:
                    continue
                step = (*path, tail), free & ~entered, (*costs, *bits(entered & ~free))
                if senders >> tail & 1:
                    if self._extend(tree, step[0], Counter(step[2]), level):
                        return
                elif self.routes == Routes.ALL or (tail, step[1] & self._tight) not in seen:
                    seen.add((tail, step[1] & self._tight))
                    queue.append(step)

    def _extend(self, tree: _Growing, path: Path, costs: Counter[int], level: int) -> bool:
        arcs, slacks = _arcs(path), self._slacks
        width = min(self._topology.widths[arc] for arc in arcs)
        if self.routes == Routes.WIDEST and width < self._widest[path[-1]][path[0]]:
            return False
        self.work += 15 + len(costs)
        chunks = min(
            tree.chunks,
            *(self.room[arc] for arc in arcs),
            *(slacks[number] // times for number, times in costs.items()),
        )
        if not chunks:
            return False
        if has_split := chunks < tree.chunks:
            rest = replace(tree, parents=tree.parents.copy(), levels=tree.levels.copy())
            rest.chunks -= chunks
            self._trees.append(rest)
        tree.chunks, tree.parents[path[0]] = chunks, path[-1]
        tree.members |= 1 << path[0]
        tree.levels[level] |= 1 << path[0]
        tree.touched |= self._sets_of[path[0]]
        for tail, head in arcs:
            self.room[tail, head] -= chunks
            if not self.room[tail, head]:
                self._feeders[head] &= ~(1 << tail)
        for number, times in costs.items():
            slacks[number] -= chunks * times
            self._tight |= (not slacks[number]) << number
        self._moves.append(_Move(tree, path, level, has_split))
        return True

    def _retreat(self) -> int:
        """Returns the level at which to go on."""
        overdrawn = self._overdrawn_sets()
        if not overdrawn:
            self.routes = Routes(self.routes + 1)  # By the theorem, the last kind is enough.
            return 1
        level = self._moves[-1].level
        for mask in overdrawn:
            slack = self._slack(mask)
            while slack < 0:
                tree, path, level, _ = move = self._moves.pop()
                entries = sum(mask >> head & ~mask >> tail & 1 for tail, head in _arcs(path))
                is_first = tree.members & mask == 1 << path[0]
                slack += tree.chunks * (entries - is_first)
                self._undo(move)
        self._sets += overdrawn
        self._recount()
        return level if self.routes == Routes.WIDEST else 1

    def _undo(self, move: _Move) -> None:
        tree, path, level, has_split = move
        for arc in _arcs(path):
            self.room[arc] += tree.chunks
        tree.members &= ~(1 << path[0])
        tree.levels[level] &= ~(1 << path[0])
        tree.parents[path[0]] = NO_PARENT
        if has_split:
            tree.chunks += self._trees.pop().chunks

    def _overdrawn_sets(self) -> list[int]:
        topology, unfinished = self._topology, Counter[int]()
        for tree in self._trees:
            unfinished[tree.members] += tree.chunks
        del unfinished[topology.rank_mask]
        # The chunks of each unfinished tree may start from any of its members.
        nodes, arcs, supplies, lacking = len(topology.nodes), dict(self.room), {}, 0
        for node, (members, chunks) in enumerate(unfinished.items(), nodes):
            arcs |= {(node, member): chunks for member in bits(members)}
            supplies[node], lacking = chunks, lacking | topology.rank_mask & ~members
        flows, found = FlowNetwork(nodes + len(supplies), arcs, supplies), dict[int, None]()
        while lacking and len(found) < SETS_FOR_EACH_SETBACK:
            sink = next(bits(lacking))
            lacking &= ~(1 << sink)
            self.work += 500 + len(arcs) // 4
            if shortfall := flows.shortfall(sink):
                found |= dict.fromkeys(side & topology.node_mask for side in shortfall)
                lacking &= ~shortfall.smallest
        return list(found)

    def _slack(self, mask: int) -> int:
        entering = (
            room for (tail, head), room in self.room.items() if mask >> head & ~mask >> tail & 1
        )
        return sum(entering) - sum(tree.chunks for tree in self._trees if not tree.members & mask)

    def _recount(self) -> None:
        nodes = range(len(self._topology.nodes))
        self._sets_of, self._feeders = [0 for _ in nodes], [0 for _ in nodes]
        for number, mask in enumerate(self._sets):
            for node in bits(mask):
                self._sets_of[node] |= 1 << number
        for (tail, head), room in self.room.items():
            self._feeders[head] |= bool(room) << tail
        for tree in self._trees:
            tree.touched = 0
            for member in bits(tree.members):
                tree.touched |= self._sets_of[member]
        self._slacks = list(map(self._slack, self._sets))
        self._tight = sum(1 << number for number, slack in enumerate(self._slacks) if not slack)
        self.work += len(self._sets) * (len(self.room) + len(self._trees)) // 10


def _widest_routes(topology: Topology, capacities: Capacities) -> list[list[int]]:
    """Between each two nodes, through switches alone, the width of a route's narrowest link."""
    values = sorted({0, *topology.widths.values()})
    widest = np.zeros((len(topology.nodes),) * 2, np.int32)
    for arc, width in topology.widths.items():
        widest[arc] = bisect_left(values, width) * bool(capacities.of_arcs[arc])
    for switch in range(topology.ranks, len(widest)):
        np.maximum(widest, np.minimum.outer(widest[:, switch], widest[switch]), out=widest)
    return [[values[at] for at in row] for row in widest[: topology.ranks].tolist()]


def _arcs(path: Path) -> list[Arc]:
    return list(zip(path[1:], path, strict=False))

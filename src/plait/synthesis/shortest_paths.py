"""A forest in which every chunk takes a shortest path, and so one with the fewest steps.

A rank may get a root's chunk from any neighbour that is nearer to that root, whatever the other
ranks do. So each rank's choice is a flow of its own. Rings, tori and hypercubes have such forests
at full bandwidth.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from plait.plan.model import Column
from plait.synthesis.capacities import Capacities
from plait.synthesis.flows import FlowNetwork
from plait.synthesis.forest import NO_PARENT, Forest, Tree
from plait.synthesis.topology import Topology

Shares = list[tuple[int, int]]  # parents, each with the number of chunks that it sends


def distances(topology: Topology, capacities: Capacities) -> Column:
    """The fewest steps from rank to rank. Switches take none."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    nodes, ranks = len(topology.nodes), topology.ranks
    tails, heads = np.array([arc for arc, it in capacities.of_arcs.items() if it], np.int32).T
    lengths = np.where(heads < ranks, 1, 0.5 / (nodes * ranks))
    graph = csr_array((lengths, (tails, heads)), shape=(nodes, nodes))
    return np.asarray(dijkstra(graph, indices=range(ranks))[:, :ranks], np.int64)


def along_shortest_paths(
    topology: Topology, roots: Sequence[int], capacities: Capacities
) -> Forest | None:
    """None if the links are too narrow for one. It takes no switch."""
    ranks, chunks, apart = topology.ranks, capacities.chunks, distances(topology, capacities)
    inflows: list[dict[int, int]] = [{} for _ in range(ranks)]
    for (tail, head), capacity in capacities.of_arcs.items():
        if max(tail, head) < ranks:
            inflows[head][tail] = capacity
    shares: dict[int, list[Shares]] = {root: [[] for _ in range(ranks)] for root in roots}
    for rank, inflow in enumerate(inflows):
        # Node r is neighbour r, or else this rank. Node ranks + r is the block of root r.
        arcs = {(neighbour, rank): capacity for neighbour, capacity in inflow.items()}
        for neighbour in inflow:
            for root in np.flatnonzero(apart[:, neighbour] < apart[:, rank]).tolist():
                arcs[ranks + root, neighbour] = chunks
        supplies = {ranks + root: chunks for root in roots if root != rank}
        if (flow := FlowNetwork(2 * ranks, arcs, supplies).flow(rank)) is None:
            return None
        for (tail, head), amount in flow.items():
            if tail in supplies:
                shares[tail - ranks][rank].append((head, amount))
    return [tree for root in roots for tree in _trees(root, shares[root])]


def _trees(root: int, shares: list[Shares]) -> Forest:
    ends = [list(accumulate(amount for _, amount in own)) for own in shares]
    forest = []
    for start, stop in pairwise(sorted({0}.union(*ends))):
        parents = [
            own[bisect_right(own_ends, start)][0] if own else NO_PARENT
            for own, own_ends in zip(shares, ends, strict=True)
        ]
        forest.append(Tree(root, stop - start, parents))
    return forest

"""Makes a forest shallower, with no more load on any link.

Rank by rank, the trees trade their parents. With all other ranks' choices fixed, the best trade is
a transportation problem, whose linear program has whole numbers as its optimum.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from plait.synthesis.forest import Forest, Tree
from plait.synthesis.topology import Arc

# A rank that is one step deeper costs so many times as much.
STEEPNESS = 2.0
MAX_ROUNDS = 8
LEAST_GAIN = 0.02


def flatten(forest: Forest, spare: Mapping[Arc, int], max_work: int) -> Forest:
    """`spare` is what links between ranks have left. Work counts the ranks of the trees read."""
    ranks = len(forest[0].parents)
    limits = [Counter[int]() for _ in range(ranks)]
    for tree in forest:
        for rank, parent in enumerate(tree.parents):
            limits[rank][parent] += tree.chunks * (rank != tree.root)
    for (tail, head), room in spare.items():
        if max(tail, head) < ranks:
            limits[head][tail] += room
    for _ in range(MAX_ROUNDS):
        before = _cost(forest)
        if (max_work := max_work - len(forest) * ranks * ranks) < 0:
            break
        for rank, limit in enumerate(limits):
            forest = _traded(forest, rank, +limit)
        if _cost(forest) > before * (1 - LEAST_GAIN):
            break
    return forest


def _cost(forest: Forest) -> float:
    return sum(tree.chunks * STEEPNESS**depth for tree in forest for depth in tree.depths())


def _traded(forest: Forest, rank: int, limits: Mapping[int, int]) -> Forest:
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    trees, parents = [tree for tree in forest if tree.root != rank], list(limits)
    if len(parents) < 2 or not trees:
        return forest
    choices = []  # a tree, a parent and the cost for each chunk
    for number, tree in enumerate(trees):
        depths, below = tree.depths(), {rank}
        for other in sorted(range(len(depths)), key=depths.__getitem__):
            if tree.parents[other] in below:
                below.add(other)
        weight = sum(STEEPNESS ** (depths[other] - depths[rank]) for other in below)
        choices += [
            (number, at, weight * STEEPNESS ** depths[parent])
            for at, parent in enumerate(parents)
            if parent not in below
        ]
    tree_of, parent_of, costs = map(np.array, zip(*choices, strict=True))
    ones, columns = np.ones(len(choices)), np.arange(len(choices))
    result = linprog(
        costs / np.median(costs),
        A_ub=csr_array((ones, (parent_of, columns)), shape=(len(parents), len(choices))),
        b_ub=list(limits.values()),
        A_eq=csr_array((ones, (tree_of, columns))),
        b_eq=[tree.chunks for tree in trees],
        method="highs-ds",
    )
    if not result.success or not np.allclose(result.x, result.x.round(), rtol=0, atol=1e-6):
        return forest
    merged = Counter[tuple[int, ...]]()
    for tree in forest:
        if tree.root == rank:
            merged[rank, *tree.parents] += tree.chunks
    for column in np.flatnonzero(result.x > 0.5):
        root, _, old = trees[tree_of[column]]
        new = root, *old[:rank], parents[parent_of[column]], *old[rank + 1 :]
        merged[new] += round(result.x[column])
    return [Tree(root, chunks, parents) for (root, *parents), chunks in merged.items()]

"""A forest: for each chunk of each root's block, a tree along which it reaches all ranks."""

from typing import NamedTuple

NO_PARENT = -1


class Tree(NamedTuple):
    """The way of some chunks of one root. A rank's parent is the rank from which it gets them."""

    root: int
    chunks: int
    parents: list[int]

    def depths(self) -> list[int]:
        depths = [-1] * len(self.parents)
        depths[self.root] = 0
        for rank in range(len(depths)):
            chain = []
            while depths[rank] < 0:
                chain.append(rank)
                rank = self.parents[rank]
            for depth, below in enumerate(reversed(chain), depths[rank] + 1):
                depths[below] = depth
        return depths


Forest = list[Tree]


def depth_of(forest: Forest) -> int:
    return max(max(tree.depths()) for tree in forest)

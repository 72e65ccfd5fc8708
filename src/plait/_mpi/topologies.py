"""Who is whose neighbour. An *edge* is a neighbour, with the tag of the messages along it."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, repeat
from operator import index
from typing import Any, ClassVar

from plait._mpi.constants import CART, DIST_GRAPH, GRAPH, PROC_NULL, UNWEIGHTED, WEIGHTS_EMPTY
from plait._mpi.error_classes import ERR_ARG, ERR_DIMS, ERR_RANK, ERR_TOPOLOGY
from plait._mpi.errors import MpiException
from plait._mpi.state import CommState

Numbers = Sequence[int]


class Topology:
    """One rank's view of a topology over the first `size` ranks."""

    kind: ClassVar[int]
    size: int
    in_edges: Sequence[tuple[int, int]] = ()
    out_edges: Sequence[tuple[int, int]] = ()

    def require_rank(self, rank: int) -> int:
        if not 0 <= index(rank) < self.size:
            raise MpiException(ERR_RANK, f"rank {rank} is not in a topology of {self.size}")
        return index(rank)

    def _take_ranks(self, size: int, comm: CommState) -> None:
        if size > comm.size:
            raise MpiException(
                ERR_ARG, f"the topology needs {size} ranks, and there are {comm.size}"
            )
        self.size = size


class Cart(Topology):
    """A grid, whose ranks are numbered in C's order."""

    kind = CART

    def __init__(self, dims: Numbers, periods: Any, comm: CommState) -> None:
        self.dims = list(map(index, dims))
        if periods is None or isinstance(periods, bool):
            periods = [periods] * len(self.dims)
        self.periods = [int(bool(each)) for each in periods]
        if len(self.periods) != len(self.dims):
            raise ValueError(f"expecting {len(self.dims)} periods, got {len(self.periods)}")
        if min(self.dims, default=1) < 1:
            raise MpiException(ERR_DIMS, f"dims is {self.dims}; allowed: 1 or more in each")
        self._take_ranks(math.prod(self.dims), comm)
        if comm.rank >= self.size:
            return
        self.coords = self.coords_of(comm.rank)
        neighbors = list(chain.from_iterable(map(self.shift, range(len(self.dims)), repeat(1))))
        # Both neighbours on an axis may be one rank. What goes down is received from above.
        self.out_edges = [(rank, place) for place, rank in enumerate(neighbors)]
        self.in_edges = [(rank, place ^ 1) for place, rank in enumerate(neighbors)]

    def coords_of(self, rank: int) -> list[int]:
        rank, coords = self.require_rank(rank), list[int]()
        for length in reversed(self.dims):
            rank, coordinate = divmod(rank, length)
            coords.insert(0, coordinate)
        return coords

    def rank_at(self, coords: Numbers) -> int:
        """PROC_NULL outside the grid."""
        if len(coords) != len(self.dims):
            raise ValueError(f"expecting {len(self.dims)} coordinates, got {len(coords)}")
        rank = 0
        for coordinate, length, wraps in zip(coords, self.dims, self.periods, strict=True):
            if not (wraps or 0 <= coordinate < length):
                return PROC_NULL
            rank = rank * length + index(coordinate) % length
        return rank

    def shift(self, axis: int, distance: int) -> tuple[int, int]:
        """The source and the destination."""
        if not 0 <= axis < len(self.dims):
            raise MpiException(ERR_DIMS, f"direction is {axis}, in a grid of {len(self.dims)} axes")
        before, own, after = self.coords[:axis], self.coords[axis], self.coords[axis + 1 :]
        ends = [self.rank_at([*before, own + step, *after]) for step in (-distance, distance)]
        return ends[0], ends[1]


class Graph(Topology):
    """A graph that every rank knows in whole."""

    kind = GRAPH

    def __init__(self, ends: Numbers, edges: Numbers, comm: CommState) -> None:
        self.ends, self.edges = list(map(index, ends)), list(map(index, edges))
        if len(self.ends) == comm.size + 1 and self.ends[0] == 0:
            del self.ends[0]
        self._take_ranks(len(self.ends), comm)
        if any(a > b for a, b in pairwise([0, *self.ends, len(self.edges)])):
            raise MpiException(ERR_TOPOLOGY, f"index is {self.ends}, for {len(self.edges)} edges")
        for rank in self.edges:
            self.require_rank(rank)
        if comm.rank < self.size:
            self.in_edges = self.out_edges = [(rank, 0) for rank in self.neighbors_of(comm.rank)]

    def neighbors_of(self, rank: int) -> list[int]:
        start = self.ends[rank - 1] if self.require_rank(rank) else 0
        return self.edges[start : self.ends[rank]]


class DistGraph(Topology):
    """A graph of which a rank knows its own edges."""

    kind = DIST_GRAPH

    def __init__(
        self, sources: Any, destinations: Any, in_weights: Any, out_weights: Any, comm: CommState
    ) -> None:
        self.size = comm.size
        self.in_edges, self.out_edges = (
            [(self.require_rank(rank), 0) for rank in (() if ranks is None else ranks)]
            for ranks in (sources, destinations)
        )
        weights = (
            _weights(in_weights, len(self.in_edges)),
            _weights(out_weights, len(self.out_edges)),
        )
        self.weights = None if weights == (None, None) else (weights[0] or [], weights[1] or [])


def distribute(
    sources: Numbers, degrees: Numbers, destinations: Numbers, weights: Any, comm: CommState
) -> DistGraph:
    """Any rank may name any edge, and each is told of its own."""
    starts = [index(rank) for rank, n in zip(sources, degrees, strict=True) for _ in range(n)]
    given = _weights(weights, len(starts))
    letters: list[list[tuple[int, int, int]]] = [[] for _ in range(comm.size)]
    for edge in zip(starts, map(index, destinations), given or [1] * len(starts), strict=True):
        for rank in set(edge[:2]):
            if not 0 <= rank < comm.size:
                raise MpiException(ERR_RANK, f"rank {rank} is not in a topology of {comm.size}")
            letters[rank].append(edge)
    edges = list(chain.from_iterable(comm.all_to_all_object(letters)))
    sides = [[(e[own ^ 1], e[2]) for e in edges if e[own] == comm.rank] for own in (1, 0)]
    ranks = [[rank for rank, _ in side] for side in sides]
    kept = [None if given is None else [weight for _, weight in side] for side in sides]
    return DistGraph(ranks[0], ranks[1], kept[0], kept[1], comm)


def _weights(given: Any, edges: int) -> list[int] | None:
    if given is None or (isinstance(given, int) and given == UNWEIGHTED):
        return None
    weights = [] if isinstance(given, int) and given == WEIGHTS_EMPTY else list(map(index, given))
    if len(weights) != edges:
        raise ValueError(f"expecting {edges} weights, got {len(weights)}")
    return weights


def Compute_dims(nnodes: int, dims: int | Numbers) -> list[int]:
    """Fill in the zeros of `dims`, with lengths that are as close to each other as they can be."""
    lengths = list(map(index, dims)) if hasattr(dims, "__len__") else [0] * index(dims)  # type: ignore[arg-type]
    fixed, best = math.prod(filter(None, lengths)), None
    if nnodes > 0 and min(lengths, default=0) >= 0 and not nnodes % fixed:
        choices = _factorings(index(nnodes) // fixed, lengths.count(0), nnodes)
        best = min(choices, key=lambda it: (it[0] - it[-1] if it else 0, it), default=None)
    if best is None:
        raise MpiException(ERR_DIMS, f"{nnodes} ranks do not fill a grid of {lengths}")
    free = iter(best)
    return [length or next(free) for length in lengths]


def _factorings(number: int, factors: int, largest: int) -> Iterator[list[int]]:
    """Each in descending order."""
    if number == 1 or not factors:
        yield from [[1] * factors] * (number == 1)
        return
    small = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    for first in {*small, *(number // each for each in small)}:
        if 1 < first <= largest and first**factors >= number:
            yield from ([first, *rest] for rest in _factorings(number // first, factors - 1, first))

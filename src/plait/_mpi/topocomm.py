"""The communicators that have a topology."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from plait._mpi.comm import Comm
from plait._mpi.constants import CART, DIST_GRAPH, GRAPH, PROC_NULL
from plait._mpi.error_classes import ERR_ARG
from plait._mpi.errors import MpiException
from plait._mpi.intracomm import Intracomm
from plait._mpi.neighbor_collectives import NeighborCollectives
from plait._mpi.topologies import Cart


class Topocomm(Intracomm, NeighborCollectives):
    """A communicator whose ranks have neighbours."""

    __slots__ = ()
    _kinds: ClassVar[tuple[int, ...]] = CART, GRAPH, DIST_GRAPH

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return state.topology is not None and state.topology.kind in cls._kinds

    @property
    def _topology(self) -> Any:
        return self._live().topology

    inedges = property(lambda self: [rank for rank, _ in self._topology.in_edges])
    outedges = property(lambda self: [rank for rank, _ in self._topology.out_edges])
    inoutedges = property(lambda self: (self.inedges, self.outedges))
    indegree = property(lambda self: len(self._topology.in_edges))
    outdegree = property(lambda self: len(self._topology.out_edges))
    degrees = property(lambda self: (self.indegree, self.outdegree))


class Cartcomm(Topocomm):
    """A communicator whose ranks form a grid."""

    __slots__ = ()
    _kinds = (CART,)

    @property
    def _grid(self) -> Cart:
        return self._live().topology  # type: ignore[no-any-return]

    def Get_dim(self) -> int:
        return len(self._grid.dims)

    def Get_topo(self) -> tuple[list[int], list[int], list[int]]:
        grid = self._grid
        return list(grid.dims), list(grid.periods), list(grid.coords)

    dim = ndim = property(Get_dim)
    topo = property(Get_topo)
    dims = property(lambda self: self.Get_topo()[0])
    periods = property(lambda self: self.Get_topo()[1])
    coords = property(lambda self: self.Get_topo()[2])

    def Get_cart_rank(self, coords: Sequence[int]) -> int:
        if (rank := self._grid.rank_at(coords)) == PROC_NULL:
            raise MpiException(ERR_ARG, f"{list(coords)} lies outside the grid of {self.dims}")
        return rank

    def Get_coords(self, rank: int) -> list[int]:
        return self._grid.coords_of(rank)

    def Shift(self, direction: int, disp: int) -> tuple[int, int]:
        return self._grid.shift(direction, disp)

    def Sub(self, remain_dims: Sequence[bool]) -> Self:
        grid = self._grid
        if len(remain_dims) != len(grid.dims):
            raise ValueError(f"expecting {len(grid.dims)} items, got {len(remain_dims)}")
        corner = [0 if stays else at for at, stays in zip(grid.coords, remain_dims, strict=True)]
        kept = [axis for axis, stays in enumerate(remain_dims) if stays]
        child = self._state.split(grid.rank_at(corner), 0)
        child.topology = Cart([grid.dims[a] for a in kept], [grid.periods[a] for a in kept], child)
        return self._of(child)


class Graphcomm(Topocomm):
    """A communicator whose ranks form a graph that all of them know."""

    __slots__ = ()
    _kinds = (GRAPH,)

    def Get_topo(self) -> tuple[list[int], list[int]]:
        return list(self._topology.ends), list(self._topology.edges)

    def Get_dims(self) -> tuple[int, int]:
        return len(self._topology.ends), len(self._topology.edges)

    def Get_neighbors(self, rank: int) -> list[int]:
        return self._topology.neighbors_of(rank)  # type: ignore[no-any-return]

    def Get_neighbors_count(self, rank: int) -> int:
        return len(self.Get_neighbors(rank))

    topo, dims = property(Get_topo), property(Get_dims)
    index = property(lambda self: self.Get_topo()[0])
    edges = property(lambda self: self.Get_topo()[1])
    nnodes = property(lambda self: self.Get_dims()[0])
    nedges = property(lambda self: self.Get_dims()[1])
    neighbors, nneighbors = Topocomm.outedges, Topocomm.outdegree


class Distgraphcomm(Topocomm):
    """A communicator whose ranks each know their own edges."""

    __slots__ = ()
    _kinds = (DIST_GRAPH,)

    def Get_dist_neighbors_count(self) -> tuple[int, int, bool]:
        return self.indegree, self.outdegree, self._topology.weights is not None

    def Get_dist_neighbors(self) -> tuple[list[int], list[int], tuple[list[int], list[int]] | None]:
        weights = self._topology.weights
        return self.inedges, self.outedges, weights and (list(weights[0]), list(weights[1]))


Comm._classes |= {"topology": Topocomm, CART: Cartcomm, GRAPH: Graphcomm, DIST_GRAPH: Distgraphcomm}

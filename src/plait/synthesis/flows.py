"""Maximum flows and minimum cuts, from SciPy, for capacities of any size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plait._util.extras import require_extra
from plait.synthesis.topology import Arc

CAPACITY_BITS = 30  # SciPy counts in 32 bits, and adds an arc's capacity to its opposite's


def require_scipy() -> None:
    require_extra("synth", "scipy", needed_by="work on a topology")


class Shortfall(NamedTuple):
    """The sink's side of two minimum cuts, as masks."""

    smallest: int
    largest: int


class FlowNetwork:
    """Arcs between numbered nodes, and supplies at some of them that are all to reach one sink."""

    def __init__(self, nodes: int, capacities: Mapping[Arc, int], supplies: Mapping[int, int]):
        self._source, self._demand = nodes, sum(supplies.values())
        arcs = {**capacities, **{(nodes, node): supply for node, supply in supplies.items()}}
        self._capacities = {arc: min(capacity, self._demand) for arc, capacity in arcs.items()}
        self._shift = max(0, self._demand.bit_length() - CAPACITY_BITS)
        self._graph = self._matrix(self._capacities, self._shift)

    def flow(self, sink: int) -> dict[Arc, int] | None:
        """One that delivers all supplies, which must add up to less than 2^30."""
        result = _maximum_flow(self._graph, self._source, sink)
        if result.flow_value < self._demand:
            return None
        return {arc: amount for arc, amount in _entries(result.flow).items() if amount > 0}

    def shortfall(self, sink: int) -> Shortfall | None:
        """None if all supplies reach the sink."""
        result = _maximum_flow(self._graph, self._source, sink)
        if self._shift:
            residual = self._refined(result, sink)
        else:
            residual = self._graph - result.flow if result.flow_value < self._demand else None
        if residual is None:
            return None
        residual.eliminate_zeros()
        everyone = (1 << self._source) - 1
        return Shortfall(
            _reachable(residual.T.tocsr(), sink), everyone & ~_reachable(residual, self._source)
        )

    def _refined(self, result: Any, sink: int) -> Any:
        """Capacity scaling: each pass adds what the rounding of the one before has left."""
        left, missing, shift = dict(self._capacities), self._demand, self._shift
        while True:
            missing -= int(result.flow_value) << shift
            for arc, amount in _entries(result.flow).items():
                left[arc] = left.get(arc, 0) - (amount << shift)
            if not (missing and shift):
                return (
                    self._matrix({arc: min(it, 1) for arc, it in left.items()}, 0)
                    if missing
                    else None
                )
            most = min(missing, len(left) << shift)
            shift = max(0, most.bit_length() - CAPACITY_BITS)
            graph = self._matrix({arc: min(it, most) for arc, it in left.items()}, shift)
            result = _maximum_flow(graph, self._source, sink)

    def _matrix(self, capacities: Mapping[Arc, int], shift: int) -> Any:
        from scipy.sparse import csr_array

        ends = np.array(list(capacities), np.int32).reshape(-1, 2)
        values = np.array([capacity >> shift for capacity in capacities.values()], np.int32)
        return csr_array((values, (ends[:, 0], ends[:, 1])), shape=(self._source + 1,) * 2)


def _maximum_flow(graph: Any, source: int, sink: int) -> Any:
    from scipy.sparse.csgraph import maximum_flow

    return maximum_flow(graph, source, sink)


def _entries(matrix: Any) -> dict[Arc, int]:
    listed = matrix.tocoo()
    arcs = zip(listed.row.tolist(), listed.col.tolist(), strict=True)
    return dict(zip(arcs, listed.data.tolist(), strict=True))


def _reachable(graph: Any, start: int) -> int:
    from scipy.sparse.csgraph import breadth_first_order

    nodes = breadth_first_order(graph, start, return_predecessors=False)
    return sum(1 << node for node in nodes.tolist())

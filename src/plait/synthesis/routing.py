"""Routes the traffic between ranks over links and switches, so that it takes the least time."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from plait.errors import PlanError
from plait.plan.model import Column
from plait.synthesis.topology import Arc, Topology

MAX_VARIABLES = 2_000_000
TOLERANCE = 1e-7


class Routing(NamedTuple):
    time: Fraction  # in units of data over the topology's unit of bandwidth
    loads: dict[Arc, Fraction]
    busiest: Arc


def route(topology: Topology, matrix: Column) -> Routing:
    """There must be some traffic. Ranks do not forward it."""
    arcs = list(topology.widths)
    _require_routes(topology, matrix)
    if topology.switches:
        return _Program(topology, matrix).solve()
    loads = {arc: Fraction(int(matrix[arc])) for arc in arcs}
    busiest = max(arcs, key=lambda arc: loads[arc] / topology.widths[arc])
    return Routing(loads[busiest] / topology.widths[busiest], loads, busiest)


def _lengths_of_routes(topology: Topology, lengths: Any) -> Any:
    """The shortest from rank to rank. A rank's arrivals are a node of their own, with no way on."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    nodes, ranks = len(topology.nodes), topology.ranks
    tails, heads = np.array(list(topology.widths), np.int32).T
    heads = np.where(heads < ranks, heads + nodes, heads)
    graph = csr_array((lengths, (tails, heads)), shape=(nodes + ranks,) * 2)
    return dijkstra(graph, indices=range(ranks))[:, nodes:]


def _require_routes(topology: Topology, matrix: Column) -> None:
    lengths = _lengths_of_routes(topology, np.ones(len(topology.widths)))
    if len(pairs := np.argwhere((matrix > 0) & np.isinf(lengths))):
        others = f"; so it is with {len(pairs) - 1} more pairs" if len(pairs) > 1 else ""
        raise PlanError(
            f"rank {pairs[0, 0]} sends to rank {pairs[0, 1]}, but in {topology.name} no link or "
            f"switch joins them{others}"
        )


class _Program:
    """The linear program, with a variable for each sending rank and each link that it may use."""

    def __init__(self, topology: Topology, matrix: Column) -> None:
        from scipy.sparse import csr_array

        self._topology, self._matrix, self._arcs = topology, matrix, list(topology.widths)
        nodes, ranks = len(topology.nodes), topology.ranks
        tails, heads = np.array(self._arcs).T
        wanted = np.hstack([matrix, np.zeros((ranks, nodes - ranks))])
        may_enter = (wanted > 0) | (np.arange(nodes) >= ranks) & (
            matrix.sum(axis=1, keepdims=True) > 0
        )
        may_leave = (tails == np.arange(ranks)[:, None]) | (tails >= ranks)
        senders, self._arc_of = np.nonzero(may_leave & may_enter[:, heads])
        if (count := len(senders)) > MAX_VARIABLES:
            raise PlanError(f"routing takes {count} variables; the limit is {MAX_VARIABLES}")
        # A row for each sender and node: what enters it, less what leaves it if it is a switch.
        # The last variable is the time.
        columns, tails, heads = np.arange(count), tails[self._arc_of], heads[self._arc_of]
        shape, forwards = (ranks * nodes, count + 1), tails >= ranks
        entering = csr_array((np.ones(count), (senders * nodes + heads, columns)), shape)
        leaving = csr_array((1.0 * forwards, (senders * nodes + tails, columns)), shape)
        rows = np.flatnonzero(may_enter)
        self._scale = int(matrix.max())
        self._balance = {
            "A_eq": (entering - leaving)[rows],
            "b_eq": wanted.flat[rows] / self._scale,
        }
        widths = np.array(list(topology.widths.values()), float)
        self._slowest, self._widths = widths.min(), widths / widths.min()
        everywhere = np.arange(len(widths))
        places = (
            np.append(self._arc_of, everywhere),
            np.append(columns, np.full_like(everywhere, count)),
        )
        self._excess = csr_array((np.append(np.ones(count), -self._widths), places))

    def solve(self) -> Routing:
        count = len(self._arc_of)
        fastest = self._minimise(np.append(np.zeros(count), 1), None)
        prices = -fastest.ineqlin.marginals
        time = self._exact(fastest.fun * self._scale / self._slowest, prices)
        # Of the routings that take this time, show one that keeps to fast links.
        costs = np.append(1 / self._widths[self._arc_of], 0)
        flows = self._minimise(costs, fastest.fun * (1 + TOLERANCE / 100)).x[:-1]
        totals = np.bincount(self._arc_of, flows * self._scale, len(self._arcs)).tolist()
        loads = {
            arc: min(Fraction(total).limit_denominator(1000), time * self._topology.widths[arc])
            for arc, total in zip(self._arcs, totals, strict=True)
        }
        busiest = self._arcs[int(np.argmax(prices * self._widths))]
        return Routing(time, loads | {busiest: time * self._topology.widths[busiest]}, busiest)

    def _minimise(self, costs: Any, most_time: float | None) -> Any:
        from scipy.optimize import linprog

        bounds = np.tile([0, np.inf], (len(costs), 1))
        bounds[-1, 1] = most_time or np.inf
        limits = np.zeros(len(self._arcs))
        result = linprog(costs, self._excess, limits, bounds=bounds, **self._balance)
        if not result.success:
            raise PlanError(f"the traffic could not be routed: {result.message}")
        return result

    def _exact(self, time: float, prices: Any) -> Fraction:
        """Any prices on the links give a time that no routing beats, and the best give the least.

        They are small ratios, which floating point lets us recover.
        """
        ratios = [Fraction(max(it, 0)).limit_denominator(10_000) for it in prices / prices.max()]
        scale = math.lcm(*(ratio.denominator for ratio in ratios))
        if scale < 1 << 32:
            whole = [int(ratio * scale) for ratio in ratios]
            tiny = 0.25 / len(self._topology.nodes)  # as SciPy may take 0 for no link
            lengths = _lengths_of_routes(self._topology, np.array(whole) + tiny)
            used = self._matrix > 0
            pairs = zip(self._matrix[used].tolist(), lengths[used].tolist(), strict=True)
            cost = sum(units * int(length) for units, length in pairs)
            worth = sum(
                it * width for it, width in zip(whole, self._topology.widths.values(), strict=True)
            )
            if math.isclose(cost / worth, time, rel_tol=TOLERANCE):
                return Fraction(cost, worth)
        return Fraction(f"{time:.9g}")

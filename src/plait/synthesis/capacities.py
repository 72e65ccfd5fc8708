"""Into how many chunks to cut each root's block, and how many of them each link may carry."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from plait.synthesis.bounds import bottleneck
from plait.synthesis.flows import FlowNetwork
from plait.synthesis.topology import Arc, Topology


class Capacities(NamedTuple):
    """With these, the roots' chunks can reach all ranks."""

    chunks: int
    of_arcs: dict[Arc, int]
    reach_bound: bool


class _Constraint(NamedTuple):
    """The links that leave a set of nodes must carry the chunks of the roots in it."""

    roots: int
    widths: Counter[int]  # how many links have each

    def least_time(self, chunks: int, at_least: Fraction) -> Fraction:
        """In a time t, a link of width w carries floor(t * w) whole chunks."""
        needed = self.roots * chunks
        time = max(at_least, Fraction(needed, sum(self.widths.elements())))
        while True:
            carried = {width: time.numerator * width // time.denominator for width in self.widths}
            if sum(carried[width] * links for width, links in self.widths.items()) >= needed:
                return time
            time = min(Fraction(count + 1, width) for width, count in carried.items())


def choose_capacities(topology: Topology, roots: Sequence[int], max_chunks: int) -> Capacities:
    """For the least time that up to so many chunks allow, and with the fewest chunks that do.

    Each count is judged by the cuts that are known. Flows then either confirm the best, or give
    another cut.
    """
    root_mask = sum(1 << root for root in roots)

    def constraint(mask: int) -> _Constraint:
        widths = Counter(topology.widths[arc] for arc in topology.leaving(mask))
        return _Constraint((mask & root_mask).bit_count(), widths)

    constraints = [constraint(bottleneck(topology, roots))]
    ideal = Fraction(constraints[0].roots, sum(constraints[0].widths.elements()))
    # Each with its time for a whole block, and the number of constraints which that heeds.
    candidates = [(ideal, chunks, 0) for chunks in range(1, max_chunks + 1)]
    while True:
        block_time, chunks, heeded = heapq.heappop(candidates)
        time = block_time * chunks
        if heeded == len(constraints):
            of_arcs = {arc: math.floor(time * width) for arc, width in topology.widths.items()}
            flows = FlowNetwork(len(topology.nodes), of_arcs, dict.fromkeys(roots, chunks))
            shortfall = next(filter(None, map(flows.shortfall, range(topology.ranks))), None)
            if shortfall is None:
                return Capacities(chunks, of_arcs, block_time == ideal)
            constraints.append(constraint(topology.node_mask & ~shortfall.smallest))
        time = constraints[heeded].least_time(chunks, time)
        heapq.heappush(candidates, (time / chunks, chunks, heeded + 1))

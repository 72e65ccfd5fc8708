"""The bandwidth that no schedule can pass, and the cut that shows it."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from plait.synthesis.flows import FlowNetwork
from plait.synthesis.topology import Link, Node, Topology, bits


class Cut(NamedTuple):
    """Links that must together carry `share` of the whole vector. They leave the set `nodes`."""

    nodes: tuple[Node, ...]
    links: tuple[Link, ...]
    share: Fraction

    @property
    def bandwidth(self) -> Fraction:
        return sum((link.bandwidth for link in self.links), Fraction())

    @property
    def bound(self) -> Fraction:
        return self.bandwidth / self.share


def bottleneck(topology: Topology, roots: Sequence[int]) -> int:
    """Of the sets of nodes that leave out a rank, that with the least outflow for each root in it.

    A set has less than some rate just if roots that each supply that rate cannot reach all ranks.
    So each such set that a flow finds lowers the rate, until none is left (Dinkelbach's method).
    """
    root_mask, nodes = sum(1 << root for root in roots), len(topology.nodes)

    def rate(mask: int) -> Fraction:
        outflow = sum(topology.widths[arc] for arc in topology.leaving(mask))
        return Fraction(outflow, (mask & root_mask).bit_count())

    def network(least: Fraction) -> FlowNetwork:
        scaled = {arc: width * least.denominator for arc, width in topology.widths.items()}
        return FlowNetwork(nodes, scaled, dict.fromkeys(roots, least.numerator))

    flows = network(rate(best := 1 << roots[0]))
    for sink in range(topology.ranks):
        while shortfall := flows.shortfall(sink):
            flows = network(rate(best := topology.node_mask & ~shortfall.smallest))
    return best


def tightest_cut(topology: Topology, collective: str, root: int | None) -> Cut | None:
    """None for a collective of which nothing is known, and for a single rank."""
    ranks = topology.ranks
    if ranks == 1:
        return None

    def inside(mask: int) -> int:
        return (mask & topology.rank_mask).bit_count()

    def cut(mask: int, share: Fraction) -> Cut:
        nodes = tuple(topology.nodes[node] for node in bits(mask))
        return Cut(nodes, tuple(map(topology.link, topology.leaving(mask))), share)

    def of_likely_sets(share: Callable[[int], Fraction]) -> Cut:
        cuts = (cut(mask, share(mask)) for mask in _likely_sets(topology) if share(mask))
        return min(cuts, key=lambda each: each.bound)

    match collective:
        case "all_gather" | "reduce_scatter":
            mask = bottleneck(topology, range(ranks))
            found = cut(mask, Fraction(inside(mask), ranks))
        case "broadcast" | "reduce":
            found = cut(bottleneck(topology, [root or 0]), Fraction(1))
        case "all_reduce":
            # The whole vector crosses every cut, and each element is sent 2(N - 1) times.
            sent = tuple(link for link in topology.links if isinstance(link.source, int))
            both = (
                cut(bottleneck(topology, [0]), Fraction(1)),
                Cut((), sent, Fraction(2 * ranks - 2)),
            )
            found = min(both, key=lambda each: each.bound)
        case "scatter" | "gather":
            found = of_likely_sets(
                lambda mask: Fraction(ranks - inside(mask), ranks) * (mask >> (root or 0) & 1)
            )
        case "all_to_all":
            found = of_likely_sets(
                lambda mask: Fraction(inside(mask) * (ranks - inside(mask)), ranks)
            )
        case _:
            return None
    if collective not in ("reduce_scatter", "reduce", "gather"):
        return found
    # The mirror image: the data enters the set.
    others = tuple(node for node in topology.nodes if node not in set(found.nodes))
    back = tuple(Link(target, source, bandwidth) for source, target, bandwidth in found.links)
    return Cut(others, back, found.share)


def _likely_sets(topology: Topology) -> Iterator[int]:
    halves = (1 << (topology.ranks + 1) // 2) - 1
    for mask in (*topology.clusters, halves, bottleneck(topology, range(topology.ranks))):
        yield from (mask, topology.node_mask & ~mask)

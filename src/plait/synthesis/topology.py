"""A topology: ranks, switches and the full-duplex links between them."""

import math
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from plait._util.arguments import integer
from plait._util.text import name_ranks
from plait.errors import ArgumentError

MAX_RANKS = MAX_SWITCHES = 1024
MAX_LINKS = 1 << 16
MAX_DIGITS = 20  # of a bandwidth, on either side of the point

Node = int | str  # a rank, or the name of a switch
Number = int | float | Decimal | Fraction
Arc = tuple[int, int]  # one direction of a link, between the numbers of two nodes


class Link(NamedTuple):
    """One direction of a link."""

    source: Node
    target: Node
    bandwidth: Fraction


class Topology:
    """Each link is (one end, other end, bandwidth each way). Parallel links add up.

    Nodes are numbered ranks first. A set of nodes is often a *mask*, with a bit for each.
    """

    def __init__(
        self,
        ranks: int,
        links: Iterable[tuple[Node, Node, Number]],
        switches: Sequence[str] = (),
        name: str = "topology",
    ) -> None:
        self.name, self.ranks = name, integer("ranks", ranks, 1, MAX_RANKS)
        self.switches = tuple(switches)
        if len(self.switches) > MAX_SWITCHES:
            raise ArgumentError(f"there are {len(switches)} switches; allowed: {MAX_SWITCHES}")
        self.nodes: tuple[Node, ...] = (*range(self.ranks), *self.switches)
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        for number, switch in enumerate(self.switches, self.ranks):
            if not isinstance(switch, str) or self._numbers[switch] != number:
                raise ArgumentError(f"a switch is {reprlib.repr(switch)}; allowed: distinct names")
        totals: dict[Arc, Fraction] = defaultdict(Fraction)
        for index, (one, other, bandwidth) in enumerate(links):
            try:
                if index == MAX_LINKS:
                    raise ArgumentError(f"there are more links than the limit of {MAX_LINKS}")
                arc, exact = self._arc(one, other), _exact(bandwidth)
            except ArgumentError as error:
                raise ArgumentError(f"links[{index}]: {error}") from None
            totals[arc] += exact
            totals[arc[::-1]] += exact
        self.bandwidths = {arc: total for arc, total in sorted(totals.items()) if total}
        reached = next(part for part in self._components(self.bandwidths) if part & 1)
        if apart := [rank for rank in range(self.ranks) if not reached >> rank & 1]:
            raise ArgumentError(f"no path of links leads from rank 0 to {name_ranks(apart)}")

    def __repr__(self) -> str:
        return f"<plait Topology {self.name!r}: {self.ranks} ranks, {len(self.links) // 2} links>"

    @cached_property
    def links(self) -> list[Link]:
        """Both directions of each."""
        return [self.link(arc) for arc in self.bandwidths]

    def link(self, arc: Arc) -> Link:
        return Link(self.nodes[arc[0]], self.nodes[arc[1]], self.bandwidths[arc])

    def without(self, *failed: tuple[Node, Node]) -> "Topology":
        """The topology after the links between these pairs have failed."""
        gone = {self._arc(*ends) for ends in failed}
        for one, other in gone - self.bandwidths.keys():
            raise ArgumentError(f"no link joins {self.nodes[one]!r} and {self.nodes[other]!r}")
        kept = (arc for arc in self.bandwidths if arc[0] < arc[1] and not {arc, arc[::-1]} & gone)
        return Topology(self.ranks, map(self.link, kept), self.switches, self.name)

    @cached_property
    def unit(self) -> Fraction:
        """The largest bandwidth of which all are whole multiples."""
        values = set(self.bandwidths.values())
        return Fraction(
            math.gcd(*(value.numerator for value in values)) or 1,
            math.lcm(*(value.denominator for value in values)),
        )

    @cached_property
    def widths(self) -> dict[Arc, int]:
        """The bandwidths, in that unit."""
        return {arc: int(bandwidth / self.unit) for arc, bandwidth in self.bandwidths.items()}

    @property
    def rank_mask(self) -> int:
        return (1 << self.ranks) - 1

    @property
    def node_mask(self) -> int:
        return (1 << len(self.nodes)) - 1

    def leaving(self, mask: int) -> list[Arc]:
        return [arc for arc in self.bandwidths if mask >> arc[0] & 1 and not mask >> arc[1] & 1]

    @cached_property
    def clusters(self) -> list[int]:
        """The sets that are likely to be bottlenecks: single ranks, and what fast links join."""
        speeds = sorted(set(self.widths.values()))
        found = {1 << rank: None for rank in range(self.ranks)}
        for least in speeds[:: len(speeds) // 8 + 1]:
            fast = [arc for arc, width in self.widths.items() if width >= least]
            found |= dict.fromkeys(self._components(fast))
        return [mask for mask in found if 0 < mask & self.rank_mask < self.rank_mask]

    def _components(self, arcs: Iterable[Arc]) -> set[int]:
        parts = [1 << node for node in range(len(self.nodes))]
        for one, other in arcs:
            if not parts[one] >> other & 1:
                joined = parts[one] | parts[other]
                for node in bits(joined):
                    parts[node] = joined
        return set(parts)

    def _arc(self, *ends: Node) -> Arc:
        for end in ends:
            if isinstance(end, bool | float) or end not in self._numbers:
                switches = f", or one of the switches {reprlib.repr(self.switches)}"
                raise ArgumentError(
                    f"an end is {reprlib.repr(end)}; allowed: a number from 0 to {self.ranks - 1}"
                    + (switches if self.switches else ', or a name that "switches" lists')
                )
        if ends[0] == ends[1]:
            raise ArgumentError(f"both ends are {ends[0]!r}; allowed: two different nodes")
        return self._numbers[ends[0]], self._numbers[ends[1]]


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest


def _exact(bandwidth: Number) -> Fraction:
    """A float counts as the decimal that it prints as."""
    value = Decimal(repr(float(bandwidth))) if isinstance(bandwidth, float) else bandwidth
    if isinstance(value, Decimal):
        is_finite = value.is_finite() and abs(value.adjusted()) < MAX_DIGITS
        fits = is_finite and len(value.as_tuple().digits) <= 2 * MAX_DIGITS
    else:
        fits = hasattr(value, "denominator") and not isinstance(value, bool)
    if not (fits and 0 <= value < 10**MAX_DIGITS):
        raise ArgumentError(
            f"the bandwidth is {str(bandwidth)[:50]}; allowed: 0 for a failed link, "
            f"or a number from 1e-{MAX_DIGITS - 1} to below 1e{MAX_DIGITS}"
        )
    return Fraction(value)

"""The topologies that have names, such as `dgx1` and `torus:4x4`."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import accumulate, combinations
from typing import NamedTuple

from plait.errors import ArgumentError
from plait.synthesis.topology import MAX_RANKS, Node, Topology

Links = Iterator[tuple[Node, Node, int]]

DGX1 = {2: "0-1 0-4 1-3 2-3 2-6 4-5 5-7 6-7", 1: "0-2 0-3 1-2 1-5 3-7 4-6 4-7 5-6"}
MI250 = {
    200: "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15",
    100: "0-4 3-7 8-12 11-15",
    50: "0-8 1-5 1-9 1-10 2-6 2-9 2-10 3-11 4-6 5-6 5-7 9-13 10-14 12-14 13-14 13-15",
}
BOX_BANDWIDTH, NET_BANDWIDTH, MI250_NET_BANDWIDTH = 300, 25, 16


def _listed(pairs: dict[int, str], first: int = 0) -> Links:
    for bandwidth, text in pairs.items():
        for one, other in re.findall(r"(\d+)-(\d+)", text):
            yield first + int(one), first + int(other), bandwidth


def _grid(sides: list[int], wraps: bool) -> Links:
    for rank in range(math.prod(sides)):
        stride = 1
        for side in reversed(sides):
            position = rank // stride % side
            if position + 1 < side:
                yield rank, rank + stride, 1
            elif wraps and side > 2:
                yield rank, rank - position * stride, 1
            stride *= side


def _to_net(ranks: int, bandwidth: int) -> Links:
    return ((rank, "net", bandwidth) for rank in range(ranks))


def _boxes(sizes: list[int]) -> Links:
    for box, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
        yield from ((rank, f"box{box}", BOX_BANDWIDTH) for rank in range(end - size, end))
    yield from _to_net(sum(sizes), NET_BANDWIDTH)


def _mi250(boxes: int) -> Links:
    for box in range(boxes):
        yield from _listed(MI250, 16 * box)
    yield from _to_net(16 * boxes * (boxes > 1), MI250_NET_BANDWIDTH)


class Family(NamedTuple):
    """The topologies of one name. Its functions take the numbers after the colon."""

    pattern: str
    ranks: Callable[[list[int]], int]
    links: Callable[[list[int]], Links]


NUMBER = r"[1-9]\d{0,3}"
SIDES = rf"{NUMBER}(x{NUMBER}){{0,9}}"
FAMILIES = {
    "dgx1": Family("dgx-?1", lambda _: 8, lambda _: _listed(DGX1)),
    "mi250": Family("mi250", lambda _: 16, lambda _: _mi250(1)),
    "mi250:BOXES": Family(f"mi250:{NUMBER}", lambda n: 16 * n[0], lambda n: _mi250(n[0])),
    "ring:N": Family(f"ring:{NUMBER}", sum, lambda n: _grid(n, True)),
    "torus:AxB": Family(f"torus:{SIDES}", math.prod, lambda n: _grid(n, True)),
    "mesh:AxB": Family(f"mesh:{SIDES}", math.prod, lambda n: _grid(n, False)),
    "hypercube:D": Family(
        f"hypercube:{NUMBER}", lambda n: 1 << n[0], lambda n: _grid([2] * n[0], False)
    ),
    "full:N": Family(
        f"full:{NUMBER}", sum, lambda n: ((a, b, 1) for a, b in combinations(range(n[0]), 2))
    ),
    "switch:N": Family(f"switch:{NUMBER}", sum, lambda n: _to_net(n[0], 1)),
    "boxes:BOXESxN": Family(f"boxes:{NUMBER}x{NUMBER}", math.prod, lambda n: _boxes([n[1]] * n[0])),
    "boxes:A+B": Family(rf"boxes:{NUMBER}(\+{NUMBER})*", sum, _boxes),
}


def named_topology(name: str) -> Topology | None:
    spelling = "".join(name.lower().split())
    for family in FAMILIES.values():
        if re.fullmatch(family.pattern, spelling):
            numbers = [int(each) for each in re.findall(r"\d+", spelling.partition(":")[2])]
            if family.ranks(numbers) > MAX_RANKS:
                raise ArgumentError(f"it has more ranks than the limit of {MAX_RANKS}")
            links = list(family.links(numbers))
            switches = dict.fromkeys(end for _, end, _ in links if isinstance(end, str))
            return Topology(family.ranks(numbers), links, list(switches), spelling)
    return None

"""Choosing an algorithm. It may depend only on what every rank knows alike."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from plait.algorithms.catalog import (
    ALGORITHMS,
    IN_RANK_ORDER,
    PAIRWISE,
    build_plan,
    request_for,
    write_plan,
)
from plait.algorithms.cost import Cost, cost_of
from plait.algorithms.floors import floor_of
from plait.algorithms.topology import Topology
from plait.plan import Plan
from plait.plan.collective import SCANNING

# Below this, reading peers' arrays in place does not pay for its two barriers.
DIRECT_BYTES = 8 << 10

# Building a plan takes up to ranks² tasks, so those with no chance are not built to be priced.
FEW_RANKS = 16  # above, only the best-scaling algorithm of each kind is a candidate
MESH_RANKS = 64  # the most that signal each other directly on one host
SMALL_SLICE_BYTES = 512  # below, cutting a vector into a slice per rank cannot pay
CHUNKED_BYTES = 64 << 10  # below, a chunk is too brief for the executor to time its stores
LARGE_BYTES = 256 << 10  # above, the number of steps no longer decides

Pricing = Callable[[str, str], Cost]  # of a collective by an algorithm


class Choice(NamedTuple):
    """A selected algorithm, with the reason that the log gives."""

    algorithm: str
    reason: str


class Selector:
    """A communicator's choice of algorithms. It prices each plan once, for all sizes and roots."""

    def __init__(self, topology: Topology, half_bytes: int) -> None:
        self._topology, self._half_bytes = topology, half_bytes
        self._group_sizes = [len(group) for group in topology.groups]
        self._costs: dict[tuple[str, str], Cost] = {}
        self._large_plan = cache(write_plan)

    def plan(self, collective: str, algorithm: str, root: int | None = None) -> Plan:
        ranks = self._topology.ranks
        hosts, nodes = (None, None) if algorithm == "direct" else self._topology[:2]
        if ranks > FEW_RANKS:
            return self._large_plan(request_for(collective, algorithm, ranks, root, hosts, nodes))
        return build_plan(collective, algorithm, ranks, root=root, hosts=hosts, nodes=nodes)

    def forget_plans(self) -> None:
        """A large plan is kept only from its pricing to its proof."""
        self._large_plan.cache_clear()

    def choose(
        self,
        collective: str,
        block_bytes: int,
        in_rank_order: bool = False,
        price: Pricing | None = None,
    ) -> Choice:
        """The algorithm for private arrays, given the size of the largest block.

        `price` stands in for the method of that name, and must give the same.
        """
        names = self.candidates(collective, block_bytes, in_rank_order)
        if len(names) == 1:
            return Choice(names[0], "the only candidate")
        floors = {name: floor_of(collective, name, self._topology, block_bytes) for name in names}
        times: dict[str, int] = {}
        for name in sorted(names, key=floors.__getitem__):
            if times and floors[name] > min(times.values()):
                break
            if (collective, name) not in self._costs:
                self._costs[collective, name] = (price or self.price)(collective, name)
            times[name] = self._costs[collective, name].picoseconds(block_bytes)
        figures = floors | times
        names.sort(key=figures.__getitem__)
        listed = ", ".join(
            f"{name} {'' if name in times else 'over '}{figures[name] / 1e6:.2f} us"
            for name in names
        )
        return Choice(names[0], f"the lowest modelled cost: {listed}")

    def candidates(self, collective: str, block_bytes: int, in_rank_order: bool) -> list[str]:
        if collective in PAIRWISE:
            # The size is known only pair by pair, and without it the fewest steps win.
            return [PAIRWISE[collective][0]]
        if collective in SCANNING and in_rank_order:
            return ["mesh"]
        promising = self._promising(collective, block_bytes)
        if in_rank_order:
            promising = {name: promising[name] for name in IN_RANK_ORDER if name in promising}
            promising["mesh"] = True
            promising["two_shot"] = block_bytes >= SMALL_SLICE_BYTES * self._topology.ranks
            promising["star"] |= not promising["two_shot"]
        return [name for name in ALGORITHMS[collective] if promising.get(name)]

    def _promising(self, collective: str, block_bytes: int) -> dict[str, bool]:
        ranks, sizes, spans_hosts = (
            self._topology.ranks,
            self._group_sizes,
            self._topology.spans_hosts,
        )
        few, several = ranks <= FEW_RANKS, ranks > 2
        levels = 1 < len(sizes) < ranks
        mesh = few or (len(sizes) == 1 and ranks <= MESH_RANKS)
        if collective == "barrier":
            logarithmic = {"dissemination": several, "tree": several, "hierarchical": levels}
            return {"mesh": few, "star": several and not spans_hosts, **logarithmic}
        if collective in SCANNING:
            return {"mesh": few, "doubling": several}

        by_block = collective in ("all_gather", "reduce_scatter")
        sliced = by_block or block_bytes >= SMALL_SLICE_BYTES * ranks
        large = block_bytes > LARGE_BYTES
        whole = not (large and sliced and collective == "all_reduce")
        # NB costs what NHR does. So does RHD for a power of two, and it needs half the links.
        log_steps = sliced and several and (spans_hosts or not mesh) and (few or not levels)
        power_of_two = ranks.bit_count() == 1
        chunked = collective == "broadcast" and block_bytes >= CHUNKED_BYTES and not spans_hosts
        unequal = min(sizes) < max(sizes)
        return {
            "one_shot": whole and few,
            "star": whole and (several or collective != "all_reduce") and not chunked,
            "chunked_star": chunked,
            "tree": whole and several and (spans_hosts or not few),
            "doubling": whole and several and (spans_hosts or not few),
            "two_shot": sliced and mesh and (several or collective == "all_reduce"),
            "mesh": mesh,
            "ring": large and few and several and spans_hosts,
            "rhd": log_steps and power_of_two,
            "nhr": log_steps and not power_of_two,
            "hierarchical": sliced and levels,
            "pipeline": large and few and levels,
            "ahc": sliced and levels and unequal and ranks <= MESH_RANKS,
        }

    def price(self, collective: str, algorithm: str) -> Cost:
        return cost_of(self.plan(collective, algorithm), self._topology, self._half_bytes)

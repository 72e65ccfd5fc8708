"""Who decides the algorithm: the call, the setting, the tuned table or the cost model."""

from collections.abc import Iterator

from plait._runtime.planning.tuning import tuned_choices
from plait._runtime.settings import Settings
from plait.algorithms.catalog import IN_RANK_ORDER, PAIRWISE
from plait.algorithms.selection import Choice, Pricing, Selector
from plait.algorithms.topology import Topology


class AlgorithmPolicy:
    """The order in which a communicator's sources of a choice of algorithm are asked."""

    def __init__(
        self, rank: int, topology: Topology, settings: Settings, selector: Selector, table: str
    ) -> None:
        self._selector, self._spans_hosts = selector, topology.spans_hosts
        self._preferred = dict(settings.algorithm)
        self._tuned = tuned_choices(table, topology, warn=rank == 0)

    def thresholds(self, collective: str) -> list[int]:
        """The block sizes at which the tuned table changes the algorithm."""
        return [start for start, _ in self._tuned.get(collective, ())]

    def shares(self, collective: str, asked: str | None, pays: bool) -> bool:
        """Whether arrays that are all shared should take the direct plan."""
        wish = asked or self._preferred.get(collective)
        return wish == "direct" if wish else pays

    def staged(
        self, collective: str, asked: str | None, block_bytes: int, strict: bool, price: Pricing
    ) -> Choice:
        """The algorithm for private arrays."""
        if asked and asked != "direct":
            return Choice(asked, "asked for by the call")
        passed_over = ""
        for name, source in self._wishes(collective, block_bytes):
            if strict and name not in IN_RANK_ORDER:
                passed_over += f"; {name}, from {source}, gives way to strict determinism"
            elif collective in PAIRWISE and name not in PAIRWISE[collective]:
                passed_over += f"; {name}, from {source}, would need all ranks to know all counts"
            elif name != "direct":
                return Choice(name, f"from {source}{passed_over}")
        if self._spans_hosts and self.shares(collective, asked, pays=False):
            passed_over += "; direct needs all ranks on one host"
        name, reason = self._selector.choose(collective, block_bytes, strict, price)
        return Choice(name, ("strict determinism; " if strict else "") + reason + passed_over)

    def _wishes(self, collective: str, block_bytes: int) -> Iterator[tuple[str, str]]:
        if collective in self._preferred:
            yield self._preferred[collective], "PLAIT_ALGORITHM"
        size = 0 if collective in PAIRWISE else block_bytes
        reached = [name for start, name in self._tuned.get(collective, ()) if start <= size]
        if reached:
            yield reached[-1], "the tuned table"

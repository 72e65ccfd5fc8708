"""Where a communicator's ranks are. All ranks have the same description."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple


class Topology(NamedTuple):
    """The hosts and NUMA nodes of a communicator's ranks, and what else affects selection."""

    hosts: tuple[int, ...]  # per rank, numbered by first appearance; one host shares memory
    nodes: tuple[int, ...]  # likewise: a NUMA node, or a whole host if any of its ranks is unpinned
    crowding: float = 1.0  # ranks per usable core on the most crowded machine, at least 1
    cache_bytes: int = 512 << 10  # the smallest second-level cache
    threads: int = 1  # the fewest that a rank has

    @classmethod
    def one_host(cls, ranks: int) -> "Topology":
        return cls((0,) * ranks, (0,) * ranks)

    @lru_cache(maxsize=64)  # noqa: B019  (It keeps only a few tuples alive.)
    def subset(self, ranks: tuple[int, ...]) -> "Topology":
        """That of these ranks, in this order."""
        hosts = numbered(self.hosts[rank] for rank in ranks)
        return self._replace(hosts=hosts, nodes=numbered(self.nodes[rank] for rank in ranks))

    @property
    def ranks(self) -> int:
        return len(self.hosts)

    @property
    def spans_hosts(self) -> bool:
        return any(self.hosts)

    @property
    def groups(self) -> list[list[int]]:
        """The ranks of each host; on a single host, those of each NUMA node."""
        members: dict[int, list[int]] = {}
        for rank, place in enumerate(self.hosts if len(set(self.hosts)) > 1 else self.nodes):
            members.setdefault(place, []).append(rank)
        return list(members.values())

    @property
    def chunk_bytes(self) -> int:
        """The most that one unit of a staged plan holds in a round."""
        # Chunks should stay in cache, unless each step costs a system call or a switch of process.
        if self.spans_hosts or self.crowding > 1:
            return self.cache_bytes
        return self.cache_bytes // 8 * self.threads


def numbered(groups: Iterable[Hashable]) -> tuple[int, ...]:
    """Each one's number, by first appearance."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(group, len(numbers)) for group in groups)

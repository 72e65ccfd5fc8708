"""What an algorithm is asked to plan."""

from typing import NamedTuple

from plait.algorithms.topology import Topology
from plait.plan import Builder
from plait.plan.bulk import BulkBuilder
from plait.plan.collective import GATHERING, SCATTERING, Collective, Layout


class PlanRequest(NamedTuple):
    """What an algorithm is given: the collective, its root, and where each rank is."""

    collective: str
    algorithm: str
    hosts: tuple[int, ...]  # the host of each rank
    nodes: tuple[int, ...]  # its NUMA node; no two hosts have one number
    root: int | None = None

    @property
    def ranks(self) -> int:
        return len(self.hosts)

    @property
    def groups(self) -> list[list[int]]:
        return Topology(self.hosts, self.nodes).groups

    @property
    def has_block_per_rank(self) -> bool:
        """Whether unit r is rank r's block. Otherwise a plan may cut the vector as it likes."""
        return self.collective in GATHERING or self.collective in SCATTERING

    def builder(self, chunks: int = 1, layout: Layout = "either") -> Builder:
        return Builder(
            self.collective,
            self.ranks,
            chunks=chunks,
            root=self.root,
            layout=layout,
            hosts=self.hosts,
            name=self.algorithm,
        )

    def bulk_builder(self, chunks: int = 1) -> BulkBuilder:
        collective = Collective(self.collective, self.ranks, chunks, self.root)
        return BulkBuilder(self.algorithm, collective, self.hosts)

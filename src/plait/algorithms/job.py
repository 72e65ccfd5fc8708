"""What an algorithm is asked to plan."""

from typing import NamedTuple

from plait.plan import Builder
from plait.plan.collective import Layout


class Job(NamedTuple):
    collective: str
    algorithm: str
    hosts: tuple[int, ...]  # the host of each rank
    root: int | None = None

    @property
    def ranks(self) -> int:
        return len(self.hosts)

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

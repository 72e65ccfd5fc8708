"""The making of an engine, with the transport that the settings ask for."""

from plait import _core
from plait._runtime.settings import Settings
from plait.algorithms.topology import Topology


def make_engine(
    process: _core.Process,
    rank: int,
    layout: _core.Layout,
    segment: int,
    heaps: list[int],
    topology: Topology,
    settings: Settings,
) -> _core.Engine:
    """`heaps` has a descriptor for each rank on this host, and -1 for the others."""
    return _core.Engine(
        process, rank, layout, segment, heaps, topology.crowding > 1, settings.threads
    )

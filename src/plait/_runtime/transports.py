"""The making of an engine, with the transport that the settings ask for."""

import os

from plait import _core
from plait._runtime.net.libraries import load_libfabric
from plait._runtime.settings import Settings
from plait.algorithms.topology import Topology
from plait.errors import ArgumentError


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
    fabric_host = None
    if settings.transport == "ofi" and topology.spans_hosts:
        load_libfabric()
        fabric_host = settings.interface
    crowded = topology.crowding > 1
    try:
        return _core.Engine(
            process, rank, layout, segment, heaps, crowded, settings.threads, fabric_host
        )
    except _core.FabricError as error:
        provider = os.environ.get("FI_PROVIDER")
        raise ArgumentError(
            f"transport (PLAIT_TRANSPORT) is 'ofi', but libfabric fails on rank {rank} at "
            f"{fabric_host}{f' with FI_PROVIDER={provider}' if provider else ''}: {error}"
        ) from None

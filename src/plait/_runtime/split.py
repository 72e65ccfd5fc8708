"""Splitting a communicator.

A child on one host needs no sockets and no new files: its first member lends it a segment of its
heap, which the others can already map. A child that spans hosts opens links of its own, so that
its traffic never waits behind its parent's.
"""

from contextlib import ExitStack
from typing import Any

from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.endpoint import Endpoint, Loan
from plait._runtime.operations import Operations
from plait._util.arguments import MAX_INTEGER, integer

SPLIT_CALLS = 3  # on the parent, at least


def split(comm: Operations, color: int | None, key: int) -> Endpoint | None:
    if color is not None:
        color = integer("color", color, -MAX_INTEGER - 1, MAX_INTEGER, ", or None")
    key = integer("key", key, -MAX_INTEGER - 1, MAX_INTEGER)
    parent = comm._endpoint
    wishes = comm.all_gather_object((color, key))
    if color is None:
        comm.all_gather_object(None)
        comm.barrier()
        return None
    members = [rank for rank, wish in enumerate(wishes) if wish[0] == color]
    members.sort(key=lambda rank: wishes[rank][1])
    rank, topology = members.index(comm.rank), parent.peer_table.topology.subset(tuple(members))
    lineage = parent.lineage.child(parent.engine.collectives, members)
    if topology.spans_hosts:
        listeners, places = _exchange_listeners(comm, members)
        peer_table = parent.peer_table.child(topology, *zip(*places, strict=True))
        return Endpoint(rank, peer_table, parent.settings, listeners, lineage)

    segment_bytes = lineage.planner(rank, topology).layout.bytes
    offsets = comm.all_gather_object(0 if rank else parent.lend(segment_bytes, len(members)))
    loan = Loan(parent, members, offsets[members[0]])
    child = Endpoint(rank, parent.peer_table.child(topology), parent.settings, loan, lineage)
    try:
        comm.barrier()  # no rank uses the child before all have it
    except BaseException as error:
        child.abort(f"failed to start: {error!r}")
        raise
    return child


def _exchange_listeners(comm: Operations, members: list[int]) -> tuple[Listeners, list[Any]]:
    """This rank's new listeners, and the socket name and address of each member's."""
    with ExitStack() as on_failure:
        listeners = Listeners()
        on_failure.callback(listeners.close)
        own = comm._endpoint.peer_table.addresses[comm.rank]
        places = comm.all_gather_object((listeners.socket_name, own and listeners.open_tcp(own[0])))
        comm.barrier()  # for the other colors
        on_failure.pop_all()
    return listeners, [places[member] for member in members]

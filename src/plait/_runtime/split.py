"""Splitting a communicator.

A child on one host needs no sockets and no new files: its first member lends it a segment of its
heap, which the others can already map. A child that spans hosts opens links of its own, so that
its traffic never waits behind its parent's.
"""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from typing import Any

from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.endpoint import Endpoint, Loan
from plait._runtime.operations import Operations
from plait._util.arguments import MAX_INTEGER, integer

SPLIT_CALLS = 3  # on the parent, at least

_subgroups = count(-1, -1)  # in place of the number of a split among its parent's calls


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

    def exchange(own: Any) -> list[Any]:
        every = comm.all_gather_object(own)
        return [every[member] for member in members]

    return _child(parent, members, parent.engine.collectives, exchange, comm.barrier)


def subgroup(comm: Operations, members: list[int], tag: int) -> Endpoint:
    """A child that only its members make, through messages with this tag."""
    first, *others = members

    def exchange(own: Any) -> list[Any]:
        if comm.rank != first:
            comm.send_object(own, first, tag)
            return comm.recv_object(first, tag)  # type: ignore[no-any-return]
        every = [own, *(comm.recv_object(member, tag) for member in others)]
        for member in others:
            comm.send_object(every, member, tag)
        return every

    number = exchange(next(_subgroups))[0]
    return _child(comm._endpoint, members, number, exchange, lambda: exchange(None))


def _child(
    parent: Endpoint,
    members: list[int],
    number: int,
    exchange: Callable[[Any], list[Any]],
    barrier: Callable[[], object],
) -> Endpoint:
    """`exchange` gives what each member has passed. Each of the two functions is called once."""
    rank, topology = members.index(parent.rank), parent.peer_table.topology.subset(tuple(members))
    lineage = parent.lineage.child(number, members)
    if topology.spans_hosts:
        with ExitStack() as on_failure:
            listeners = Listeners()
            on_failure.callback(listeners.close)
            own = parent.peer_table.addresses[parent.rank]
            places = exchange((listeners.socket_name, own and listeners.open_tcp(own[0])))
            barrier()  # for the other colors
            on_failure.pop_all()
        peer_table = parent.peer_table.child(topology, *zip(*places, strict=True))
        return Endpoint(rank, peer_table, parent.settings, listeners, lineage)

    segment_bytes = lineage.planner(rank, topology).layout.bytes
    offsets = exchange(0 if rank else parent.lend(segment_bytes, len(members)))
    loan = Loan(parent, members, offsets[0])
    child = Endpoint(rank, parent.peer_table.child(topology), parent.settings, loan, lineage)
    try:
        barrier()  # no rank uses the child before all have it
    except BaseException as error:
        child.abort(f"failed to start: {error!r}")
        raise
    return child

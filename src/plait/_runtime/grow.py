"""`grow` and `init(join=True)`: a new world of a job's ranks and the processes that wait to join.

The old ranks agree on whether all of them have set it up. If so, all its ranks hold one agreement
in it, by which a newcomer learns that the old ranks have not abandoned it.
"""

import os
import time
from contextlib import ExitStack, closing, suppress

from plait._runtime import agreement, notices
from plait._runtime.bootstrap.environment import MAX_RANKS
from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.endpoint import Endpoint
from plait._runtime.lineage import Origin
from plait._runtime.net import clock, sockets
from plait._runtime.operations import Operations
from plait._runtime.recovery.admission import Admission, Newcomer, Ticket, TicketLocator
from plait._runtime.recovery.thread import recovery_thread
from plait._runtime.settings import Settings
from plait._runtime.world import make_world
from plait._util.arguments import integer
from plait.errors import ArgumentError, PeerLostError, PlaitError, StallError

# All that take part are ready, so the rendezvous can soon give up one that is stopped.
RENDEZVOUS_SECONDS = 10.0
POLL_SECONDS = 0.02
# The flags of the old ranks' agreement, and that of the new world's.
IS_HEALTHY, HAS_WORLD, IN_TIME = 1, 2, 4
IS_NEWCOMER = 1


def grow(comm: Operations, size: int | None) -> Endpoint | None:
    """None if nobody has joined."""
    parent = comm._endpoint
    if size is not None:
        size = integer("size", size, 1, MAX_RANKS, ", or None")
    if (admission := parent.lineage.origin and parent.lineage.origin.admission) is None:
        raise ArgumentError(
            "this communicator cannot grow; allowed: one from init, shrink or grow, in a job "
            "that has a store, PLAIT_JOB or MASTER_PORT"
        )
    deadline = clock.now() + parent.timeout
    while True:
        with ExitStack() as on_failure:
            world = None
            with suppress(PlaitError):  # The agreement tells whether that was a newcomer's fault.
                world = _admit(comm, admission, size)
            if world:
                on_failure.callback(world.abort, "gave up a new communicator")
            flags = IS_HEALTHY * (not parent.engine.stopped) | HAS_WORLD * (world is not None)
            flags, lost = agreement.agree(comm, flags | IN_TIME * (clock.now() < deadline))
            if lost or not flags & IS_HEALTHY:
                agreement.revoke(parent)
                raise parent.watchdog.error()
            if world and flags & HAS_WORLD:
                agreement.conclude(world, agreement.begin(world, 0))
                on_failure.pop_all()
                return world
        if size is None or size <= comm.size:
            return None
        if not flags & IN_TIME:
            raise StallError(
                f"the communicator has {comm.size} of {size} ranks, and too few new processes "
                f"came within the timeout of {parent.timeout:g} s"
            )
        time.sleep(POLL_SECONDS)


def _admit(comm: Operations, admission: Admission, size: int | None) -> Endpoint | None:
    parent = comm._endpoint
    own = parent.peer_table.addresses and parent.peer_table.addresses[0]
    host = own[0] if own else None
    with ExitStack() as resources:
        ticket, locator = None, None
        if not comm.rank and (size or MAX_RANKS) > comm.size:
            thread = recovery_thread(parent.process)
            newcomers = admission.waiting(thread)[: (size or MAX_RANKS) - comm.size]
            if len(newcomers) >= (size - comm.size if size else 1):
                listeners = resources.enter_context(closing(Listeners()))
                ticket, locator = _lead(parent, admission, newcomers, listeners, host)
                admission.invite(thread, newcomers, ticket)
        ticket = comm.broadcast_object(ticket, 0)
        if ticket is None:
            return None
        assert parent.lineage.origin
        return _meet(
            locator or TicketLocator(ticket, admission.secret, host),
            comm.rank,
            ticket,
            parent.settings._replace(timeout=parent.timeout),
            parent.lineage.origin,
        )


def _lead(
    parent: Endpoint,
    admission: Admission,
    newcomers: list[Newcomer],
    listeners: Listeners,
    host: str | None,
) -> tuple[Ticket, TicketLocator]:
    def departed() -> set[int]:
        left = {rank for rank, each in enumerate(newcomers, parent.size) if each.has_left}
        agreement.notice_losses(parent)
        return left.union(range(1, parent.size) if parent.engine.stopped else ())

    needs_tcp = (host and not sockets.is_loopback(host)) or not all(
        newcomer.connection.is_unix for newcomer in newcomers
    )
    port = listeners.open_tcp("")[1] if needs_tcp else 0
    size = parent.size + len(newcomers)
    ticket = Ticket(size, listeners.socket_name, port, os.urandom(32).hex())
    return ticket, TicketLocator(ticket, admission.secret, listeners=listeners, departed=departed)


def _meet(
    locator: TicketLocator, rank: int, ticket: Ticket, settings: Settings, origin: Origin
) -> Endpoint:
    # The old communicator may hold a port that a rank table has given.
    origin = origin._replace(local_info=origin.local_info._replace(port=0))
    return make_world(locator, rank, ticket.size, settings, origin, RENDEZVOUS_SECONDS)


def join(settings: Settings, origin: Origin) -> Endpoint:
    """The newcomer's side."""
    admission, deadline = origin.admission, clock.now() + settings.timeout
    assert admission
    while True:
        connection, rank, ticket = admission.await_ticket(deadline, settings.timeout)
        with closing(connection), ExitStack() as on_failure:
            host = None if connection.is_unix else sockets.peer_address(connection.socket)
            try:
                locator = TicketLocator(ticket, admission.secret, host)
                world = _meet(locator, rank, ticket, settings, origin)
                on_failure.callback(world.abort, "gave up a new communicator")
                flags, _ = agreement.conclude(world, agreement.begin(world, IS_NEWCOMER))
            except (PeerLostError, StallError):
                continue
            if not flags & IS_NEWCOMER:
                on_failure.pop_all()
                notices.joined(rank, ticket.size)
                return world

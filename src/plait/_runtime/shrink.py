"""`shrink`: a new communicator of the survivors.

They agree on who they are, set the new one up, and agree on whether all of them have. If not, they
begin again. So either all get the same communicator, or none does.
"""

from contextlib import ExitStack
from typing import Any

from plait._runtime import agreement, notices
from plait._runtime.bootstrap.peer_table import Listeners
from plait._runtime.endpoint import Endpoint
from plait._util.text import name_ranks
from plait.errors import PeerLostError, PlaitError, StallError

# With nobody lost meanwhile. A link between two survivors may be what has failed.
MAX_ATTEMPTS = 3


def shrink(parent: Endpoint) -> Endpoint:
    agreement.require_member(parent)
    attempts, survivors = 0, parent.size
    while True:
        with ExitStack() as on_failure:
            listeners = Listeners()
            on_failure.callback(listeners.close)
            own = parent.peer_table.addresses and parent.peer_table.addresses[parent.rank]
            place = [listeners.socket_name, own and listeners.open_tcp(own[0])]
            pending = parent.membership.begin([agreement.SHRINKING, *place])
            places = agreement.await_decision(parent, pending)
            if not all(bits & agreement.SHRINKING for bits, *_ in places.values()):
                agreement.revoke(parent)  # The others were in `agree`, and have been told no.
                continue
            child, cause = None, ""
            try:
                child = _set_up(parent, places, pending.number, listeners)
                on_failure.callback(child.abort, "gave up a new communicator")
            except (PeerLostError, StallError) as error:
                cause = f": {error}"
            all_have, lost = agreement.conclude(parent, agreement.begin(parent, child is not None))
            if child and all_have and len(lost) + len(places) == parent.size:
                on_failure.pop_all()
                if not child.rank and child.lineage.origin and lost:
                    notices.shrunk(child.size, lost)
                return child
        attempts = attempts + 1 if survivors == parent.size - len(lost) else 0
        survivors = parent.size - len(lost)
        if attempts == MAX_ATTEMPTS:
            raise PlaitError(
                f"{name_ranks(places)} are alive, but cannot set up a communicator{cause}",
                ranks=places,
            )


def _set_up(
    parent: Endpoint, places: dict[int, Any], number: int, listeners: Listeners
) -> Endpoint:
    members = list(places)
    topology = parent.peer_table.topology.subset(tuple(members))
    socket_names = [name for _, name, _ in places.values()]
    addresses = [tuple(address) if address else None for *_, address in places.values()]
    return Endpoint(
        members.index(parent.rank),
        parent.peer_table.child(topology, socket_names, addresses),
        parent.settings._replace(timeout=parent.timeout),
        listeners,
        parent.lineage.successor(number, members),
    )

"""The making of a communicator that descends from no other: that of `init`, or of `grow`."""

from contextlib import ExitStack

from plait._runtime.bootstrap.peer_table import Listeners, exchange_addresses
from plait._runtime.bootstrap.rendezvous import Locator
from plait._runtime.endpoint import Endpoint
from plait._runtime.lineage import Lineage, Origin
from plait._runtime.recovery.agent import Agent
from plait._runtime.settings import Settings
from plait._util.descriptors import naming_shortage, raise_limit


def make_world(
    locator: Locator, rank: int, size: int, settings: Settings, origin: Origin, patience: float
) -> Endpoint:
    """`patience` is the timeout for the ranks to come together."""
    if size > 1:
        raise_limit()
    with naming_shortage(f"rank {rank}"), ExitStack() as on_failure:
        listeners = Listeners()
        on_failure.callback(listeners.close)
        agents_listeners = Listeners()
        on_failure.callback(agents_listeners.close)
        peer_table, contacts = exchange_addresses(
            locator,
            rank,
            size,
            settings._replace(timeout=patience),
            origin.local_info,
            (listeners, agents_listeners),
        )
        if own := peer_table.addresses[rank]:  # a fabric, too, is to use the address that was found
            settings = settings._replace(interface=own[0])
        agent = Agent(rank, contacts, peer_table.secret, settings.timeout)
        lineage = Lineage.of_world(peer_table, settings, agent, origin)
        endpoint = Endpoint(rank, peer_table, settings, listeners, lineage)
        on_failure.callback(endpoint.abort, "failed to start")
        if size > 1:
            agent.start(agents_listeners, endpoint.lifelines)
        else:
            agents_listeners.close()
        on_failure.pop_all()
    return endpoint

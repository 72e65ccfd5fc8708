"""What a communicator inherits from the one that it was split from."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from plait import _core
from plait._runtime import signature
from plait._runtime.bootstrap.peer_table import LocalInfo, PeerTable
from plait._runtime.planning.planner import Planner
from plait._runtime.planning.store import PlanStore
from plait._runtime.recovery.admission import Admission
from plait._runtime.recovery.agent import Agent
from plait._runtime.recovery.membership import Membership
from plait._runtime.settings import Settings
from plait.algorithms.topology import Topology

ALL_PIPES_BYTES = 2 << 20  # into one rank
MIN_PIPE_BYTES = 16 << 10


class Origin(NamedTuple):
    """What `init` was told, as far as `grow` needs it again."""

    local_info: LocalInfo
    admission: Admission | None  # None if no newcomer could find the job


class Lineage(NamedTuple):
    """A communicator's place among those that descend from one call of `init` or `grow`."""

    name: str  # the same on all of its ranks
    world_ranks: Sequence[int]
    planner: Callable[[int, Topology], Planner]  # shared, so that a child plans nothing anew
    # It is made this early, as an agent tells peers that its rank has left a name it does not know.
    membership: Membership
    origin: Origin | None = None  # of a world and its successors
    store: PlanStore | None = None  # once its ranks on this host have met, unless they are few

    @classmethod
    def of_world(
        cls, peer_table: PeerTable, settings: Settings, agent: Agent, origin: Origin
    ) -> "Lineage":
        @lru_cache(maxsize=64)
        def planner(rank: int, topology: Topology) -> Planner:
            layout = layout_for(rank, topology, settings)
            return Planner(rank, topology, settings, layout, peer_table.tuning_table)

        name = f"{signature.digest(peer_table.socket_names[0].encode()):016x}"
        ranks = range(peer_table.topology.ranks)
        return cls(name, ranks, planner, Membership(agent, name, ranks), origin)

    def child(self, sequence: int, members: list[int]) -> "Lineage":
        """`sequence` is that of the split among the parent's calls."""
        return self._of(f"{self.name}/{sequence}.{members[0]}", members, None)._replace(
            store=self.store
        )

    def successor(self, agreement: int, members: list[int]) -> "Lineage":
        """That of the survivors. Its name does not grow, however often a job shrinks.

        Nor does its memory: it takes a new plan store, as the old plans are for other ranks.
        """
        digest = signature.digest(f"{self.name}/{agreement}".encode())
        return self._of(f"{self.name.partition('/')[0]}/shrunk-{digest:016x}", members, self.origin)

    def _of(self, name: str, members: list[int], origin: Origin | None) -> "Lineage":
        world_ranks = [self.world_ranks[member] for member in members]
        membership = Membership(self.membership.agent, name, world_ranks)
        return Lineage(name, world_ranks, self.planner, membership, origin)


def layout_for(rank: int, topology: Topology, settings: Settings) -> _core.Layout:
    """The layout of the memory that the ranks on this rank's host share."""
    local = topology.hosts.count(topology.hosts[rank])
    pipe_bytes = max(MIN_PIPE_BYTES, min(ALL_PIPES_BYTES // local, topology.cache_bytes // 2))
    return _core.Layout(
        ranks=local,
        flags=max(1024, 4 * topology.ranks),
        half_bytes=settings.buffer_size // 8192 * 4096,
        pipe_bytes=1 << pipe_bytes.bit_length() - 1,
    )

"""What an algorithm costs at least, told without its plan.

A round takes as long as any one chain of its tasks, as the tasks of any one rank, and as all tasks
shared among the cores. Each floor adds up a part of one of these, for root 0. A candidate whose
floor is above another's cost need not be built.
"""

from plait.algorithms.cost import LINKS, PER_UNIT
from plait.algorithms.topology import Topology

NEAR, _, FAR = LINKS
# These cut a vector into at least a unit for each rank, whenever they are candidates.
SLICED = ("two_shot", "rhd", "nhr", "hierarchical", "pipeline", "ahc")


def floor_of(collective: str, algorithm: str, topology: Topology, block_bytes: int) -> int:
    """In picoseconds, like `Cost.picoseconds`."""
    ranks, hosts = topology.ranks, len(set(topology.hosts))
    far = ranks - topology.hosts.count(topology.hosts[0])
    one_move = 2 * NEAR.per_byte * block_bytes
    floors = [0]
    if collective in ("all_reduce", "reduce", "broadcast"):
        # Every rank moves the whole vector.
        units = ranks if algorithm in SLICED else 1
        floors.append(int((units * PER_UNIT + one_move) * topology.crowding))
    if algorithm in ("star", "chunked_star"):
        # The hub deals with every other rank.
        signals = (ranks - 1 - far) * NEAR.handling + far * FAR.handling
        reads = ranks * NEAR.per_byte * (collective in ("all_reduce", "reduce"))
        writes = far * FAR.per_byte * (collective in ("all_reduce", "broadcast"))
        floors.append(signals + (reads + writes) * block_bytes)
    if algorithm in ("tree", "doubling") and collective != "barrier":
        # The whole vector crosses between hosts again and again.
        floors.append((hosts.bit_length() - 1) * (FAR.handling + FAR.per_byte * block_bytes))
    if algorithm in ("tree", "doubling") and collective in ("all_reduce", "reduce"):
        floors.append((max(map(len, topology.groups)).bit_length() - 1) * one_move)
    return max(floors) * 99 // 100  # the model rounds down

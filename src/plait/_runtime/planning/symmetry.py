"""A new root needs no new proof: the ranks take each other's roles in a plan that has one.

docs/checker/proofs.md has the argument. It holds for any renaming of the ranks under which two
ranks share a host if and only if they did before. Those made here also keep NUMA nodes together,
so that the plan costs what it did.
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from plait._runtime.planning import geometry
from plait._runtime.planning.share import ProgramStep, Share
from plait.algorithms.topology import Topology
from plait.plan import Buffer, TaskKind

Item = TypeVar("Item")
Host = dict[int, list[list[int]]]  # its nodes by their sizes; a node is a list of ranks

# The root's buffer that has a block for each rank.
_ROW_OF_BLOCKS = {"gather": Buffer.OUTPUT.value, "scatter": Buffer.INPUT.value}


class Relabelling(NamedTuple):
    """Rank `players[role]` does what the proved plan gives to rank `role`."""

    proved_root: int
    players: list[int]


def relabelling(topology: Topology, root: int) -> Relabelling:
    """Roots have one `proved_root` if their nodes are of one size, and their hosts of one shape.

    It turns the hosts of each shape round a ring, and so the nodes of each size on a host, and the
    ranks of each node. Rings and trees then use much the same links for every root.
    """
    families = _alike_hosts(topology)
    proved_root, host_turn, node_turn, rank_turn = next(
        (hosts[0][size][0][0], host_turn, node_turn, node.index(root))
        for hosts in families
        for host_turn, host in enumerate(hosts)
        for size, nodes in host.items()
        for node_turn, node in enumerate(nodes)
        if root in node
    )
    players = [0] * topology.ranks
    for hosts in families:
        for host, other_host in _turned(hosts, hosts, host_turn):
            for size, nodes in host.items():
                for node, other_node in _turned(nodes, other_host[size], node_turn):
                    for role, player in _turned(node, other_node, rank_turn):
                        players[role] = player
    return Relabelling(proved_root, players)


def relabelled(share: Share, players: list[int], in_rank_order: bool) -> Share:
    """A role's share, as that of its player. `in_rank_order`: its reductions are to stay so."""
    collective, renamed = share.collective, np.array(players)
    assert collective.root is not None
    steps, operands, places = share.steps.copy(), share.operands.copy(), share.places.copy()
    column = dict(zip(ProgramStep._fields, steps.T, strict=True))
    uses_channel = column["sources"] == 0
    column["peer"][uses_channel] = renamed[column["peer"][uses_channel]]
    operands[:, 0] = renamed[operands[:, 0]]
    if in_rank_order:
        is_total = (column["kind"] == TaskKind.REDUCE.value) & (column["sources"] == len(players))
        for first in column["first_operand"][is_total].tolist():
            operands[first + renamed] = operands[first : first + len(players)].copy()

    blocks = share.blocks
    if collective.name in _ROW_OF_BLOCKS:
        in_row = places[:, 0] == _ROW_OF_BLOCKS[collective.name]
        per_block = collective.chunks // geometry.chunks_per_block(collective)
        owners, within = np.divmod(places[in_row, 1], per_block)
        places[in_row, 1] = renamed[owners] * per_block + within
        if collective.lengths == "uneven":  # else block 0 stands for all
            blocks = renamed[blocks]
    return share._replace(
        rank=players[share.rank],
        collective=replace(collective, root=players[collective.root]),
        steps=steps,
        operands=operands,
        places=places,
        blocks=blocks,
    )


def _alike_hosts(topology: Topology) -> list[list[Host]]:
    """The hosts, grouped by shape: how many nodes of each size they have."""
    nodes: dict[tuple[int, int], list[int]] = {}
    for rank, place in enumerate(zip(topology.hosts, topology.nodes, strict=True)):
        nodes.setdefault(place, []).append(rank)
    hosts: dict[int, Host] = {}
    for (number, _), node in nodes.items():
        hosts.setdefault(number, {}).setdefault(len(node), []).append(node)
    families: dict[frozenset[tuple[int, int]], list[Host]] = {}
    for host in hosts.values():
        shape = frozenset((size, len(alike)) for size, alike in host.items())
        families.setdefault(shape, []).append(host)
    return list(families.values())


def _turned(items: list[Item], others: list[Item], turn: int) -> list[tuple[Item, Item]]:
    turn %= len(others)
    return list(zip(items, others[turn:] + others[:turn], strict=True))

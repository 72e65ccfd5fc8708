"""Shares this machine's cores among ranks, for `plait run --bind`.

The machine is a tree: NUMA nodes, their physical cores, their logical CPUs. A level is divided only
if there are more ranks than it has parts, so a rank gets whole nodes if it can, else whole cores of
one node, else a CPU; and only then do ranks share a CPU. Consecutive ranks are neighbours.
"""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from plait._util.hardware import core_siblings, cpu_quota, numa_nodes

Core = list[int]  # Its logical CPUs.
Node = list[Core]
Item = TypeVar("Item")


def share_cores(ranks: int, root: str = "") -> list[list[int]]:
    """The logical CPUs of each rank, out of those that this process may use."""
    nodes = _usable_nodes(root)
    if ranks <= len(nodes):
        return [_cpus([core for node in part for core in node]) for part in divide(nodes, ranks)]
    shares = []
    for node, count in zip(nodes, _apportion(ranks, nodes), strict=True):
        shares += _share_node(count, node)
    return shares


def thread_counts(shares: Sequence[Sequence[int]], root: str = "") -> list[int]:
    """How many threads each rank can keep busy.

    A quota limits these and not the shares: were every container to bind its ranks to the first few
    cores, all would crowd there.
    """
    quota = cpu_quota(root)
    if quota is None:
        return [len(share) for share in shares]
    return [max(1, min(len(share), int(quota / len(shares)))) for share in shares]


def divide(items: Sequence[Item], parts: int) -> list[Sequence[Item]]:
    """Consecutive runs whose lengths differ by at most one, the longer ones first."""
    length, longer = divmod(len(items), parts)
    bounds = [part * length + min(part, longer) for part in range(parts + 1)]
    return [items[start:end] for start, end in pairwise(bounds)]


def _usable_nodes(root: str) -> list[Node]:
    usable = os.sched_getaffinity(0)
    node_of = {cpu: node for node, cpus in numa_nodes(root).items() for cpu in cpus}
    nodes: dict[int, dict[int, Core]] = {}
    for cpu in sorted(usable):
        cores = nodes.setdefault(node_of.get(cpu, -1), {})
        cores.setdefault(min(core_siblings(cpu, root)), []).append(cpu)
    return [list(nodes[node].values()) for node in sorted(nodes)]


def _share_node(ranks: int, node: Node) -> list[list[int]]:
    if ranks <= len(node):
        return [_cpus(part) for part in divide(node, ranks)]
    shares = []
    for core, count in zip(node, _apportion(ranks, [[core] for core in node]), strict=True):
        if count <= len(core):
            shares += [list(part) for part in divide(core, count)]
        else:
            shares += [[core[index * len(core) // count]] for index in range(count)]
    return shares


def _apportion(ranks: int, groups: Sequence[Sequence[Core]]) -> list[int]:
    """How many ranks each group of cores takes: one at least, and the rest where there is room."""
    cpus = [len(_cpus(group)) for group in groups]
    counts = [1] * len(groups)

    def crowding(index: int) -> tuple[int, bool, float]:
        count = counts[index]
        return count // cpus[index], count >= len(groups[index]), (count + 1) / cpus[index]

    for _ in range(ranks - len(groups)):
        counts[min(range(len(groups)), key=crowding)] += 1
    return counts


def _cpus(cores: Sequence[Core]) -> list[int]:
    return sorted(cpu for core in cores for cpu in core)

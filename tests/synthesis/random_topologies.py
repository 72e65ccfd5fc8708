"""Seeded topologies, and references that share nothing with the synthesiser."""

import random
from fractions import Fraction
from itertools import combinations

from plait.synthesis import Topology

SPEEDS = [[1], [1, 2], [1, 2, 3, 5], [25, 50, 300], list(range(1, 30)), [12.5, 0.1, 3.2, 7]]


def random_topology(seed, most_ranks=8, most_switches=3):
    rng = random.Random(seed)
    ranks, speeds = rng.randint(2, most_ranks), rng.choice(SPEEDS)
    switches = [f"s{number}" for number in range(rng.choice([0, rng.randint(1, most_switches)]))]
    nodes = rng.sample([*range(ranks), *switches], ranks + len(switches))
    pairs = [(node, rng.choice(nodes[:at])) for at, node in enumerate(nodes) if at]
    pairs += [rng.sample(nodes, 2) for _ in range(rng.randrange(3 * len(nodes)))]
    pairs += [(rank, it) for it in switches for rank in range(ranks) if rng.random() < 0.3]
    return Topology(ranks, [(*pair, rng.choice(speeds)) for pair in pairs], switches)


def bound_by_brute_force(topology, roots):
    ranks, ratios = set(range(topology.ranks)), []
    for size in range(1, len(topology.nodes)):
        for inside in map(set, combinations(topology.nodes, size)):
            if (count := len(inside & set(roots))) and ranks - inside:
                leaving = (it for it in topology.links if it[0] in inside and it[1] not in inside)
                ratios.append(Fraction(sum(it.bandwidth for it in leaving), count))
    return len(roots) * min(ratios)

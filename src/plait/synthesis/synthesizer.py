"""`synthesize`: the schedule with the most bandwidth on a topology, and with few steps."""

from collections.abc import Sequence
from fractions import Fraction
from random import Random
from typing import NamedTuple

from plait._formats.names import name_among
from plait._util.arguments import MAX_INTEGER, integer
from plait.check import prove
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.synthesis.bounds import tightest_cut
from plait.synthesis.capacities import Capacities, choose_capacities
from plait.synthesis.flattening import flatten
from plait.synthesis.flows import require_scipy
from plait.synthesis.forest import Forest, depth_of
from plait.synthesis.loading import TopologyLike, load_topology
from plait.synthesis.packing import Packing, Routes
from plait.synthesis.scoring import Score, score
from plait.synthesis.shortest_paths import along_shortest_paths, distances
from plait.synthesis.topology import Arc, Topology
from plait.synthesis.writing import write_plan

COLLECTIVES = ("all_gather", "reduce_scatter", "all_reduce", "broadcast", "reduce")
MAX_RANKS = 512
MAX_CHUNKS = 1 << 14
MAX_CHUNK_HOPS = 1 << 22  # by default, for the sake of the file's size
ROUNDS = 4  # that flattening mostly takes
CHUNKS_SHORT_OF_BOUND = 256  # where even those would not reach it, more gain next to nothing
# The search for fewer steps. It counts its work, and not seconds.
MAX_ATTEMPTS, PACKING_WORK, FLATTENING_WORK, FLATTENED = 24, 600_000, 600_000, 3


class Synthesis(NamedTuple):
    """A proved plan, and its score."""

    plan: Plan
    score: Score
    chunks: int  # for each rank's block; for broadcast and reduce, for the whole vector
    max_chunks: int
    loss: Fraction  # the share of the bandwidth that more chunks would reach, and these do not


def synthesize(
    topology: TopologyLike,
    collective: str,
    *,
    root: int | None = None,
    max_chunks: int | None = None,
) -> Synthesis:
    """The plan with the most bandwidth that `max_chunks` allows, and the fewest chunks for that.

    An all_reduce is such a reduce_scatter, and then such an all_gather.
    """
    topology = load_topology(topology)
    require_scipy()
    ranks = topology.ranks
    if not 2 <= ranks <= MAX_RANKS:
        raise ArgumentError(f"the ranks of {topology.name} are {ranks}; allowed: 2 to {MAX_RANKS}")
    if (name := name_among(COLLECTIVES, str(collective))) is None:
        raise ArgumentError(f"collective is {collective!r}; allowed: {', '.join(COLLECTIVES)}")
    roots: Sequence[int] = range(ranks)
    if name in ("broadcast", "reduce"):
        roots = [root := integer("root", 0 if root is None else root, 0, ranks - 1)]
    elif root is not None:
        raise ArgumentError(f"root is {root!r}; allowed for {name}: none")
    if max_chunks is None:
        limit = min(MAX_CHUNKS, MAX_CHUNK_HOPS // (len(roots) * ranks))
    else:
        limit = min(MAX_CHUNKS, integer("max_chunks", max_chunks, 1, MAX_INTEGER, ", or None"))

    capacities = choose_capacities(topology, roots, limit)
    if max_chunks is None and not capacities.reach_bound:
        limit = min(limit, CHUNKS_SHORT_OF_BOUND)
        capacities = choose_capacities(topology, roots, limit)
    forest = along_shortest_paths(topology, roots, capacities)
    forest = forest or _shallowest_packing(topology, roots, capacities)
    plan = write_plan(forest, name, root, f"{name}_{topology.name}")
    prove(plan)
    scored = score(plan, topology)
    reachable = scored.bound
    if name == "all_reduce" and (cut := tightest_cut(topology, "all_gather", None)):
        reachable = cut.bound / 2
    assert scored.bandwidth
    assert reachable
    loss = max(Fraction(), 1 - scored.bandwidth / reachable)
    return Synthesis(plan, scored, capacities.chunks, limit, loss)


class _Attempt(NamedTuple):
    splits_pairs: bool  # over several routes
    depth: int
    forest: Forest
    spare: dict[Arc, int]


def _shallowest_packing(topology: Topology, roots: Sequence[int], capacities: Capacities) -> Forest:
    fewest = distances(topology, capacities)[list(roots)].max()
    packing, attempts = Packing(topology, roots, capacities), []
    for seed in range(MAX_ATTEMPTS):
        forest = packing.pack(Random(seed) if seed else None)
        splits_pairs = packing.routes != Routes.WIDEST
        attempts.append(_Attempt(splits_pairs, depth_of(forest), forest, packing.room))
        if attempts[-1][:2] == (False, fewest):
            return forest
        if packing.work > PACKING_WORK:
            break
    attempts.sort(key=lambda attempt: attempt[:2])
    affordable = FLATTENING_WORK // (ROUNDS * len(attempts[0].forest) * topology.ranks**2)
    chosen = attempts[: min(max(affordable, 1), FLATTENED)]
    best = [each for each in chosen if each.splits_pairs == attempts[0].splits_pairs]
    flattened = [flatten(each.forest, each.spare, FLATTENING_WORK // len(best)) for each in best]
    return min([best[0].forest, *flattened], key=depth_of)

"""The built-in algorithms, by collective and name."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from plait.algorithms import direct, mesh, pairwise, ring, star
from plait.algorithms.job import Job
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.plan.collective import ROOTED

ALGORITHMS: dict[str, dict[str, Callable[[Job], Plan]]] = {
    "all_reduce": {
        "one_shot": mesh.one_shot_all_reduce,
        "two_shot": mesh.two_shot_all_reduce,
        "ring": ring.all_reduce,
        "star": star.all_reduce,
        "direct": direct.reduce,
    },
    "reduce": {
        "star": star.reduce,
        "two_shot": mesh.two_shot_reduce,
        "ring": ring.reduce,
        "direct": direct.reduce,
    },
    "broadcast": {"star": star.broadcast, "ring": ring.broadcast, "direct": direct.broadcast},
    "all_gather": {"mesh": mesh.all_gather, "ring": ring.all_gather, "direct": direct.all_gather},
    "gather": {"star": star.gather},
    "reduce_scatter": {
        "mesh": mesh.reduce_scatter,
        "ring": ring.reduce_scatter,
        "direct": direct.reduce_scatter,
    },
    "scatter": {"star": star.scatter},
    "all_to_all": {"mesh": mesh.all_to_all, "pairwise": pairwise.all_to_all},
    "barrier": {"mesh": mesh.barrier, "star": star.barrier},
}


def canonical_name(algorithm: str) -> str:
    """Spellings such as "Mesh two-shot" all mean "two_shot"."""
    name = algorithm.strip().lower().replace("-", "_").replace(" ", "_")
    return name.removeprefix("mesh_") if name.endswith("_shot") else name


def build_plan(
    collective: str,
    algorithm: str,
    ranks: int,
    *,
    root: int | None = None,
    hosts: Sequence[int] | None = None,
) -> Plan:
    """The plan of a built-in algorithm. A rooted collective has root 0 unless one is given."""
    if collective not in ALGORITHMS:
        raise ArgumentError(f"collective is {collective!r}; allowed: {', '.join(ALGORITHMS)}")
    name = canonical_name(algorithm)
    if name not in ALGORITHMS[collective]:
        raise ArgumentError(
            f"algorithm is {algorithm!r}; allowed for {collective}: "
            f"{', '.join(ALGORITHMS[collective])}"
        )
    if ranks < 1:
        raise ArgumentError(f"ranks is {ranks}; allowed: 1 or more")
    if hosts is not None and len(hosts) != ranks:
        raise ArgumentError(f"hosts has {len(hosts)} entries; allowed: {ranks}, one per rank")
    if root is None and collective in ROOTED:
        root = 0
    return _build(Job(collective, name, tuple(hosts or [0] * ranks), root))


@lru_cache(maxsize=256)
def _build(job: Job) -> Plan:
    return ALGORITHMS[job.collective][job.algorithm](job)

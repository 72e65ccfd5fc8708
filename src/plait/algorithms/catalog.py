"""The built-in algorithms, by collective and name."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

from plait.algorithms.request import PlanRequest
from plait.algorithms.topology import numbered
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.plan.collective import ROOTED, Collective


def _families(*names: str) -> dict[str, str]:
    return {name: f"{name}.plan" for name in names}


_SLICING = _families("rhd", "nhr", "nb", "hierarchical", "pipeline", "ahc")
# The paths from one rank through NHR's steps are a binomial tree.
_RELAYING = {"ring": "relayed.ring", "tree": "nhr.plan", **_families("nhr", "nb", "hierarchical")}

# Each is a function from a Job to a Plan, as "module.function". A module loads when first needed.
ALGORITHMS: dict[str, dict[str, str]] = {
    "all_reduce": {
        "one_shot": "mesh.one_shot_all_reduce",
        "two_shot": "mesh.two_shot_all_reduce",
        "ring": "ring.all_reduce",
        "star": "star.all_reduce",
        "direct": "direct.reduce",
        "tree": "tree.plan",
        "doubling": "doubling.all_reduce",
        **_SLICING,
    },
    "reduce": {
        "star": "star.reduce",
        "two_shot": "mesh.two_shot_reduce",
        "ring": "ring.reduce",
        "direct": "direct.reduce",
        **_families("tree", "rhd", "nhr", "nb", "hierarchical"),
    },
    "broadcast": {
        "star": "star.broadcast",
        "chunked_star": "star.chunked_broadcast",
        "ring": "ring.broadcast",
        "direct": "direct.broadcast",
        "two_shot": "relayed.two_shot_broadcast",
        **_families("tree", "rhd", "nhr", "nb", "hierarchical"),
    },
    "all_gather": {
        "mesh": "mesh.all_gather",
        "ring": "ring.all_gather",
        "direct": "direct.all_gather",
        **_SLICING,
    },
    "gather": {"star": "star.gather", "direct": "direct.gather", **_RELAYING},
    "reduce_scatter": {
        "mesh": "mesh.reduce_scatter",
        "ring": "ring.reduce_scatter",
        "direct": "direct.reduce_scatter",
        **_SLICING,
    },
    "scatter": {"star": "star.scatter", "direct": "direct.scatter", **_RELAYING},
    "all_to_all": {
        "mesh": "mesh.all_to_all",
        "pairwise": "pairwise.all_to_all",
        "direct": "direct.all_to_all",
        "hierarchical": "hierarchical.all_to_all",
    },
    "barrier": {
        "mesh": "mesh.barrier",
        "star": "star.barrier",
        "dissemination": "dissemination.barrier",
        "tree": "tree.barrier",
        "hierarchical": "hierarchical.barrier",
    },
}

# These reduce all ranks' data in one task, in rank order, on any topology.
IN_RANK_ORDER = ("one_shot", "two_shot", "mesh", "star", "direct")
# Where only a pair knows the size of its block: the algorithms that need nobody else to.
PAIRWISE = {
    "gather": ("star", "direct"),
    "scatter": ("star", "direct"),
    "all_to_all": ("mesh", "pairwise", "direct"),
}

_OTHER_NAMES = {
    "one_shot": ("mesh_one_shot",),
    "two_shot": ("mesh_two_shot",),
    "mesh": ("full_mesh",),
    "rhd": ("halving_doubling", "recursive_halving_doubling", "h_d_r", "hd", "rabenseifner"),
    "doubling": ("recursive_doubling", "butterfly"),
    "nhr": ("nonuniform_hierarchical_ring",),
    "nb": ("bruck", "nonuniform_bruck"),
    "tree": ("binomial", "binomial_tree"),
    "hierarchical": ("two_level", "two_level_hierarchical", "hierarchy"),
    "pipeline": ("pipelined",),
    "ahc": ("asymmetric_hierarchical_concatenate",),
}
_SPELLINGS = {
    spelling.replace("_", ""): name
    for name, others in _OTHER_NAMES.items()
    for spelling in (name, *others)
}
# A family's name stands for its member, in a collective where that has another name.
_MEMBERS = {
    **{(each, "mesh"): "two_shot" for each in ("all_reduce", "reduce", "broadcast")},
    **{(each, "mesh"): "star" for each in ("gather", "scatter")},
    ("barrier", "nb"): "dissemination",
}


def canonical_name(algorithm: str, collective: str | None = None) -> str:
    """Spellings such as "Mesh two-shot" all mean "two_shot", and so does all_reduce's "mesh"."""
    name = algorithm.strip().lower().replace("-", "_").replace(" ", "_")
    name = _SPELLINGS.get(name.replace("_", ""), name)
    return _MEMBERS.get((collective or "", name), name)


def build_plan(
    collective: str,
    algorithm: str,
    ranks: int,
    *,
    root: int | None = None,
    hosts: Sequence[int] | None = None,
    nodes: Sequence[int] | None = None,
) -> Plan:
    """The plan of a built-in algorithm. A rooted collective has root 0 unless one is given.

    `hosts` numbers each rank's host, and `nodes` its NUMA node on that host.
    """
    if collective not in ALGORITHMS:
        raise ArgumentError(f"collective is {collective!r}; allowed: {', '.join(ALGORITHMS)}")
    name = canonical_name(algorithm, collective)
    if name not in ALGORITHMS[collective]:
        raise ArgumentError(
            f"algorithm is {algorithm!r}; allowed for {collective}: "
            f"{', '.join(ALGORITHMS[collective])}"
        )
    if ranks < 1:
        raise ArgumentError(f"ranks is {ranks}; allowed: 1 or more")
    for label, places in (("hosts", hosts), ("nodes", nodes)):
        if places is not None and len(places) != ranks:
            raise ArgumentError(
                f"{label} has {len(places)} entries; allowed: {ranks}, one per rank"
            )
    if root is None and collective in ROOTED:
        root = 0
    hosts = (0,) * ranks if hosts is None else tuple(hosts)
    nodes = numbered(zip(hosts, hosts if nodes is None else nodes, strict=True))
    return _build(PlanRequest(collective, name, hosts, nodes, root))


@lru_cache(maxsize=256)
def _build(request: PlanRequest) -> Plan:
    Collective(request.collective, request.ranks, root=request.root)  # refuses a bad root
    module, function = ALGORITHMS[request.collective][request.algorithm].split(".")
    plan: Plan = getattr(import_module(f"plait.algorithms.{module}"), function)(request)
    return plan

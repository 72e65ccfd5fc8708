"""The built-in algorithms, by collective and name. Each adds itself with `register`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from plait.algorithms.request import PlanRequest
from plait.algorithms.topology import numbered
from plait.errors import ArgumentError
from plait.plan import Plan
from plait.plan.collective import COLLECTIVES, ROOTED, Collective

PlanWriter = Callable[[PlanRequest], Plan]

# Per collective, each algorithm's name and its function as "module.function", by priority.
ALGORITHMS: dict[str, dict[str, str]] = {collective: {} for collective in COLLECTIVES}
# The algorithms that reduce all ranks' data in one task, in rank order, on any topology.
IN_RANK_ORDER: set[str] = set()
# Where only a pair knows the size of its block: the algorithms that need nobody else to.
PAIRWISE: dict[str, tuple[str, ...]] = {"gather": (), "scatter": (), "all_to_all": ()}


class _Registration(NamedTuple):
    priority: int
    name: str
    write: PlanWriter
    pairwise: bool


_REGISTERED: dict[str, dict[str, _Registration]] = {collective: {} for collective in COLLECTIVES}
_SPELLINGS: dict[str, str] = {}  # every name and alias, without underscores
_MEMBERS: dict[tuple[str, str], str] = {}  # by collective and family


def register(
    name: str,
    *collectives: str,
    priority: int = 100,
    aliases: Sequence[str] = (),
    family: str | None = None,
    in_rank_order: bool = False,
    pairwise: bool = False,
) -> Callable[[PlanWriter], PlanWriter]:
    """A decorator that makes a function the algorithm `name` of these collectives.

    Args:
        priority: The lower number is listed first, and wins if two modelled costs are equal.
        aliases: Other names for `name`, in all its collectives.
        family: Another algorithm's name, which means this one in these collectives.
        in_rank_order: Every reduction of `name` is one task over all its ranks, in rank order.
        pairwise: No block passes through a third rank, so only a pair needs to know its size.
    """

    def add(write: PlanWriter) -> PlanWriter:
        for collective in collectives:
            registered = _REGISTERED[collective]
            if name in registered:
                raise ValueError(f"{collective} already has an algorithm named {name}")
            registered[name] = _Registration(priority, name, write, pairwise)
            ordered = sorted(registered.values())
            ALGORITHMS[collective] = {each.name: _path_of(each.write) for each in ordered}
            if collective in PAIRWISE:
                PAIRWISE[collective] = tuple(each.name for each in ordered if each.pairwise)
            if family:
                _MEMBERS[collective, family] = name
        _SPELLINGS.update({spelling.replace("_", ""): name for spelling in (name, *aliases)})
        if in_rank_order:
            IN_RANK_ORDER.add(name)
        return write

    return add


def _path_of(write: PlanWriter) -> str:
    return f"{write.__module__.rpartition('.')[2]}.{write.__name__}"


def canonical_name(algorithm: str, collective: str | None = None) -> str:
    """Spellings such as "Mesh two-shot" all mean "two_shot", and so does all_reduce's "mesh"."""
    name = algorithm.strip().lower().replace("-", "_").replace(" ", "_")
    name = _SPELLINGS.get(name.replace("_", ""), name)
    return _MEMBERS.get((collective or "", name), name)


def require_algorithm(collective: str, algorithm: str) -> str:
    """Its canonical name, if the collective has it."""
    if collective not in ALGORITHMS:
        raise ArgumentError(f"collective is {collective!r}; allowed: {', '.join(ALGORITHMS)}")
    name = canonical_name(algorithm, collective)
    if name not in ALGORITHMS[collective]:
        raise ArgumentError(
            f"algorithm is {algorithm!r}; allowed for {collective}: "
            f"{', '.join(ALGORITHMS[collective])}"
        )
    return name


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
    return _remembered(request_for(collective, algorithm, ranks, root, hosts, nodes))


def request_for(
    collective: str,
    algorithm: str,
    ranks: int,
    root: int | None = None,
    hosts: Sequence[int] | None = None,
    nodes: Sequence[int] | None = None,
) -> PlanRequest:
    name = require_algorithm(collective, algorithm)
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
    return PlanRequest(collective, name, hosts, nodes, root)


def write_plan(request: PlanRequest) -> Plan:
    Collective(request.collective, request.ranks, root=request.root)  # refuses a bad root
    return _REGISTERED[request.collective][request.algorithm].write(request)


_remembered = lru_cache(maxsize=256)(write_plan)

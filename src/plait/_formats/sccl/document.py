"""The JSON as it is written, with its types and ranges checked. Unknown keys are ignored."""

from typing import Annotated

from msgspec import Meta, Struct

from plait._formats.schedule import MAX_RANKS
from plait.errors import PlanError
from plait.plan.json_input import decode_json
from plait.plan.limits import LimitError, raised

MAX_SENDS = MAX_HOLDINGS = 1 << 22
CONTEXT = "not a valid SCCL algorithm"

Number = Annotated[int, Meta(ge=0, le=1 << 30)]
Count = Annotated[int, Meta(ge=1, le=1 << 30)]


class Chunk(Struct, gc=False):
    """Data that the `pre` ranks have and the `post` ranks need. Those of one address add up."""

    pre: frozenset[Number]
    post: frozenset[Number]
    addr: Number


class Conditions(Struct):
    nodes: Count
    chunks: tuple[Chunk, ...]


class Instance(Struct):
    chunks: Count = 1  # into which each of the collective's is cut
    pipeline: Count | None = None


class Step(Struct):
    sends: tuple[tuple[Number, Number, Number], ...]  # address, sender and receiver
    rounds: Number = 1


class Topology(Struct):
    links: tuple[tuple[float, ...], ...]  # by receiver and sender, in chunks per round
    switches: tuple[tuple[frozenset[Number], frozenset[Number], float, str], ...] = ()


class Algorithm(Struct):
    collective: Conditions
    instance: Instance
    steps: tuple[Step, ...]
    topology: Topology
    name: str = ""


class Mark(Struct):
    msccl_type: str = ""
    sccl_type: str = ""
    topology: dict[str, object] = {}


def decode(text: str) -> Algorithm:
    data = text.encode(errors="replace")
    mark: Mark = decode_json(data, Mark, CONTEXT)
    if "node_links" in mark.topology or "internode_conn" in mark.topology:
        raise PlanError(
            "the file is a TACCL algorithm, which Plait does not read; "
            "check the MSCCL XML that `taccl ncclize` makes of it"
        )
    if (kind := mark.msccl_type or mark.sccl_type) not in ("algorithm", ""):
        raise PlanError(f"the file is an SCCL {ascii(kind[:40])[1:-1]}, not an algorithm")
    algorithm: Algorithm = decode_json(data, Algorithm, CONTEXT)
    _check_sizes(algorithm)
    _check_ranks(algorithm)
    return algorithm


def _check_sizes(algorithm: Algorithm) -> None:
    holdings = sum(len(chunk.pre) + len(chunk.post) for chunk in algorithm.collective.chunks)
    for what, count, limit in (
        ("ranks", algorithm.collective.nodes, MAX_RANKS),
        ("sends", sum(len(step.sends) for step in algorithm.steps), MAX_SENDS),
        ("chunks in inputs and outputs", holdings * algorithm.instance.chunks, MAX_HOLDINGS),
    ):
        if count > raised(limit):
            raise LimitError(f"the algorithm has {count} {what}; the limit is {raised(limit)}")


def _check_ranks(algorithm: Algorithm) -> None:
    ranks, links = algorithm.collective.nodes, algorithm.topology.links
    allowed = f"but the ranks are 0 to {ranks - 1}"
    if {len(links), *map(len, links)} != {ranks}:
        raise PlanError(f"the collective has {ranks} nodes, but links is not {ranks} by {ranks}")
    for number, chunk in enumerate(algorithm.collective.chunks):
        if (rank := max(chunk.pre | chunk.post, default=0)) >= ranks:
            raise PlanError(f"chunk {number} of the collective names rank {rank}, {allowed}")
    for number, step in enumerate(algorithm.steps, 1):
        for send in step.sends:
            if (rank := max(send[1:])) >= ranks:
                raise PlanError(f"send {list(send)} of step {number} names rank {rank}, {allowed}")

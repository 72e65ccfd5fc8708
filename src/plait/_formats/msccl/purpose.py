"""What a schedule is meant to compute: its collective, the sizes of its buffers, and its root."""

from dataclasses import replace

from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.model import Algo, Connection, Header, MalformedError, Sizes
from plait._formats.schedule import UNEVEN_ALL_TO_ALL, Claim
from plait.plan import Collective
from plait.plan.collective import CUSTOM, GATHERING, JOINING, ROOTED, SCATTERING, SPLITTING

NAMES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "alltoallv": UNEVEN_ALL_TO_ALL,
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "custom": CUSTOM,
}


def collective_of(header: Header, claim: Claim, diagnostics: Diagnostics) -> Collective:
    """A rooted one has the claim's root, or for now rank 0. An alltoallv is custom for now."""
    stated = NAMES.get(header.collective)
    name = claim.collective or stated
    if name is None or name not in NAMES.values():
        raise MalformedError(
            f"the collective is {(name or header.collective)[:40]!r}; allowed: {', '.join(NAMES)}",
            header.place,
        )
    if name != stated:
        diagnostics.notes.append(
            f"checked as {name}, as asked; the file says {header.collective!r:.40}"
        )
    if name == CUSTOM:
        diagnostics.notes.append("a custom collective states no result, so results are not checked")
    if name == UNEVEN_ALL_TO_ALL:
        name = CUSTOM
    blocks = header.ranks if name in JOINING | SPLITTING else 1
    if header.chunks % blocks:
        raise MalformedError(
            f"nchunksperloop is {header.chunks}; {name} needs a multiple of ngpus, {header.ranks}",
            header.place,
        )
    root = (claim.root or 0) if name in ROOTED else None
    return Collective(name, header.ranks, header.chunks // blocks, root, "uniform")


def lacks_counts(header: Header, claim: Claim) -> bool:
    return (claim.collective or NAMES.get(header.collective)) == UNEVEN_ALL_TO_ALL


def buffer_sizes(header: Header, collective: Collective) -> Sizes:
    sizes = {
        "i": collective.chunks if collective.name in GATHERING else header.chunks,
        "o": collective.chunks if collective.name in SCATTERING else header.chunks,
    }
    return [sizes] * header.ranks


def with_own_sizes(algo: Algo, custom: Collective) -> tuple[Collective, Sizes]:
    """In an alltoallv every rank has its own. One that is not declared follows from its use."""
    sizes = []
    for gpu in algo.gpus:
        used = {name: gpu.chunks_in_use(name) for name in "io"}
        if algo.header.in_place:
            used = dict.fromkeys(used, max(*used.values(), *(gpu.declared[name] for name in used)))
        sizes.append({name: gpu.declared[name] or used[name] for name in used})
    return replace(custom, counts=tuple(own[name] for name in "io" for own in sizes)), sizes


def deduce_root(collective: Collective, messages: list[Connection]) -> int:
    """From the messages in an order in which they can be sent.

    Data that spreads comes from the first sender, and data that is collected ends at the last
    receiver. In a faulty file, a rank that only sends, or only receives, is the better guess.
    """
    senders, receivers = [each.sender for each in messages], [each.receiver for each in messages]
    if collective.name in ("reduce", "gather"):
        senders, receivers = receivers[::-1], senders
    relays = set(receivers)
    return min(senders, key=lambda rank: rank in relays, default=0)


def with_roots_output(broadcast: Collective) -> Collective:
    """Plait's broadcast gives its root no output, and so would not look at the root's `o`.

    An all_gather to which only the root contributes is the same collective, with that output.
    """
    counts = tuple(broadcast.chunks * (rank == broadcast.root) for rank in range(broadcast.ranks))
    return replace(broadcast, name="all_gather", root=None, counts=counts)

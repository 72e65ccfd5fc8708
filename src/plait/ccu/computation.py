"""What a launch is meant to compute, and in which type."""

from dataclasses import replace
from typing import NamedTuple

from plait._formats.names import ELEMENT_BYTES, FOREIGN_COLLECTIVES, name_among
from plait._formats.schedule import Claim
from plait.ccu.launch_file import LaunchFile
from plait.ccu.resources import Area
from plait.errors import PlanError
from plait.plan import Buffer, Collective
from plait.plan.collective import CUSTOM, GATHERING, ROOTED, SCATTERING

OPERATORS = ("sum", "max", "min")
NO_AREA = Area(0, 0)
_PARTED = GATHERING | SCATTERING


class Computation(NamedTuple):
    """The collective, element type and operator that a launch is meant to compute."""

    collective: Collective
    dtype: str | None
    operator: str | None


def computation_of(launch: LaunchFile, claim: Claim, areas: list[dict[str, Area]]) -> Computation:
    dtype = _choice("dtype", launch.dtype, tuple(ELEMENT_BYTES))
    name = _choice(
        "collective", claim.collective or launch.collective, (*FOREIGN_COLLECTIVES, CUSTOM)
    )
    ranks = len(areas)
    if name is None or name == CUSTOM:
        sizes = (own.get(kind, NO_AREA).size for kind in ("INPUT", "OUTPUT") for own in areas)
        collective = Collective(CUSTOM, ranks, lengths="uniform", counts=tuple(sizes))
    else:
        root = launch.root if claim.root is None else claim.root
        collective = Collective(name, ranks, 1, root if name in ROOTED else None, "uniform")
        collective = _sized(collective, launch, claim, dtype, areas)
    return Computation(
        _laid_out(collective, areas), dtype, _choice("reduce", launch.reduce, OPERATORS)
    )


def _choice(key: str, given: str | None, allowed: tuple[str, ...]) -> str | None:
    if given is None:
        return None
    # A launch gives its own counts, so AllGatherV needs no name of its own.
    if name := name_among(allowed, given.strip().lower().removesuffix("v")):
        return name
    raise PlanError(f'"{key}" is {given[:40]!r}; allowed: {", ".join(allowed)}')


def _sized(
    collective: Collective,
    launch: LaunchFile,
    claim: Claim,
    dtype: str | None,
    areas: list[dict[str, Area]],
) -> Collective:
    if not collective.blocks:
        return collective
    if claim.block_bytes is not None:
        block = claim.block_bytes
    elif launch.count is None and launch.counts is None:
        # The buffer that has one block, or else all of them.
        kind = Buffer.OUTPUT if collective.name in SCATTERING else Buffer.INPUT
        size = areas[collective.root or 0].get(kind.name, NO_AREA).size
        block = size // collective.size(collective.root or 0, kind)
    elif dtype is None:
        raise PlanError('"count" and "counts" are in elements, so they need "dtype"')
    elif launch.counts is not None:
        return replace(collective, counts=tuple(n * ELEMENT_BYTES[dtype] for n in launch.counts))
    else:
        block = (launch.count or 0) * ELEMENT_BYTES[dtype]
    if block < 1:
        raise PlanError(f'the blocks of this {collective.name} are empty; give a "count" above 0')
    return replace(collective, chunks=block)


def _laid_out(collective: Collective, areas: list[dict[str, Area]]) -> Collective:
    """The addresses tell whether the launch is in place."""
    in_place: dict[bool, int] = {}
    for rank, own in enumerate(areas):
        spans = []
        for kind in (Buffer.INPUT, Buffer.OUTPUT):
            area, needed = own.get(kind.name, NO_AREA), collective.size(rank, kind)
            if area.size < needed:
                raise PlanError(
                    f"{kind.name} of rank {rank} has {area.size} bytes, "
                    f"but this {collective.name} needs {needed}"
                )
            spans.append(range(area.address, area.address + needed))
        source, result = spans
        if not (source and result and (alias := collective.alias(rank))):
            continue
        overlaps = source.start < result.stop and result.start < source.stop
        if overlaps and source.start - alias.input_start != result.start - alias.output_start:
            block = (
                "the rank's own block of the other" if collective.name in _PARTED else "the other"
            )
            advice = '; state the "collective"' if collective.name == CUSTOM else ""
            raise PlanError(
                f"INPUT and OUTPUT of rank {rank} overlap, but neither begins at {block}{advice}"
            )
        in_place[overlaps] = rank
    if len(in_place) > 1:
        raise PlanError(
            f"rank {in_place[True]} runs in place and rank {in_place[False]} does not; "
            "a launch file must have all its ranks in place, or none"
        )
    return replace(collective, layout="aliased" if True in in_place else "separate")

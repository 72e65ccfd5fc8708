"""Lets a block that receives take on another block's steps, on a rank that has too many blocks."""

from operator import attrgetter

from plait._formats.msccl.model import NOBODY
from plait._formats.msccl_export.limits import RCCL, Loader
from plait._formats.msccl_export.operation import Block


def share_blocks(blocks: list[Block], loader: Loader) -> list[Block]:
    """As few pairs as bring the rank within RCCL's limit, since two blocks work side by side."""
    excess = len(blocks) - RCCL.blocks
    if excess <= 0:
        return blocks
    # For each block that receives, its first position on each level.
    hosts = {
        block: {step.operation.turn[0]: step.position for step in reversed(block.steps)}
        for block in blocks
        if block.recv != NOBODY
    }
    gone: set[Block] = set()
    for guest in blocks:
        if guest.recv != NOBODY or len(gone) == excess:
            continue
        for host, firsts in hosts.items():
            if host.size + guest.size <= loader.steps and _may_join(guest, host, firsts):
                _join(guest, host)
                gone.add(guest)
                del hosts[host]
                break
    return [block for block in blocks if block not in gone]


def _may_join(guest: Block, host: Block, firsts: dict[int, int]) -> bool:
    """A send behind a receive of its own level would lengthen the chain of hops."""
    return guest.send == NOBODY or (
        guest.channel == host.channel
        and all(
            step.position <= firsts.get(step.operation.turn[0], step.position)
            for step in guest.steps
        )
    )


def _join(guest: Block, host: Block) -> None:
    host.send = guest.send
    host.steps = sorted(host.steps + guest.steps, key=attrgetter("position"))
    for step in guest.steps:
        step.block = host
    for step in host.steps:
        step.waits = [awaited for awaited in step.waits if awaited.block is not host]

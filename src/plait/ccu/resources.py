"""The channels and buffers of a launch: as its file gives them, or else as its log does."""

import re
from typing import NamedTuple

from plait.ccu.launch_file import LaunchFile, word
from plait.ccu.trace import Die
from plait.errors import PlanError

LOGGED_BUFFERS = ("INPUT", "OUTPUT", "CCL")

_CHANNEL = re.compile(
    r"\[Channel info\] channelId= (\d{1,3}), srcRank= (\d{1,4}), srcDie= ([01]), "
    r"dstRank= (\d{1,4}), dstDie= ([01])[ \t]*$",
    re.M | re.A,
)
_BUFFER = re.compile(
    r"\[Init MemLayout\] rank(\d{1,4}), bufType= ([012]), startAddr=(\d{1,20}), size=(\d{1,13}), "
    r"globalOffset= 0[ \t]*$",
    re.M | re.A,
)

Routes = dict[tuple[Die, int], Die]


class Area(NamedTuple):
    address: int
    size: int


def routes_of(launch: LaunchFile, log: str) -> Routes:
    rows = [tuple(map(int, row)) for row in dict.fromkeys(_CHANNEL.findall(log))]
    if launch.channels is not None:
        rows = [(c.channel, c.src_rank, c.src_die, c.dst_rank, c.dst_die) for c in launch.channels]
    routes: Routes = {}
    for channel, rank, die, peer, peer_die in rows:
        source, target = Die(rank, die), Die(peer, peer_die)
        if max(rank, peer) >= len(launch.ranks):
            raise PlanError(
                f"channel {channel} leads from {source} to {target}, "
                f"but the last rank is {len(launch.ranks) - 1}"
            )
        if (known := routes.setdefault((source, channel), target)) != target:
            raise PlanError(f"channel {channel} of {source} leads to both {known} and {target}")
    return routes


def areas_of(launch: LaunchFile, log: str) -> list[dict[str, Area]]:
    """Each rank's buffers by name. Of a log, those of its first operation."""
    logged: dict[int, dict[str, Area]] = {}
    for match in _BUFFER.finditer(log):
        number, kind, address, size = map(int, match.groups())
        logged.setdefault(number, {}).setdefault(LOGGED_BUFFERS[kind], Area(address, size))
    areas = []
    for number, rank in enumerate(launch.ranks):
        if rank.buffers is None and number not in logged:
            raise PlanError(f'rank {number} has no "buffers", and no log gives them')
        given = {
            name.strip().upper(): Area(word(region.addr, f"the address of {name:.40}"), region.size)
            for name, region in (rank.buffers or {}).items()
        }
        areas.append(logged[number] if rank.buffers is None else given)
    return areas

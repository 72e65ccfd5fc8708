"""Turns addresses and memory slices into ranges of the plan's buffers, and those back into names.

A rank's scratch holds the slices of die 0, those of die 1, and then its other buffers.
"""

from itertools import combinations
from typing import NamedTuple

from plait.ccu.instructions import SLICE_INDEX_BITS
from plait.ccu.resources import Area
from plait.ccu.trace import Fault
from plait.errors import PlanError
from plait.plan import Buffer, Collective, Slice

SLICES, SLICE_BYTES = 1536, 4096
DIE_BYTES = SLICES * SLICE_BYTES


class Window(NamedTuple):
    """A buffer of the launch, and where it begins in a buffer of the plan."""

    name: str
    addresses: range
    buffer: Buffer
    start: int


class AddressMap:
    """The map between a launch's addresses and the buffers of its plan."""

    def __init__(self, collective: Collective, areas: list[dict[str, Area]]) -> None:
        self.windows: list[list[Window]] = []
        self.scratch_sizes: list[int] = []
        for rank, own in enumerate(areas):
            self._add_rank(collective, rank, own)

    def _add_rank(self, collective: Collective, rank: int, areas: dict[str, Area]) -> None:
        windows, end = [], 2 * DIE_BYTES
        for name, (address, size) in areas.items():
            addresses = range(address, address + size)
            if name in ("INPUT", "OUTPUT") and collective.size(rank, Buffer[name]):
                used = addresses[: collective.size(rank, Buffer[name])]
                windows.append(Window(name, used, Buffer[name], 0))
            elif size:  # That includes, say, the output of a reduce on a rank that is not the root.
                windows.append(Window(name, addresses, Buffer.SCRATCH, end))
                end += size
        windows.sort(key=lambda window: window.buffer)
        for one, other in combinations(windows, 2):
            if _overlap(one, other) and {one.name, other.name} != {"INPUT", "OUTPUT"}:
                raise PlanError(f"{one.name[:40]} and {other.name[:40]} of rank {rank} overlap")
        self.windows.append(windows)
        self.scratch_sizes.append(end)

    def at_address(self, rank: int, address: int, length: int, *, is_written: bool) -> Slice:
        """In place, a range is both input and output; it is named by what is done to it."""
        holders = [window for window in self.windows[rank] if address in window.addresses]
        if is_written and len(holders) > 1 and holders[1].buffer == Buffer.OUTPUT:
            holders.reverse()
        for _, addresses, buffer, start in holders:
            if address + length <= addresses.stop:
                return Slice(rank, buffer, start + address - addresses.start, length)
        verb = "writes" if is_written else "reads"
        if holders:
            name, addresses = holders[0][:2]
            first = address - addresses.start
            raise Fault(
                "out-of-bounds",
                f"{verb} rank {rank} {name}[{first}:{first + length}], "
                f"but that buffer has {len(addresses)} bytes",
            )
        elsewhere = (
            f"; it is in {window.name} of rank {other}"
            for other, windows in enumerate(self.windows)
            for window in windows
            if address in window.addresses
        )
        raise Fault(
            "out-of-bounds",
            f"{verb} address {address:#x}, which is in no buffer of rank {rank}"
            + next(elsewhere, ""),
        )

    def in_slices(self, rank: int, slice_id: int, step: int, length: int) -> Slice:
        """A long range runs on into the slices that follow."""
        die, index = divmod(slice_id, 1 << SLICE_INDEX_BITS)
        start = (index + step) * SLICE_BYTES
        if start + length > DIE_BYTES:
            raise Fault(
                "out-of-bounds",
                f"uses {length} bytes from MS[{die}:{index + step}] of rank {rank} on, "
                f"but a die has {SLICES} slices of {SLICE_BYTES} bytes",
            )
        return Slice(rank, Buffer.SCRATCH, die * DIE_BYTES + start, length)

    def name(self, part: Slice) -> str:
        name, start = part.buffer.name, part.start
        if part.buffer == Buffer.SCRATCH and start < 2 * DIE_BYTES:
            die, start = divmod(start, DIE_BYTES)
            index, start = divmod(start, SLICE_BYTES)
            name = f"MS[{die}:{index}]"
        elif part.buffer == Buffer.SCRATCH:
            for window in self.windows[part.rank]:
                if window.buffer == Buffer.SCRATCH and window.start <= part.start:
                    name, start = window.name, part.start - window.start
        return f"rank {part.rank} {name}[{start}:{start + part.length}]"


def _overlap(one: Window, other: Window) -> bool:
    return one.addresses.start < other.addresses.stop and other.addresses.start < one.addresses.stop

"""Reduces buffers to what matters for placing them, in an order that ignores the caller's."""

from collections.abc import Callable, Iterator, Sequence
from math import gcd, lcm
from typing import NamedTuple

from plait import _arena
from plait.errors import ArgumentError
from plait.graph.arena.buffers import Buffer

MAX_UNITS = 1 << 60  # leaves the search's 64-bit sums room

GREEDY_ORDERS: list[Callable[[Buffer], tuple[int, int]]] = [
    lambda each: (-each.size, each.lower),
    lambda each: (each.lower - each.upper, -each.size),
    lambda each: ((each.lower - each.upper) * each.size, each.lower),
    lambda each: (each.lower, -each.size),
]


class Member(NamedTuple):
    """A buffer that is alive in the sections [first, last)."""

    first: int
    last: int
    buffer: Buffer
    number: int


class Part:
    """Buffers whose lifetimes meet no other part's, with their best placement so far."""

    def __init__(self, members: list[Member]) -> None:
        members.sort(key=lambda each: (each.first, each.last, each.buffer[2:], each.buffer))
        self.numbers = [member.number for member in members]
        self.buffers = [member.buffer for member in members]
        self.unit = unit = _unit(self.buffers)
        self.rows = [
            (first, last, -(-buffer.size // unit), max(buffer.alignment // unit, 1))
            for first, last, buffer, _ in members
        ]
        if sum(size + alignment for _, _, size, alignment in self.rows) > MAX_UNITS:
            raise ArgumentError(
                f"sizes and alignments add up to over 2^60 times their common factor, {unit}"
            )
        self.offsets: list[int] = []
        self.top = 0

    def place_greedily(self, goal: int) -> None:
        for key in GREEDY_ORDERS:
            order = sorted(range(len(self.rows)), key=list(map(key, self.buffers)).__getitem__)
            for best_fit in (False, True):
                offsets = _arena.greedy([self.rows[index] for index in order], best_fit)
                self._consider([offset for _, offset in sorted(zip(order, offsets, strict=True))])
                if self.top <= goal:
                    return

    def search(
        self, goal: int, budget: int, progress: Callable[[int], object] | None
    ) -> tuple[bool, int]:
        """Whether `goal` is proved out of reach, and the steps spent."""
        # The padding that fills a buffer's last unit may stick out.
        ceilings = [
            (goal - buffer.size) // self.unit + size
            for buffer, (_, _, size, _) in zip(self.buffers, self.rows, strict=True)
        ]
        offsets, is_impossible, steps = _arena.search(self.rows, ceilings, budget, progress)
        if offsets is not None:
            self._consider(offsets)
        return is_impossible, steps

    def _consider(self, units: list[int]) -> None:
        offsets = [offset * self.unit for offset in units]
        top = max(at + buffer.size for at, buffer in zip(offsets, self.buffers, strict=True))
        if not self.offsets or top < self.top:
            self.offsets, self.top = offsets, top


def split(buffers: Sequence[Buffer], alignment: int) -> Iterator[tuple[Part, int]]:
    """Each part, and the most bytes that are alive in it at once.

    A section ends only where a death follows a birth: the buffers alive at any other time are
    among those of a section.
    """
    events = []
    for number, buffer in enumerate(buffers):
        if buffer.size and buffer.lower < buffer.upper:
            events += [(buffer.lower, True, number), (buffer.upper, False, number)]
    members: list[Member] = []
    born_in: dict[int, int] = {}
    section = alive = peak = 0
    was_birth = False
    for _, is_birth, number in sorted(events):
        lower, upper, size, own_alignment = buffers[number]
        section += was_birth and not is_birth
        was_birth = is_birth
        if is_birth:
            born_in[number] = section
            alive += size
            peak = max(peak, alive)
            continue
        alive -= size
        buffer = Buffer(lower, upper, size, lcm(alignment, own_alignment))
        members.append(Member(born_in.pop(number), section, buffer, number))
        if not alive:
            yield Part(members), peak
            members, section, peak = [], 0, 0


def _unit(buffers: list[Buffer]) -> int:
    """A number of bytes of which every offset can be a multiple, at no loss."""
    grain = gcd(*(buffer.alignment for buffer in buffers))
    unit = grain * gcd(*(-(-buffer.size // grain) for buffer in buffers))
    return grain if any(unit % buffer.alignment for buffer in buffers) else unit

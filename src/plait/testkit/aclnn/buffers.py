"""Memory with guard bytes on both sides."""

import mmap

import numpy as np

from plait.testkit.aclnn.memory import Bytes, Memory

MIN_GUARD_BYTES, MAX_GUARD_BYTES = 1 << 12, 1 << 20
# Guards hold ordinary numbers in every float format, and differ from buffer to buffer: a loop that
# runs too far would otherwise carry one guard's NaN into the next, and leave it as it was.
# Inputs have even phases and outputs odd ones, so that those two never agree.
PERIOD = 14
_PATTERN = np.tile(
    np.arange(0x39, 0x39 + PERIOD, dtype=np.uint8), (MAX_GUARD_BYTES + mmap.PAGESIZE) // PERIOD + 2
)


class Buffer:
    def __init__(self, memory: Memory, size: int, label: str, phase: int, unit: int = 1) -> None:
        """`unit` is the size of an element."""
        self.size, self.label, self._memory, self._unit = size, label, memory, unit
        self._before = min(max(size + -size % MIN_GUARD_BYTES, MIN_GUARD_BYTES), MAX_GUARD_BYTES)
        self._after = self._before + -(2 * self._before + size) % mmap.PAGESIZE
        self.address = memory.allocate(self._before + size + self._after) + self._before
        self._phase = phase
        self.change_guards()

    def change_guards(self) -> None:
        """Every guard byte gets another value."""
        self._phase = (self._phase + 2) % PERIOD
        self._memory.write(self.address - self._before, self._guard(self._before))
        self._memory.write(self.address + self.size, self._guard(self._after))

    def read(self) -> Bytes:
        return self._memory.read(self.address, self.size)

    def write(self, data: Bytes) -> None:
        self._memory.write(self.address, data)

    def fill(self, byte: int) -> None:
        self.write(np.broadcast_to(np.uint8(byte), (self.size,)))

    def faults(self) -> list[str]:
        found = []
        if span := self._damage(-self._before, self._before):
            found.append(f"underrun: {self.label} was written before its start, at {span}")
        if span := self._damage(self.size, self._after):
            extent = self.size // self._unit
            found.append(f"overrun: {self.label} was written past its end, at {span} of {extent}")
        return found

    def free(self) -> None:
        self._memory.free(self.address - self._before)

    def _guard(self, size: int) -> Bytes:
        return _PATTERN[self._phase : self._phase + size]

    def _damage(self, start: int, size: int) -> str:
        changed = self._memory.read(self.address + start, size) != self._guard(size)
        if not changed.any():
            return ""
        first, last = (start + np.flatnonzero(changed)[[0, -1]]) // self._unit
        word = "byte" if self._unit == 1 else "element"
        return f"{word} {first}" if first == last else f"{word}s {first} to {last}"

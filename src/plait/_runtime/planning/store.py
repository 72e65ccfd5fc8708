"""The plan store: memory in which the ranks of a host leave each other the results of planning.

An *entry* is what one piece of work gives, such as a plan's proof, and has numbered *parts*, such
as the ranks' shares. Its *key* is a digest of all that the work depends on, so whoever does the
work writes the same bytes. Each part has a checksum over the key, its number and its bytes. A part
that is half written, or that another entry has displaced, is therefore simply missing, and no lock
guards the data. The store is a cache: a rank that misses a part can always make it.

The file has no name, and its descriptor comes only with the host's staging. It is sparse:

    the pulses of turns.py | the key of each slot | slot 0 | slot 1 | ...

A slot begins with a row for each part: where it lies, how long it is, and its checksum.
"""

import os
import struct
import weakref
from collections.abc import Callable, Iterable
from hashlib import blake2b

from plait._runtime.planning.turns import PULSES_BYTES, Turn
from plait.errors import PlaitError
from plait.plan.collective import MAX_RANKS

# Up to here a plan takes less time to prove than to wait for.
FEW_RANKS = 8

KEY_BYTES = 16
BUCKETS, WAYS = 32, 8  # a key may take any of the slots of its bucket
SLOT_BYTES = 1 << 32
ROW = struct.Struct("<II16s")

Parts = Iterable[tuple[int, bytes]]


class PlanStore:
    """One process's access to its host's store. It closes when nothing refers to it any more."""

    def __init__(self, fd: int) -> None:
        self._fd = os.dup(fd)
        self.close = weakref.finalize(self, os.close, self._fd)
        self.close.atexit = False  # an exit handler may still make a call

    @property
    def is_open(self) -> bool:
        """A forked child closes it, whatever still refers to it."""
        return self.close.alive

    def fetch(self, description: object, part: int, make: Callable[[], Parts]) -> bytes:
        """A part of what `make` gives. One rank calls that, while others that need it wait.

        The `repr` of the description must determine the parts.
        """
        key = blake2b(repr(description).encode(), digest_size=KEY_BYTES).digest()
        if (data := self._read(key, part)) is not None:
            return data
        turn = Turn(self._fd, key)
        try:
            while True:
                is_mine = turn.take()
                if (data := self._read(key, part)) is not None:
                    return data
                if is_mine:
                    return self._work(key, part, make, turn)
                turn.pause()
        finally:
            turn.end()

    def _work(self, key: bytes, wanted: int, make: Callable[[], Parts], turn: Turn) -> bytes:
        found, slot, end, has_room = {}, None, MAX_RANKS * ROW.size, True
        with turn.pulsing():
            try:
                for part, data in make():
                    if part == wanted:
                        found[part] = data
                    if has_room := has_room and end + len(data) < SLOT_BYTES:
                        try:
                            slot = slot or self._claim(key)
                            self._write(slot, end, key, part, data)
                        except OSError:  # such as a limit on the size of files
                            has_room = False
                        end += len(data)
                    if found and not has_room:
                        break
            except PlaitError:
                turn.is_in_vain = True
                raise
            turn.is_in_vain = not has_room
        return found[wanted]

    def _read(self, key: bytes, part: int) -> bytes | None:
        first, keys = self._bucket(key)
        for way in (way for way, held in enumerate(keys) if held == key):
            slot = _slot_offset(first + way)
            row = os.pread(self._fd, ROW.size, slot + part * ROW.size).ljust(ROW.size, b"\0")
            start, length, checksum = ROW.unpack(row)
            data = os.pread(self._fd, length, slot + start)
            if checksum == _checksum(key, part, data):
                return data
        return None

    def _write(self, slot: int, start: int, key: bytes, part: int, data: bytes) -> None:
        os.pwrite(self._fd, data, slot + start)
        row = ROW.pack(start, len(data), _checksum(key, part, data))
        os.pwrite(self._fd, row, slot + part * ROW.size)

    def _claim(self, key: bytes) -> int:
        """The offset of the key's slot, or of a free one, or else of some other entry's."""
        first, keys = self._bucket(key)
        usable = (keys.index(held) for held in (key, bytes(KEY_BYTES)) if held in keys)
        number = first + next(usable, key[1] % WAYS)
        os.pwrite(self._fd, key, PULSES_BYTES + number * KEY_BYTES)
        return _slot_offset(number)

    def _bucket(self, key: bytes) -> tuple[int, list[bytes]]:
        """The number of its first slot, and the keys of all its slots."""
        first, size = key[0] % BUCKETS * WAYS, WAYS * KEY_BYTES
        keys = os.pread(self._fd, size, PULSES_BYTES + first * KEY_BYTES).ljust(size, b"\0")
        return first, [keys[start : start + KEY_BYTES] for start in range(0, size, KEY_BYTES)]


def _slot_offset(number: int) -> int:
    return (number + 1) * SLOT_BYTES


def _checksum(key: bytes, part: int, data: bytes) -> bytes:
    return blake2b(data, digest_size=16, key=key, salt=part.to_bytes(8, "little")).digest()

"""Reads one file of a trace. csrc/core/engine/trace.hpp has its layout."""

import os
import struct
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from plait._trace.file import EVENT_BYTES, FORMAT, HEADER_AT, RING_AT, VERSION

CALL, START, WAIT = range(3)  # Phases: a blocking call, an asynchronous one, and a wait for that.
SAME_OPERATION, ANY_TAG, CANCELLED = 1, 2, 4
HEADER = struct.Struct("=5Q")
EVENT = np.dtype(
    [
        ("begin", "u8"),
        ("end", "u8"),
        ("number", "i8"),
        ("bytes", "u8"),
        ("peer", "i4"),
        ("operation", "u1"),
        ("phase", "u1"),
        ("flags", "u1"),
    ],
    align=True,
)


class DamageError(Exception):
    """A file is not a trace that can be read."""


class Stamp(msgspec.Struct):
    format: str
    version: int


class Owner(msgspec.Struct):
    """The first page of a file."""

    communicator: str
    rank: Annotated[int, msgspec.Meta(ge=0)]
    world_ranks: list[Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]]
    host: str
    boot: str
    ring_events: Annotated[int, msgspec.Meta(gt=1)]
    operations: list[str]


class ClockSample(NamedTuple):
    ticks: int
    nanoseconds: int  # Since 1970.


class Ring(NamedTuple):
    """What one rank recorded on one communicator."""

    path: Path
    owner: Owner
    samples: tuple[ClockSample, ClockSample]
    events: NDArray[Any]  # The oldest first.
    lost: int  # Events before those, which were overwritten.


def read_ring(path: Path) -> Ring:
    if not path.is_file():
        raise DamageError("it is not a plain file")
    with path.open("rb") as file:
        owner = _read_owner(file.read(HEADER_AT))
        size, expected = path.stat().st_size, RING_AT + owner.ring_events * EVENT_BYTES
        if size != expected:
            raise DamageError(f"it has {size} bytes instead of {expected}")
        added, *clock = HEADER.unpack_from(file.read(RING_AT - HEADER_AT))
        slots = np.frombuffer(file.read(min(added, owner.ring_events) * EVENT_BYTES), EVENT)
        # A rank that is still running may have overwritten some of them meanwhile.
        added_by_now = HEADER.unpack(os.pread(file.fileno(), HEADER.size, HEADER_AT))[0]
    samples = ClockSample(*clock[:2]), ClockSample(*clock[2:])
    if not all(0 < value < 1 << 63 for value in clock) or added >= 1 << 62:
        raise DamageError("its header is invalid")
    # The oldest slot of a full ring is the next to be written, and so may be torn.
    lost = min(added, max(0, added_by_now - owner.ring_events + 1))
    events = np.roll(slots, -(lost % owner.ring_events))[: added - lost]
    _check_events(events, lost, owner)
    return Ring(path, owner, samples, events, lost)


def _read_owner(page: bytes) -> Owner:
    try:
        stamp = msgspec.json.decode(page, type=Stamp)
        if stamp.format != FORMAT:
            raise DamageError(f"its format is {stamp.format!r}; allowed: {FORMAT!r}")
        if stamp.version != VERSION:
            raise DamageError(f"its version is {stamp.version}; allowed: {VERSION}")
        owner = msgspec.json.decode(page, type=Owner)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamageError(f"its first page is not that of a trace ({error})") from None
    if owner.rank >= len(owner.world_ranks):
        raise DamageError(f"its rank is {owner.rank}, of {len(owner.world_ranks)} ranks")
    return owner


def _check_events(events: NDArray[Any], lost: int, owner: Owner) -> None:
    indexes = lost + np.arange(len(events))
    invalid = (
        (events["begin"] == 0)
        | (events["phase"] > WAIT)
        | (events["operation"] >= len(owner.operations))
        | (events["peer"] < -1)
        | (events["peer"] >= len(owner.world_ranks))
        | (events["phase"] == WAIT) & ((events["number"] < 0) | (events["number"] >= indexes))
    )
    if invalid.any():
        raise DamageError(f"its event {indexes[invalid][0]} is invalid")

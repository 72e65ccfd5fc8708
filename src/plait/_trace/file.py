"""Makes the file in which the core records one rank's calls on one communicator.

The first page is JSON that says whose file it is. csrc/core/engine/trace.hpp writes the rest.
This is on the start-up path, hence no pathlib.
"""

import errno
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from plait import _core
from plait.errors import ArgumentError

FORMAT, VERSION = "plait-trace", 1
SUFFIX = ".ring"
HEADER_AT, RING_AT = 8192, 12288
EVENT_BYTES = 40
RING_EVENTS = 1 << 18


def start(
    engine: _core.Engine,
    folder: str,
    communicator: str,
    rank: int,
    world_ranks: Sequence[int],
    operations: Sequence[str],
) -> None:
    """The name of a communicator is that of its job, and then a step for each split."""
    job = communicator.partition("/")[0]
    owner = {
        "format": FORMAT,
        "version": VERSION,
        "communicator": communicator,
        "rank": rank,
        "world_ranks": list(world_ranks),
        "host": os.uname().nodename,
        "boot": _boot_id(),
        "ring_events": RING_EVENTS,
        "operations": list(operations),
    }
    page = json.dumps(owner, separators=(",", ":")).encode()
    if len(page) >= HEADER_AT:
        raise ArgumentError(
            f"PLAIT_TRACE is set, but a communicator that is {communicator.count('/')} splits deep "
            "has too long a name for a trace"
        )
    # The random part keeps apart the communicators of a rank, and whatever else is in the folder.
    name = f"{job}-rank{world_ranks[rank]}-{os.urandom(8).hex()}"
    try:
        _make_file(engine, _absolute(job, folder), name, page)
    except OSError as error:
        raise ArgumentError(
            f"PLAIT_TRACE is {folder!r}, where rank {world_ranks[rank]} cannot write its trace: "
            f"{error.strerror}"
        ) from None


def _make_file(engine: _core.Engine, folder: str, name: str, page: bytes) -> None:
    with suppress(FileExistsError):  # If it is no folder, the next step says so.
        os.makedirs(folder)  # noqa: PTH103
    size, unfinished = RING_AT + RING_EVENTS * EVENT_BYTES, f"{folder}/.{name}"
    with open(unfinished, "xb+", buffering=0) as file:  # noqa: PTH123
        try:
            # A page of the ring for which there is no room would end the process with SIGBUS.
            space = os.fstatvfs(file.fileno())
            if space.f_blocks and space.f_bavail * space.f_frsize < size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            file.write(page.ljust(HEADER_AT - 1) + b"\n")
            file.truncate(size)
            engine.trace_to(file.fileno(), RING_EVENTS)
        except BaseException:
            os.unlink(unfinished)  # noqa: PTH108
            raise
    os.rename(unfinished, f"{folder}/{name}{SUFFIX}")  # noqa: PTH104


@cache
def _absolute(job: str, folder: str) -> str:
    """A job keeps its folder, although the program may change directory before a split."""
    return os.path.abspath(folder)  # noqa: PTH100


@cache
def _boot_id() -> str:
    """Processes with the same one read the same counter, whatever their containers are called."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:  # noqa: PTH123
            return file.read().strip()
    except OSError:
        return os.uname().nodename

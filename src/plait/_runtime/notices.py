"""The lines by which ranks tell `plait run --keep-going`, and its user, how the job has changed."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from plait._util.text import name_ranks

KEEP_GOING_VARIABLE = "PLAIT_KEEP_GOING"
JOIN_VARIABLE = "PLAIT_JOIN"
SHRUNK = re.compile(rb"plait: (\d+) of (\d+) ranks go on, without ")
JOINED = re.compile(rb"plait: a new process has joined as rank ")


def shrunk(survivors: int, lost: Collection[int]) -> None:
    _write(f"{survivors} of {survivors + len(lost)} ranks go on, without {name_ranks(lost)}")


def joined(rank: int, size: int) -> None:
    _write(f"a new process has joined as rank {rank} of {size}")


def _write(text: str) -> None:
    if os.environ.get(KEEP_GOING_VARIABLE):
        with suppress(OSError):
            os.write(2, f"plait: {text}\n".encode())

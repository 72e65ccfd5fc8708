"""`plait.init`: find out who this rank is, and where to meet the others."""

import math
import os
import sys
from collections.abc import Callable
from typing import Any

from plait.errors import ArgumentError
from plait.runtime.arguments import integer
from plait.runtime.communicator import Communicator
from plait.runtime.endpoint import Endpoint, finalize_all
from plait.runtime.rendezvous import fresh_place
from plait.runtime.settings import read_settings
from plait.runtime.stores import Noticeboard

MAX_RANKS = 1024
_FROM_ENVIRONMENT: Any = object()


def init(
    timeout: float | None = _FROM_ENVIRONMENT,
    *,
    store: Any = None,
    rank: int | None = None,
    size: int | None = None,
    algorithm: str | None = None,
    buffer_size: int | str | None = None,
    deterministic: str | None = None,
    log: str | None = None,
) -> Communicator:
    """Meet the other ranks, through a key-value `store` or else the launcher's environment.

    A process started on its own is a world of one. A wait fails after `timeout` seconds without
    progress: 300 unless PLAIT_TIMEOUT says otherwise, and never if it is None.
    """
    seconds = None if timeout is _FROM_ENVIRONMENT else math.inf if timeout is None else timeout
    settings = read_settings(
        timeout=seconds,
        algorithm=algorithm,
        buffer_size=buffer_size,
        deterministic=deterministic,
        log=log,
    )
    if store is None and rank is size is None and not {"RANK", "WORLD_SIZE"} & os.environ.keys():
        rank, size = 0, 1
    size = _number("size", size, "WORLD_SIZE", 1, MAX_RANKS)
    rank = _number("rank", rank, "RANK", 0, size - 1)

    find_place: Callable[[], str | None]
    if store is None:
        place = _place_from_environment() if size > 1 else ""
        find_place = lambda: place  # noqa: E731
    else:
        board = Noticeboard(store)
        if rank == 0:
            board.post(fresh_place())
        find_place = board.read
    crowded = store is not None and _launched_here() > (os.cpu_count() or 1)
    communicator = Communicator(Endpoint(rank, size, settings, find_place, crowded))
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, finalize_all, exitpriority=0)  # its forked children skip atexit
    return communicator


def _number(name: str, value: object, variable: str, low: int, high: int) -> int:
    if value is not None:
        return integer(name, value, low, high)
    text = os.environ.get(variable)
    if text is None:
        raise ArgumentError(
            f"{name} is None and {variable} is not set; allowed: an integer from {low} to {high}"
        )
    return integer(variable, int(text) if text.strip().isdecimal() else text, low, high)


def _launched_here() -> int:
    text = os.environ.get("LOCAL_WORLD_SIZE", "")
    return int(text) if text.isdecimal() else 0


def _place_from_environment() -> str:
    job, port = os.environ.get("PLAIT_JOB", ""), os.environ.get("MASTER_PORT", "").strip()
    if not port and not job:
        raise ArgumentError(
            "MASTER_PORT is not set; allowed: a port number that all ranks share. "
            "`plait run -n N SCRIPT` sets it, as does torchrun"
        )
    return f"{job}:{port}"

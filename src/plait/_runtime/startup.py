"""`plait.init`: find out who this rank is, and where to meet the others."""

import math
import os
import sys
from functools import partial
from typing import Any

from plait._runtime.bootstrap import inheritance
from plait._runtime.bootstrap.environment import (
    MAX_RANKS,
    LaunchEnvironment,
    agent_store,
    read_launch,
)
from plait._runtime.bootstrap.locators import AddressLocator, HostLocator, StoreLocator
from plait._runtime.bootstrap.peer_table import LocalInfo
from plait._runtime.bootstrap.rendezvous import Locator
from plait._runtime.communicator import Communicator
from plait._runtime.endpoint import Endpoint, finalize_all
from plait._runtime.lineage import Origin
from plait._runtime.net import interfaces, sockets
from plait._runtime.notices import JOIN_VARIABLE
from plait._runtime.recovery.admission import NEWCOMER, Admission
from plait._runtime.settings import Settings, read_settings
from plait._runtime.world import make_world
from plait._util.arguments import integer
from plait.errors import ArgumentError, PlaitError

_FROM_ENVIRONMENT: Any = object()


def init(
    timeout: float | None = _FROM_ENVIRONMENT,
    *,
    store: Any = None,
    rank: int | None = None,
    size: int | None = None,
    transport: str | None = None,
    algorithm: str | None = None,
    deterministic: str | bool | None = None,
    buffer_size: int | str | None = None,
    threads: int | None = None,
    interface: str | None = None,
    rank_table: str | os.PathLike[str] | None = None,
    token: str | None = None,
    encryption: str | bool | None = None,
    host: str | None = None,
    log: str | None = None,
    join: bool | None = None,
) -> Communicator:
    """Meet the other ranks, through a key-value `store` or else the launcher's environment.

    A process started on its own is a world of one. A wait fails after `timeout` seconds without
    progress, or never if it is None. A setting that is not given here is read from the variable
    PLAIT_ and its name in capitals. With `join`, it waits until a running job admits it by `grow`.
    """
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise PlaitError(
            "Plait needs the global interpreter lock, which PYTHON_GIL=0 or -X gil=0 keeps off"
        )
    settings = read_settings(
        timeout=None if timeout is _FROM_ENVIRONMENT else math.inf if timeout is None else timeout,
        transport=transport,
        algorithm=algorithm,
        deterministic=deterministic,
        buffer_size=buffer_size,
        threads=threads,
        interface=interface,
        rank_table=rank_table,
        token=token,
        encryption=encryption,
        host=host,
        log=log,
    )
    address = settings.interface and interfaces.interface_address(settings.interface)
    # The variable is for this call alone, and not for later ones or for subprocesses.
    if join is None and store is rank is size is None:
        join = os.environ.pop(JOIN_VARIABLE, "").strip().lower() in ("1", "true")
    if join:
        endpoint = _join(settings, store, address, rank, size)
    else:
        endpoint = _start(settings, store, address, rank, size, rank_table is not None)
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, finalize_all, exitpriority=0)  # its forked children skip atexit
    return Communicator(endpoint)


def _start(
    settings: Settings,
    store: Any,
    address: str | None,
    rank: int | None,
    size: int | None,
    was_given_table: bool,
) -> Endpoint:
    need_address = store is None and not (isinstance(size, int) and size == 1)
    launch = read_launch(need_rank=rank is None, need_size=size is None, need_address=need_address)
    if store is None and rank is size is launch.rank is None:
        rank, size = 0, 1
    size = _number("size", size, launch.size, 1, MAX_RANKS)
    rank = _number("rank", rank, launch.rank, 0, size - 1)
    if (rank, size) == (launch.rank, launch.size):
        inheritance.claim()

    is_lone_subprocess = store is None and launch.is_subprocess
    admission = None if is_lone_subprocess else _admission(settings, store, address)
    own = LocalInfo(settings.host, address, 0, launch.local_size or 0)
    is_launchers_job = store is None and not launch.is_subprocess
    if settings.rank_table and (is_launchers_job or was_given_table):
        launch, own = _with_rank_table(settings.rank_table, rank, size, launch, own)
    has_store = store is not None
    if store is None and launch.has_agent_store and launch.local_size != size:
        store = agent_store(launch, settings.timeout)
    locator = (
        _locator(launch, size, settings) if store is None else StoreLocator(store, rank, address)
    )
    locator.warning = launch.warning if size == launch.size else ""

    endpoint = make_world(locator, rank, size, settings, Origin(own, admission), settings.timeout)
    if admission:
        admission.secret = locator.secret if has_store else (settings.token or "").encode()
    return endpoint


def _join(
    settings: Settings, store: Any, address: str | None, rank: object, size: object
) -> Endpoint:
    from plait._runtime.grow import join

    if rank is not None or size is not None:
        raise ArgumentError("rank or size is given; allowed with join: neither, as the job decides")
    if (admission := _admission(settings, store, address)) is None:
        raise ArgumentError(
            "join is set, but no job is named; allowed: the job's store, or its PLAIT_JOB and "
            "MASTER_PORT"
        )
    inheritance.claim()
    return join(settings, Origin(LocalInfo(settings.host, address, 0, 0), admission))


def _admission(settings: Settings, store: Any, address: str | None) -> Admission | None:
    """Newcomers have no launcher in common with the job, so only the plain variables count."""
    if store is not None:
        return Admission(partial(StoreLocator, store, NEWCOMER, address, "plait/admission"))
    job, host, port = (
        os.environ.get(name, "").strip() for name in ("PLAIT_JOB", "MASTER_ADDR", "MASTER_PORT")
    )
    socket_name = f"admission:{job}:{port}"
    if host and not sockets.is_loopback(host) and port.isdecimal():
        return Admission(partial(AddressLocator, socket_name, (host, int(port)), settings.token))
    return Admission(partial(HostLocator, socket_name)) if job or port else None


def _number(name: str, value: object, launched: int | None, low: int, high: int) -> int:
    also = "" if value is not None or launched is not None else ", since no launcher has set it"
    return integer(name, launched if value is None else value, low, high, also)


def _with_rank_table(
    path: str, rank: int, size: int, launch: LaunchEnvironment, own: LocalInfo
) -> tuple[LaunchEnvironment, LocalInfo]:
    from plait._runtime.bootstrap.rank_table import read_rank_table

    placements = read_rank_table(path)
    if len(placements) != size:
        raise ArgumentError(
            f"rank_table is {path!r}, with {len(placements)} ranks; allowed: one with {size}"
        )
    first, placement = placements[0], placements[rank]
    if launch.address is None:
        launch = launch._replace(address=first.address, port=launch.port or first.port)
    if not launch.job and launch.port is None:
        launch = launch._replace(job=repr(placements))
    address = own.address or placement.address
    return launch, own._replace(host=placement.host, address=address, port=placement.port or 0)


def _locator(launch: LaunchEnvironment, size: int, settings: Settings) -> Locator:
    address, port = launch.address, launch.port
    is_loopback = address is not None and sockets.is_loopback(address)
    no_sign_of_others = address is None and launch.local_size is None
    one_host = is_loopback or size in (1, launch.local_size) or no_sign_of_others
    if not one_host and (address is None or port is None):
        raise ArgumentError(
            f"{'MASTER_ADDR' if address is None else 'MASTER_PORT'} is not set; allowed on several "
            "hosts: rank 0's address in MASTER_ADDR, a free port in MASTER_PORT, and PLAIT_TOKEN"
        )
    if port is None and size > 1 and not launch.job:
        raise ArgumentError(
            "MASTER_PORT is not set; allowed: a port number that all ranks share. "
            "`plait run -n N SCRIPT` sets it, as does torchrun"
        )
    socket_name = f"{launch.job}:{'' if is_loopback else address or ''}:{port}"
    if one_host or address is None or port is None:
        return HostLocator(socket_name)
    if launch.local_size is not None and not settings.token:
        raise ArgumentError(
            "PLAIT_TOKEN is not set; allowed on several hosts: a secret that all ranks share"
        )
    return AddressLocator(socket_name, (address, port), settings.token)

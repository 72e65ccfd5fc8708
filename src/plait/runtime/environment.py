"""What a launcher tells a rank through its environment: who it is, and where the others are.

Launchers nest, and the inner one's ranks inherit the outer one's variables. `plait run` and
torchrun set the plain variables, which therefore come first; then mpirun; then Slurm.
"""

import os
import re
import socket
from typing import Any, NamedTuple

from plait.errors import ArgumentError, PlaitError
from plait.runtime.arguments import integer
from plait.runtime.net.sockets import peer_credentials

MAX_RANKS = 1024
MAX_PORT = 65535
# Set by `plait run --simulate-hosts`, where LOCAL_WORLD_SIZE counts only a simulated host's ranks.
MACHINE_SIZE_VARIABLE = "PLAIT_MACHINE_SIZE"

SLURM_PORTS = range(20000, 32000)  # Below those that Linux gives to outgoing connections.
SLURM_SHELL_STEPS = 0xFFFFFFF0  # From here up: the batch script, or salloc's interactive shell.
MAX_SLURM_ID = (1 << 32) - 1
MAX_STORE_SECONDS = 30 * 86400


class Launch(NamedTuple):
    rank: int | None = None  # Rank and size are both None if no launcher is seen.
    size: int | None = None
    local_size: int | None = None  # How many ranks of the job are on this machine.
    address: str | None = None  # Where rank 0 is.
    port: int | None = None
    job: str = ""  # Tells the job from others on the same machine, if anything does.
    has_agent_store: bool = False  # torchrun's agent serves a store at the address and port.


def read_launch(*, need_rank: bool = True, need_size: bool = True) -> Launch:
    """RANK without WORLD_SIZE, or the reverse, is an error unless the caller knows the other."""
    if _text("TORCHELASTIC_RUN_ID"):
        return _torchrun()
    launch = _with_plain_variables(_open_mpi() or _hydra() or _slurm() or Launch())
    if need_size and launch.size is None and launch.rank is not None:
        raise _unset("WORLD_SIZE", f"an integer from 1 to {MAX_RANKS}, since RANK is set")
    if need_rank and launch.rank is None and launch.size is not None:
        raise _unset("RANK", f"an integer from 0 to {launch.size - 1}, since WORLD_SIZE is set")
    return launch


def agent_store(launch: Launch, timeout: float) -> Any:
    """A client of the store that torchrun's agent serves, with keys of this job's own."""
    from datetime import timedelta

    from torch.distributed import DistError, PrefixStore, TCPStore  # type: ignore[attr-defined]

    assert launch.address and launch.port
    patience = timedelta(seconds=min(timeout, MAX_STORE_SECONDS))
    try:
        client = TCPStore(launch.address, launch.port, timeout=patience, wait_for_workers=False)
    except DistError as error:
        raise PlaitError(
            f"rank {launch.rank} cannot reach torchrun's store at {launch.address}, "
            f"port {launch.port} (MASTER_ADDR and MASTER_PORT): {error}"
        ) from error
    return PrefixStore(f"plait/{launch.job}", client)


def _with_plain_variables(outer: Launch) -> Launch:
    size = _number("WORLD_SIZE", 1, MAX_RANKS) or outer.size
    if size != outer.size:  # Not the job that the outer launcher started, but one within it.
        outer = Launch()
    rank = _number("RANK", 0, (size or MAX_RANKS) - 1)
    if rank is None:
        rank = outer.rank
    local_size = size and (
        _number(MACHINE_SIZE_VARIABLE, 1, size) or _number("LOCAL_WORLD_SIZE", 1, size)
    )
    return Launch(
        rank,
        size,
        local_size or outer.local_size,
        _text("MASTER_ADDR") or outer.address,
        _number("MASTER_PORT", 1, MAX_PORT) or outer.port,
        _text("PLAIT_JOB") or outer.job,
    )


def _torchrun() -> Launch:
    rank, size = _rank_and_size("RANK", "WORLD_SIZE")
    local_size = _number("LOCAL_WORLD_SIZE", 1, size)
    address, port = _text("MASTER_ADDR") or None, _number("MASTER_PORT", 1, MAX_PORT)
    # Each agent counts its own restarts, and not those that another node caused. Across nodes the
    # counts can thus differ, and there the rendezvous must tell an old note from a new one.
    attempt = _text("TORCHELASTIC_RESTART_COUNT") if local_size == size else ""
    job = f"torchrun-{_text('TORCHELASTIC_RUN_ID')}-{port}-{attempt}"  # The id may be "none".
    has_store = _text("TORCHELASTIC_USE_AGENT_STORE") == "True" and bool(address and port)
    return Launch(rank, size, local_size, address, port, job, has_store)


def _open_mpi() -> Launch | None:
    if not _text("OMPI_COMM_WORLD_SIZE"):
        return None
    rank, size = _rank_and_size("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
    local_size = _number("OMPI_COMM_WORLD_LOCAL_SIZE", 1, size)
    name = _text("PMIX_NAMESPACE") or _text("OMPI_MCA_ess_base_jobid")
    return Launch(rank, size, local_size, job=name and f"ompi-{name}")


def _hydra() -> Launch | None:
    local = _text("MPI_LOCALNRANKS")
    if not _text("PMI_SIZE") or (not local and _in_slurm_step()):  # srun can set PMI_* too.
        return None
    rank, size = _rank_and_size("PMI_RANK", "PMI_SIZE")
    local_size = _number("MPI_LOCALNRANKS", 1, size)
    name = _text("I_MPI_HYDRA_UUID") or (_hydra_proxy() if local_size == size else "")
    return Launch(rank, size, local_size, job=name and f"hydra-{name}")


def _hydra_proxy() -> str:
    """MPICH does not name a job, but one process starts all of a host's ranks: this is its id.

    It made the socket PMI_FD. It need not be our parent, since a script may stand between.
    """
    descriptor = _number("PMI_FD", 0, 1 << 30)
    if descriptor is None:
        return ""
    try:
        link = socket.socket(fileno=descriptor)
    except OSError:  # A script between has closed it.
        return ""
    process, _ = peer_credentials(link)
    link.detach()
    return str(process or "")


def _in_slurm_step() -> bool:
    """Whether srun started this process. A batch script has SLURM_PROCID and SLURM_NTASKS too."""
    if step := _text("SLURM_STEP_ID"):
        return step.isdecimal() and int(step) < SLURM_SHELL_STEPS
    return bool(_text("SLURM_STEP_NODELIST"))


def _slurm() -> Launch | None:
    if not _in_slurm_step():
        return None
    count = "SLURM_STEP_NUM_TASKS" if _text("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    rank, size = _rank_and_size("SLURM_PROCID", count)
    job = _number("SLURM_JOB_ID", 0, MAX_SLURM_ID) or 0
    step = _number("SLURM_STEP_ID", 0, MAX_SLURM_ID) or 0
    first_host, is_only_host = _first_slurm_host()
    local_size = size if is_only_host else _slurm_tasks_here()
    address = "127.0.0.1" if local_size == size else first_host  # One host needs no DNS.
    # Consecutive jobs often share a node, and must not meet through their consecutive steps.
    port = SLURM_PORTS[(101 * job + step) % len(SLURM_PORTS)]
    return Launch(rank, size, local_size, address, port, f"slurm-{job}.{step}")


def _first_slurm_host() -> tuple[str | None, bool]:
    """("n08", False) for "n[08-11,15],m1": the first host, and whether it is the only one."""
    hosts = _text("SLURM_STEP_NODELIST")
    if not hosts:
        return None, False
    firsts = re.sub(r"\[(\d+)(-\d+)?(,\d+(-\d+)?)*\]", r"\1", hosts)
    if not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", firsts):
        raise ArgumentError(
            f"SLURM_STEP_NODELIST is {hosts!r}; allowed: a list such as node[01-04,07],other"
        )
    return firsts.partition(",")[0], firsts == re.sub(r"[\[\],]", "", hosts)


def _slurm_tasks_here() -> int | None:
    text = _text("SLURM_STEP_TASKS_PER_NODE")
    node = _number("SLURM_NODEID", 0, MAX_RANKS - 1)
    if not text or node is None:
        return None
    counts: list[int] = []
    for entry in text.split(","):
        match = re.fullmatch(r"([1-9]\d{0,3})(?:\(x(\d{1,4})\))?", entry)
        if not match:
            counts.clear()
            break
        counts += [int(match[1])] * int(match[2] or 1)
    if node >= len(counts):
        raise ArgumentError(
            f"SLURM_STEP_TASKS_PER_NODE is {text!r}; "
            f"allowed: a list such as 4(x2),3 that covers node {node} (SLURM_NODEID)"
        )
    return counts[node]


def _rank_and_size(rank_variable: str, size_variable: str) -> tuple[int, int]:
    size = _number(size_variable, 1, MAX_RANKS)
    if size is None:
        raise _unset(size_variable, f"an integer from 1 to {MAX_RANKS}")
    rank = _number(rank_variable, 0, size - 1)
    if rank is None:
        raise _unset(rank_variable, f"an integer from 0 to {size - 1}")
    return rank, size


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _number(variable: str, low: int, high: int) -> int | None:
    text = _text(variable)
    if not text:
        return None
    return integer(variable, int(text) if re.fullmatch(r"-?\d{1,20}", text) else text, low, high)


def _unset(variable: str, allowed: str) -> ArgumentError:
    return ArgumentError(f"{variable} is not set; allowed: {allowed}")

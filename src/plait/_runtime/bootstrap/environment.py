"""What a launcher tells a rank through its environment: who it is, and where the others are.

Launchers nest, and the inner one's ranks inherit the outer one's variables. `plait run` and
torchrun set the plain variables, which therefore come first; then mpirun; then Slurm. Those that
are known to be an ancestor's do not count; see inheritance.py.
"""

import os
import re
import socket
from contextlib import suppress
from typing import Any, NamedTuple

from plait._runtime.bootstrap import inheritance
from plait._runtime.net.sockets import peer_credentials
from plait._util.arguments import integer
from plait.errors import ArgumentError, PlaitError

MAX_RANKS = 1024
MAX_PORT = 65535
# Set by `plait run --simulate-hosts`, where LOCAL_WORLD_SIZE counts only a simulated host's ranks.
MACHINE_SIZE_VARIABLE = "PLAIT_MACHINE_SIZE"

SLURM_PORTS = range(20000, 32000)  # Below those that Linux gives to outgoing connections.
SLURM_SHELL_STEPS = 0xFFFFFFF0  # From here up: the batch script, or salloc's interactive shell.
MAX_SLURM_ID = (1 << 32) - 1
MAX_STORE_SECONDS = 30 * 86400

# Launchers that tell the size only through a protocol of their own, by their rank's variable.
WITHOUT_SIZE = {
    "PMI_RANK": "a PMI launcher",
    "PMIX_RANK": "a PMIx launcher",
    "PALS_RANKID": "Cray's PALS",
    "ALPS_APP_PE": "aprun",
    "MV2_COMM_WORLD_RANK": "MVAPICH's mpirun_rsh",
}
PTY_WARNING = (
    "under `srun --pty` only task 0 has a terminal, so what is typed there runs on no other; "
    "use `plait run -n N SCRIPT` there, or start SCRIPT with srun itself"
)


class LaunchEnvironment(NamedTuple):
    rank: int | None = None  # Rank and size are both None if no launcher is seen.
    size: int | None = None
    local_size: int | None = None  # How many ranks of the job are on this machine.
    address: str | None = None  # Where rank 0 is.
    port: int | None = None
    job: str = ""  # Tells the job from others on the same machine, if anything does.
    has_agent_store: bool = False  # torchrun's agent serves a store at the address and port.
    is_subprocess: bool = False  # Of a rank, whose variables it has inherited.
    warning: str = ""  # Why the other ranks may never come.


class _Variables:
    """The environment without the `hidden` names. A bad value of an `unneeded` one is as none."""

    def __init__(self, hidden: set[str], unneeded: set[str]) -> None:
        self._hidden, self.unneeded = hidden, unneeded

    def text(self, variable: str) -> str:
        return "" if variable in self._hidden else os.environ.get(variable, "").strip()

    def number(self, variable: str, low: int, high: int) -> int | None:
        if not (text := self.text(variable)):
            return None
        value = int(text) if re.fullmatch(r"-?\d{1,20}", text) else text
        try:
            return integer(variable, value, low, high)
        except ArgumentError:
            if variable in self.unneeded:
                return None
            raise

    def rank_and_size(self, rank_variable: str, size_variable: str) -> tuple[int, int]:
        size = self.number(size_variable, 1, MAX_RANKS)
        if size is None:
            raise _unset(size_variable, f"an integer from 1 to {MAX_RANKS}")
        rank = self.number(rank_variable, 0, size - 1)
        if rank is None:
            raise _unset(rank_variable, f"an integer from 0 to {size - 1}")
        return rank, size


def read_launch(
    *, need_rank: bool = True, need_size: bool = True, need_address: bool = True
) -> LaunchEnvironment:
    """Only a variable that tells something which the caller needs can be an error."""
    unneeded = set() if need_address else {"MASTER_PORT", "LOCAL_WORLD_SIZE", MACHINE_SIZE_VARIABLE}
    unneeded |= {
        name for name, need in (("RANK", need_rank), ("WORLD_SIZE", need_size)) if not need
    }
    hidden = inheritance.inherited()
    try:
        launch = _read(_Variables(hidden, unneeded), need_rank, need_size)
    except ArgumentError:
        if need_rank or need_size or need_address:
            raise
        return LaunchEnvironment()
    return launch._replace(is_subprocess=bool(hidden) and launch.size is None)


def _read(env: _Variables, need_rank: bool, need_size: bool) -> LaunchEnvironment:
    if env.text("TORCHELASTIC_RUN_ID"):
        numbers = env.number("RANK", 0, MAX_RANKS - 1), env.number("WORLD_SIZE", 1, MAX_RANKS)
        if None not in numbers or (need_rank and need_size):
            return _torchrun(env)
    outer = (
        _open_mpi(env) or _hydra(env) or _without_size(env) or _slurm(env) or LaunchEnvironment()
    )
    launch = _with_plain_variables(env, outer)
    if need_size and launch.size is None and launch.rank is not None:
        raise _unset("WORLD_SIZE", f"an integer from 1 to {MAX_RANKS}, since RANK is set")
    if need_rank and launch.rank is None and launch.size is not None:
        raise _unset("RANK", f"an integer from 0 to {launch.size - 1}, since WORLD_SIZE is set")
    return launch


def agent_store(launch: LaunchEnvironment, timeout: float) -> Any:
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


def _with_plain_variables(env: _Variables, outer: LaunchEnvironment) -> LaunchEnvironment:
    size = env.number("WORLD_SIZE", 1, MAX_RANKS) or outer.size
    if size != outer.size:  # Not the job that the outer launcher started, but one within it.
        outer = LaunchEnvironment()
    rank = env.number("RANK", 0, (size or MAX_RANKS) - 1)
    if rank is None:
        rank = outer.rank
    local_size = size and (
        env.number(MACHINE_SIZE_VARIABLE, 1, size) or env.number("LOCAL_WORLD_SIZE", 1, size)
    )
    return LaunchEnvironment(
        rank,
        size,
        local_size or outer.local_size,
        env.text("MASTER_ADDR") or outer.address,
        env.number("MASTER_PORT", 1, MAX_PORT) or outer.port,
        env.text("PLAIT_JOB") or outer.job,
        warning=outer.warning,
    )


def _torchrun(env: _Variables) -> LaunchEnvironment:
    rank, size = env.rank_and_size("RANK", "WORLD_SIZE")
    local_size = env.number("LOCAL_WORLD_SIZE", 1, size)
    address, port = env.text("MASTER_ADDR") or None, env.number("MASTER_PORT", 1, MAX_PORT)
    # Each agent counts its own restarts, and not those that another node caused. Across nodes the
    # counts can thus differ, and there the rendezvous must tell an old note from a new one.
    attempt = env.text("TORCHELASTIC_RESTART_COUNT") if local_size == size else ""
    job = f"torchrun-{env.text('TORCHELASTIC_RUN_ID')}-{port}-{attempt}"  # The id may be "none".
    has_store = env.text("TORCHELASTIC_USE_AGENT_STORE") == "True" and bool(address and port)
    return LaunchEnvironment(rank, size, local_size, address, port, job, has_store)


def _open_mpi(env: _Variables) -> LaunchEnvironment | None:
    if not env.text("OMPI_COMM_WORLD_SIZE"):
        return None
    rank, size = env.rank_and_size("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
    local_size = env.number("OMPI_COMM_WORLD_LOCAL_SIZE", 1, size)
    name = env.text("PMIX_NAMESPACE") or env.text("OMPI_MCA_ess_base_jobid")
    return LaunchEnvironment(rank, size, local_size, job=name and f"ompi-{name}")


def _hydra(env: _Variables) -> LaunchEnvironment | None:
    local = env.text("MPI_LOCALNRANKS")
    if not local and _in_slurm_step(env):  # srun can set PMI_* too.
        return None
    if env.text("PMI_SIZE"):
        rank, size = env.rank_and_size("PMI_RANK", "PMI_SIZE")
    elif env.text("PMI_ID") and env.text("PMI_PORT"):
        return _hydra_by_port(env)
    else:
        return None
    local_size = env.number("MPI_LOCALNRANKS", 1, size)
    name = env.text("I_MPI_HYDRA_UUID") or (_hydra_proxy(env) if local_size == size else "")
    return LaunchEnvironment(rank, size, local_size, job=name and f"hydra-{name}")


def _hydra_by_port(env: _Variables) -> LaunchEnvironment:
    """To ask that port for the size would use up the one connection that MPI may need."""
    launch = _sized_by_user(env, "PMI_ID", "Hydra with -pmi-port")
    if launch.size is None or env.text("MPI_LOCALNRANKS") != str(launch.size):
        return launch
    return launch._replace(local_size=launch.size, job=f"hydra-{env.text('PMI_PORT')}")


def _without_size(env: _Variables) -> LaunchEnvironment | None:
    if env.text("SLURM_STEP_ID") or _in_slurm_step(env):  # srun can set some of them too.
        return None
    for variable, launcher in WITHOUT_SIZE.items():
        # Rank 0 may well be alone. If it is not, the others raise.
        if (rank := env.text(variable)) and (rank != "0" or env.text("WORLD_SIZE")):
            return _sized_by_user(env, variable, launcher)
    return None


def _sized_by_user(env: _Variables, rank_variable: str, launcher: str) -> LaunchEnvironment:
    if env.text("RANK") or (not env.text("WORLD_SIZE") and "WORLD_SIZE" in env.unneeded):
        return LaunchEnvironment()
    if not env.text("WORLD_SIZE"):
        why = f"since {rank_variable} is set, but {launcher} does not say how many ranks there are"
        raise _unset("WORLD_SIZE", f"an integer from 1 to {MAX_RANKS}, {why}")
    return LaunchEnvironment(*env.rank_and_size(rank_variable, "WORLD_SIZE"))


def _hydra_proxy(env: _Variables) -> str:
    """MPICH does not name a job, but one process starts all of a host's ranks: this is its id.

    It made the socket PMI_FD. It need not be our parent, since a script may stand between.
    """
    descriptor = env.number("PMI_FD", 0, 1 << 30)
    if descriptor is None:
        return ""
    try:
        link = socket.socket(fileno=descriptor)
    except OSError:  # A script between has closed it.
        return ""
    process, _ = peer_credentials(link)
    link.detach()
    return str(process or "")


def _in_slurm_step(env: _Variables) -> bool:
    """Whether srun started this process. A batch script has SLURM_PROCID and SLURM_NTASKS too."""
    if step := env.text("SLURM_STEP_ID"):
        return step.isdecimal() and int(step) < SLURM_SHELL_STEPS
    return bool(env.text("SLURM_STEP_NODELIST"))


def _slurm(env: _Variables) -> LaunchEnvironment | None:
    if not _in_slurm_step(env) or _in_slurm_terminal(env):
        return None
    count = "SLURM_STEP_NUM_TASKS" if env.text("SLURM_STEP_NUM_TASKS") else "SLURM_NTASKS"
    rank, size = env.rank_and_size("SLURM_PROCID", count)
    job = env.number("SLURM_JOB_ID", 0, MAX_SLURM_ID) or 0
    step = env.number("SLURM_STEP_ID", 0, MAX_SLURM_ID) or 0
    first_host, is_only_host = _first_slurm_host(env)
    local_size = size if is_only_host else _slurm_tasks_here(env)
    address = "127.0.0.1" if local_size == size else first_host  # One host needs no DNS.
    # Consecutive jobs often share a node, and must not meet through their consecutive steps.
    port = SLURM_PORTS[(101 * job + step) % len(SLURM_PORTS)]
    warning = PTY_WARNING if env.text("SLURM_PTY_PORT") and rank == 0 else ""
    return LaunchEnvironment(
        rank, size, local_size, address, port, f"slurm-{job}.{step}", warning=warning
    )


def _in_slurm_terminal(env: _Variables) -> bool:
    """Whether the task is the shell of `srun --pty bash`, whose other tasks have ended at once.

    SLURM_PTY_PORT alone does not tell: all tasks of `srun --pty python` have it, and so do the
    steps that are started from such a shell.
    """
    task = env.text("SLURM_TASK_PID")
    if not (env.text("SLURM_PTY_PORT") and task.isdecimal()):
        return False
    program, *arguments = inheritance.read_proc(int(task), "cmdline").rstrip(b"\0").split(b"\0")
    is_shell = re.fullmatch(rb"(.*/)?-?(ba|da|fi|k|c|tc|z)?sh", program)
    if not is_shell or not all(argument.startswith(b"-") for argument in arguments):
        return False
    with suppress(OSError):  # Without a terminal, it reads a script that all tasks are sent.
        return os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")  # noqa: PTH115
    return False


def _first_slurm_host(env: _Variables) -> tuple[str | None, bool]:
    """("n08", False) for "n[08-11,15],m1": the first host, and whether it is the only one."""
    hosts = env.text("SLURM_STEP_NODELIST")
    if not hosts:
        return None, False
    firsts = re.sub(r"\[(\d+)(-\d+)?(,\d+(-\d+)?)*\]", r"\1", hosts)
    if not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", firsts):
        raise ArgumentError(
            f"SLURM_STEP_NODELIST is {hosts!r}; allowed: a list such as node[01-04,07],other"
        )
    return firsts.partition(",")[0], firsts == re.sub(r"[\[\],]", "", hosts)


def _slurm_tasks_here(env: _Variables) -> int | None:
    text = env.text("SLURM_STEP_TASKS_PER_NODE")
    node = env.number("SLURM_NODEID", 0, MAX_RANKS - 1)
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


def _unset(variable: str, allowed: str) -> ArgumentError:
    return ArgumentError(f"{variable} is not set; allowed: {allowed}")

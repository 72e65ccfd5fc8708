"""Tells a launcher's variables that are meant for this process from those of an ancestor.

A rank's subprocesses inherit its variables, and so does the rank itself from a wrapper script. The
difference is that a wrapper never joins the job: the variables belong to the process that does.
"""

import os
from collections.abc import Iterator, Mapping
from hashlib import blake2b

OWNERS_VARIABLE = "PLAIT_OWNERS"  # Words of the form DIGEST:PID.


class Launcher:
    """The variables by which one kind of launcher tells ranks and jobs apart."""

    def __init__(self, own: str, shared: str = "") -> None:
        self.own = own.split()
        self._all = self.own + shared.split()  # Other launchers read the shared ones too.

    def digest(self, environment: Mapping[str, str]) -> str | None:
        """None if it has set nothing."""
        if not any(map(environment.get, self.own)):
            return None
        values = [(name, environment.get(name)) for name in self._all]
        return blake2b(ascii(values).encode(), digest_size=8).hexdigest()


PLAIN = Launcher("RANK WORLD_SIZE TORCHELASTIC_RUN_ID", "MASTER_ADDR MASTER_PORT PLAIT_JOB")
LAUNCHERS = (
    PLAIN,
    Launcher("OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE OMPI_MCA_ess_base_jobid"),
    Launcher("PMI_RANK PMI_SIZE PMI_ID PMI_PORT", "PMI_FD I_MPI_HYDRA_UUID"),
    Launcher("SLURM_STEP_ID SLURM_STEP_NODELIST", "SLURM_JOB_ID SLURM_PROCID"),
    Launcher("PMIX_RANK PALS_RANKID ALPS_APP_PE MV2_COMM_WORLD_RANK", "PMIX_NAMESPACE"),
)
# They go with RANK and WORLD_SIZE, but any launcher's ranks may also be given them.
_OF_THE_PLAIN_LAUNCHER = ("LOCAL_WORLD_SIZE", "PLAIT_MACHINE_SIZE", "PLAIT_JOB")
_MPI_SIZES = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")


def claim() -> None:
    """This process is the rank that its variables describe, so its descendants are not."""
    owners = _owners()
    for digest in _digests(os.environ):
        owners.setdefault(digest, str(os.getpid()))
    os.environ[OWNERS_VARIABLE] = " ".join(map(":".join, owners.items()))


def inherited() -> set[str]:
    """The names of the variables that describe an ancestor's place in its job."""
    digests, owners = _digests(os.environ), _owners()
    taken = {each for each in digests if owners.get(each) not in (None, str(os.getpid()))}
    taken |= _taken_by_ancestors(digests.keys() - owners.keys())
    names = {name for digest in taken for name in digests[digest].own}
    if "RANK" in names or _rank_was_set_before_mpirun():
        names.update(PLAIN.own, _OF_THE_PLAIN_LAUNCHER)
    return names


def _owners() -> dict[str, str]:
    words = os.environ.get(OWNERS_VARIABLE, "").split()
    return {digest: pid for digest, _, pid in (word.partition(":") for word in words)}


def _digests(environment: Mapping[str, str]) -> dict[str, Launcher]:
    return {digest: each for each in LAUNCHERS if (digest := each.digest(environment))}


def _taken_by_ancestors(digests: set[str]) -> set[str]:
    """For a process whose environment was copied before the rank had joined, as in a pool."""
    for pid, environment in _ancestors() if digests else ():
        if not (digests := digests & _digests(environment).keys()):
            break
        if b"/memfd:plait-staging" in read_proc(pid, "maps"):  # It has a communicator.
            return digests
    return set()


def _rank_was_set_before_mpirun() -> bool:
    """Then all of mpirun's ranks have the same RANK, which describes none of them."""
    sizes = [name for name in _MPI_SIZES if os.environ.get(name, "1") != "1"]
    for _, environment in _ancestors() if sizes and os.environ.get("RANK") else ():
        if PLAIN.digest(environment) != PLAIN.digest(os.environ):
            break
        if not any(map(environment.get, sizes)):
            return True
    return False


def _ancestors() -> Iterator[tuple[int, dict[str, str]]]:
    """From the parent up, each with the environment that it was started with."""
    pid = os.getppid()
    while pid:
        entries = os.fsdecode(read_proc(pid, "environ")).split("\0")
        yield pid, {name: value for name, _, value in (each.partition("=") for each in entries)}
        fields = read_proc(pid, "stat").rpartition(b")")[2].split()
        pid = int(fields[1]) if fields else 0


def read_proc(pid: int, name: str) -> bytes:
    """Empty if the process has ended, or is hidden from this one."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""

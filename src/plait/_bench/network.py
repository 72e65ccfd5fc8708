"""How a benchmark's ranks are connected, and what tells each MPI to do the same."""

from pathlib import Path
from typing import NamedTuple

from plait._launch.launcher import check_hosts
from plait._runtime.settings import read_settings
from plait._util.hardware import usable_cores
from plait.errors import ArgumentError

HYDRA_OPTIONS = ("-launcher", "fork", "-hosts", "127.0.0.1")
LIBFABRIC_TCP = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
# Only for these is it known how to keep ranks of one host from using shared memory.
MPIS_WITH_TCP = ("Open MPI", "MPICH", "Intel MPI")


class BenchNetwork(NamedTuple):
    """The transport and the simulated hosts of a benchmark."""

    transport: str = "auto"
    hosts: int | None = None  # Simulated ones.

    def excludes(self, mpi: str) -> str | None:
        """Why this MPI cannot be connected as Plait is, if it cannot."""
        if self.transport == "tcp":
            return None if mpi in MPIS_WITH_TCP else "it cannot be told to use TCP on one host"
        if self.transport == "ofi":
            return "it would use shared memory where Plait uses libfabric"
        if (self.hosts or 1) > 1:
            return "it would use shared memory between simulated hosts; add --transport tcp"
        return None


def choose_network(transport: str | None, hosts: int | None, ranks: int) -> BenchNetwork:
    """PLAIT_TRANSPORT counts as the option does, or Plait alone would follow it."""
    chosen = read_settings(transport=transport).transport
    check_hosts(hosts, ranks)
    if chosen == "shm" and (hosts or 1) > 1:
        raise ArgumentError("transport is 'shm'; allowed with --simulate-hosts: auto, tcp or ofi")
    return BenchNetwork(chosen, hosts)


def mpiexec_options(mpi: str, network: BenchNetwork, ranks: int) -> list[str]:
    if mpi != "Open MPI":
        return list(HYDRA_OPTIONS)
    parameters = {"btl": "self,sm"}
    if network.transport == "tcp":
        parameters = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo"}
    # Open MPI counts the machine's cores, not the usable ones, and would spin on a peer's time.
    if ranks > usable_cores():
        parameters["mpi_yield_when_idle"] = "1"
    options = ["--oversubscribe", "--allow-run-as-root"]
    return options + [word for pair in parameters.items() for word in ("--mca", *pair)]


def mpi_variables(mpi: str, network: BenchNetwork, mpiexec: Path) -> dict[str, str]:
    if network.transport != "tcp":
        return {"I_MPI_FABRICS": "shm"}
    if mpi == "MPICH":
        return LIBFABRIC_TCP | {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}
    if mpi == "Intel MPI":
        providers = mpiexec.parents[1] / "lib/libfabric"  # Its wheel does not find them by itself.
        found = {"FI_PROVIDER_PATH": str(providers)} if providers.is_dir() else {}
        # Whatever the fabric, its small collectives would go through shared memory.
        return LIBFABRIC_TCP | found | {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
    return {}

import os
import socket
import subprocess
from pathlib import Path

import pytest
from process_checks import eventually

import plait
from plait import ArgumentError
from plait._launch.launcher import rank_environments
from plait._runtime.bootstrap import inheritance, rendezvous
from plait._runtime.bootstrap.environment import SLURM_PORTS, LaunchEnvironment, read_launch

PLAIN = "RANK=1 WORLD_SIZE=3 MASTER_ADDR=alder MASTER_PORT=29400"
TORCHRUN = f"{PLAIN} LOCAL_WORLD_SIZE=3 TORCHELASTIC_RUN_ID=none TORCHELASTIC_USE_AGENT_STORE=True"
OPEN_MPI = (
    "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=5 OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_NAMESPACE=a@1"
)
HYDRA = "PMI_RANK=3 PMI_SIZE=6 MPI_LOCALNRANKS=6"
BY_PORT = "PMI_PORT=elm:4000 PMI_ID=1 MPI_LOCALNRANKS=2"
BATCH = "SLURM_JOB_ID=812 SLURM_PROCID=0 SLURM_NTASKS=16 SLURM_NODEID=0"
SRUN = (
    f"{BATCH} SLURM_STEP_ID=4 SLURM_PROCID=9 SLURM_STEP_NUM_TASKS=11 SLURM_NODEID=2 "
    "SLURM_STEP_NODELIST=n[08-09,15] SLURM_STEP_TASKS_PER_NODE=4(x2),3"
)
ALL_GIVEN = {"store": {}, "rank": 0, "size": 1}


@pytest.fixture
def read(monkeypatch):
    def read(assignments):
        monkeypatch.setattr(os, "environ", dict(each.split("=") for each in assignments.split()))
        return read_launch()

    return read


@pytest.mark.parametrize(
    ("variables", "launch"),
    [
        ("", LaunchEnvironment()),
        (BATCH, LaunchEnvironment()),
        (f"{BATCH} SLURM_STEP_ID=4294967290 SLURM_STEP_NODELIST=n08", LaunchEnvironment()),
        (PLAIN, LaunchEnvironment(1, 3, None, "alder", 29400)),
        (
            f"{PLAIN} PLAIT_JOB=j LOCAL_WORLD_SIZE=2",
            LaunchEnvironment(1, 3, 2, "alder", 29400, "j"),
        ),
        (OPEN_MPI, LaunchEnvironment(2, 5, 4, job="ompi-a@1")),
        (f"{OPEN_MPI} MASTER_ADDR=b MASTER_PORT=7", LaunchEnvironment(2, 5, 4, "b", 7, "ompi-a@1")),
        (f"{HYDRA} I_MPI_HYDRA_UUID=u", LaunchEnvironment(3, 6, 6, job="hydra-u")),
        (f"{HYDRA} PMI_FD=99999", LaunchEnvironment(3, 6, 6)),
        (f"{BY_PORT} WORLD_SIZE=2", LaunchEnvironment(1, 2, 2, job="hydra-elm:4000")),
        (f"{BY_PORT} WORLD_SIZE=4", LaunchEnvironment(1, 4)),
        (f"{BY_PORT} {PLAIN}", LaunchEnvironment(1, 3, None, "alder", 29400)),
        ("PMIX_RANK=0", LaunchEnvironment()),
        ("PALS_RANKID=0 WORLD_SIZE=2", LaunchEnvironment(0, 2)),
        (f"{BATCH} SLURM_STEP_ID=4294967290 PMIX_RANK=1", LaunchEnvironment()),
    ],
)
def test_each_launcher(read, variables, launch):
    assert read(variables) == launch


@pytest.mark.parametrize("inner", [PLAIN, TORCHRUN, OPEN_MPI, HYDRA])
@pytest.mark.parametrize("outer", [BATCH, SRUN])
def test_the_innermost_launcher_wins(read, outer, inner):
    assert read(f"{outer} {inner}") == read(inner)


def test_srun(read):
    launch = read(SRUN)
    assert launch._replace(port=None) == LaunchEnvironment(9, 11, 3, "n08", None, "slurm-812.4")
    assert read(f"{SRUN} PMI_RANK=9 PMI_SIZE=11") == launch == read(f"{SRUN} WORLD_SIZE=11")
    assert read(f"{SRUN} RANK=0 MASTER_PORT=5") == launch._replace(rank=0, port=5)
    ports = {
        read(f"{SRUN} SLURM_JOB_ID={job} SLURM_STEP_ID={step}").port
        for job in range(800, 820)
        for step in range(20)
    }
    assert len(ports) == 400
    assert ports <= set(SLURM_PORTS)


@pytest.mark.parametrize(
    ("hosts", "address", "local_size"),
    [
        ("alder,birch,cedar", "alder", 3),
        ("r[2-3]n[007,010-012],m1", "r2n007", 3),
        ("gpu-a.example,n[1-2]", "gpu-a.example", 3),
        ("n[1,5,7]", "n1", 3),
        ("alder", "127.0.0.1", 11),
        ("n[07]", "127.0.0.1", 11),
    ],
)
def test_rank_0_is_on_the_first_host_of_the_step(read, hosts, address, local_size):
    launch = read(f"{SRUN} SLURM_STEP_NODELIST={hosts}")
    assert (launch.address, launch.local_size) == (address, local_size)


def test_torchrun_jobs_differ_by_port_and_on_one_node_by_attempt(read):
    assert read(TORCHRUN).has_agent_store
    assert not read(f"{TORCHRUN} TORCHELASTIC_USE_AGENT_STORE=False").has_agent_store
    changes = ["", "MASTER_PORT=29401", "TORCHELASTIC_RESTART_COUNT=1", "TORCHELASTIC_RUN_ID=x"]
    assert len({read(f"{TORCHRUN} {change}").job for change in changes}) == 4
    node = f"{TORCHRUN} LOCAL_WORLD_SIZE=2 TORCHELASTIC_RESTART_COUNT="
    assert read(f"{node}0").job == read(f"{node}1").job


def test_mpich_jobs_are_named_after_the_process_that_started_them(read):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert read(f"{HYDRA} PMI_FD={ours.fileno()}").job == f"hydra-{os.getpid()}"
        assert read(f"{HYDRA} PMI_FD={ours.fileno()} MPI_LOCALNRANKS=3").job == ""
        ours.send(b"open")
        assert theirs.recv(4) == b"open"


def test_simulated_hosts_under_torchrun_are_a_job_of_their_own_on_one_machine(read, monkeypatch):
    read(TORCHRUN)
    environment = rank_environments(5, hosts=2)[4]
    monkeypatch.setattr(os, "environ", environment)
    port, job = int(environment["MASTER_PORT"]), environment["PLAIT_JOB"]
    assert read_launch() == LaunchEnvironment(
        4, 5, 5, "127.0.0.1", port, job, has_agent_store=False
    )


@pytest.mark.parametrize(
    ("variable", "value", "arguments"),
    [
        ("WORLD_SIZE", "1", {"rank": 0}),
        ("RANK", "0", {"size": 1}),
        ("RANK", "5", {"store": {}, "rank": 0, "size": 1}),
    ],
)
def test_arguments_of_init_bounce_buffer_for_unset_variables(
    monkeypatch, variable, value, arguments
):
    monkeypatch.setattr(os, "environ", {variable: value})
    with plait.init(**arguments) as comm:
        assert (comm.rank, comm.size) == (0, 1)


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [
        ("RANK=1500 WORLD_SIZE=2048", ALL_GIVEN),
        ("RANK=-1 WORLD_SIZE=-1 MASTER_PORT=0", ALL_GIVEN),
        (f"{TORCHRUN} RANK=0 WORLD_SIZE=1", ALL_GIVEN),
        (BY_PORT, ALL_GIVEN),
        (f"{SRUN} SLURM_STEP_NODELIST=n[1-", ALL_GIVEN),
        ("OMPI_COMM_WORLD_SIZE=4096", ALL_GIVEN),
        ("RANK=0 WORLD_SIZE=1 MASTER_PORT=tcp://elm:1 LOCAL_WORLD_SIZE=8", {"store": {}}),
        ("RANK=-1 WORLD_SIZE=1", {"store": {}, "rank": 0}),
        (f"{TORCHRUN} RANK=0 WORLD_SIZE=-1", {"store": {}, "size": 1}),
        ("RANK=-1 WORLD_SIZE=-1 MASTER_PORT=0", {"rank": 0, "size": 1}),
    ],
)
def test_init_ignores_variables_that_it_does_not_need(monkeypatch, variables, arguments):
    monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
    with plait.init(**arguments) as comm:
        assert (comm.rank, comm.size) == (0, 1)


@pytest.mark.parametrize("outer", [PLAIN, f"{PLAIN} PLAIT_JOB=j", TORCHRUN, OPEN_MPI, HYDRA, SRUN])
def test_variables_belong_to_the_process_that_has_joined(read, monkeypatch, outer):
    launch = read(outer)
    inheritance.claim()
    assert read_launch() == launch
    monkeypatch.setattr(os, "getpid", lambda: 1)
    assert (read_launch().size, read_launch().is_subprocess) == (None, True)
    # A job that the rank starts is one of its own, even with a launcher that is listed later.
    os.environ.update(OMPI_COMM_WORLD_RANK="1", OMPI_COMM_WORLD_SIZE="2", PMIX_NAMESPACE="inner")
    os.environ.update(OMPI_COMM_WORLD_LOCAL_SIZE="2")
    for _ in range(2):
        inner = read_launch()
        assert (inner.rank, inner.size, inner.local_size, inner.job) == (1, 2, 2, "ompi-inner")
        inheritance.claim()


@pytest.mark.parametrize(
    ("command", "has_terminal", "size"),
    [(["sh"], True, None), (["sh"], False, 11), (["sh", "-c", "read x"], True, 11)],
)
def test_only_the_shell_of_srun_pty_is_a_world_of_one(read, command, has_terminal, size):
    ends = os.openpty() if has_terminal else os.pipe()[::-1]
    with subprocess.Popen(command, stdin=ends[1], stderr=subprocess.DEVNULL) as task:
        try:
            eventually(Path(f"/proc/{task.pid}/cmdline").read_bytes)
            variables = f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=4000 SLURM_TASK_PID={task.pid}"
            assert read(variables).size == read(f"{variables} PMI_RANK=0 PMI_SIZE=11").size == size
        finally:
            task.kill()
    for end in ends:
        os.close(end)


def test_a_task_that_is_alone_under_srun_pty_says_why(read, monkeypatch, capsys):
    read(f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=4 SLURM_STEP_NODELIST=n SLURM_JOB_ID={os.getpid()}")
    monkeypatch.setattr(rendezvous, "WARNING_SECONDS", 0)
    with pytest.raises(plait.StallError, match="under `srun --pty` only task 0"):
        plait.init(0.2)
    assert capsys.readouterr().err.count("srun --pty") == 1


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("RANK=0", "WORLD_SIZE is not set; allowed: an integer from 1 to 1024"),
        ("WORLD_SIZE=2", "RANK is not set; allowed: an integer from 0 to 1"),
        (f"{SRUN} WORLD_SIZE=2", "RANK is not set"),
        (f"{PLAIN} RANK=3", "RANK is 3; allowed: an integer from 0 to 2"),
        (f"{PLAIN} WORLD_SIZE=two", "WORLD_SIZE is 'two'; allowed: an integer from 1 to 1024"),
        (f"{PLAIN} MASTER_PORT=70000", "MASTER_PORT is 70000; allowed: an integer from 1 to 65535"),
        (f"{OPEN_MPI} OMPI_COMM_WORLD_RANK=-1", "OMPI_COMM_WORLD_RANK is -1; allowed"),
        (BY_PORT, "since PMI_ID is set, but Hydra with -pmi-port does not say how many ranks"),
        (f"{BY_PORT} PMI_ID=0", "WORLD_SIZE is not set"),
        (f"{SRUN} {BY_PORT}", "-pmi-port"),
        ("PMIX_RANK=1", "since PMIX_RANK is set, but a PMIx launcher does not say"),
        ("PMI_SIZE=2", "PMI_RANK is not set; allowed"),
        (f"{SRUN} SLURM_STEP_NODELIST=n[1-", "SLURM_STEP_NODELIST is 'n[1-'; allowed"),
        (f"{SRUN} SLURM_STEP_TASKS_PER_NODE=4x3", "SLURM_STEP_TASKS_PER_NODE is '4x3'; allowed"),
        (f"{SRUN} SLURM_NODEID=3", "covers node 3"),
    ],
)
def test_bad_values_are_named(read, variables, message):
    with pytest.raises(ArgumentError) as caught:
        read(variables)
    assert message in str(caught.value)

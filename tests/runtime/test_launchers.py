"""Whole jobs under each launcher: on one host, and on two that are network namespaces."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
from namespaces import two_hosts

from plait._bench.network import BenchNetwork
from plait._bench.targets import find_mpi

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
MPI_ENVIRONMENTS = list(filter(None, os.environ.get("PLAIT_BENCH_MPI", "").split(":")))
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")

ARRAY_BYTES = 4 << 20
# Checks some calls, and reports its rank, its size and the TCP sockets that Plait has open.
PROGRAM = f"""
import json, os, socket, sys
import numpy as np
import plait

def tcp_sockets():
    found = {{}}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            each = socket.socket(fileno=descriptor)
        except OSError:
            continue
        if each.family != socket.AF_UNIX:
            found[descriptor] = each.getsockname()[:2]
        each.detach()
    return found

inherited = tcp_sockets()
with plait.init() as comm:
    rank, size = comm.rank, comm.size
    steps = np.arange({ARRAY_BYTES} // 8)
    assert (comm.all_reduce(steps * (rank + 1)) == steps * size * (size + 1) // 2).all()
    assert comm.all_gather_object(rank) == list(range(size))
    got = np.zeros(1, int)
    right, left = (rank + 1) % size, (rank - 1) % size
    comm.batch_send_recv([plait.Send(np.array([rank]), right), plait.Recv(got, left)])
    assert got[0] == left
    sockets = [name for key, name in tcp_sockets().items() if key not in inherited]
    comm.barrier()
    if "fail-once" in sys.argv and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        sys.exit(1)
os.write(1, (json.dumps({{"rank": rank, "size": size, "sockets": sockets}}) + "\\n").encode())
"""
ENDLESS = """
import numpy as np
import plait

comm = plait.init()
comm.barrier()
print("running", flush=True)
while True:
    comm.all_reduce(np.zeros(1000))
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path / "program.py"


@pytest.fixture
def hosts():
    with two_hosts() as pair:
        yield pair


@pytest.fixture
def start():
    def stop(process):
        process.terminate()  # Not SIGKILL: a launcher must end its ranks.
        process.communicate(timeout=60)

    def start(*command, **variables):
        given = {name: str(value) for name, value in variables.items()}
        environment = os.environ | {"PLAIT_TIMEOUT": "40"} | given
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, text=True, **pipes
        )
        started.callback(stop, process)
        return process

    with ExitStack() as started:
        yield start


@pytest.fixture
def start_on(start, script, hosts):
    """Starts a rank with the four plain variables."""

    def start_on(host, rank, size, program=(script,), **variables):
        plain = {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": hosts[0].address()}
        command = [*hosts[host].prefix, sys.executable, *program]
        return start(*command, **plain, MASTER_PORT=29500, **variables)

    return start_on


def succeed(size, *processes):
    """Wait for a job that must go well, and return each rank's TCP sockets."""
    outputs = [process.communicate(timeout=120) for process in processes]
    assert not any(each.returncode for each in processes), "\n".join(err for _, err in outputs)
    reports = [json.loads(line) for out, _ in outputs for line in out.splitlines()]
    reports.sort(key=lambda report: report["rank"])
    assert [(each["rank"], each["size"]) for each in reports] == [(r, size) for r in range(size)]
    return [report["sockets"] for report in reports]


def fail(*processes):
    """Wait for processes that must fail, and return the last line of each."""
    errors = [process.communicate(timeout=60)[1] for process in processes]
    assert [process.returncode for process in processes] == [1] * len(processes), errors
    return [error.splitlines()[-1] for error in errors]


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def addresses(sockets):
    return {address for address, _ in sockets}


@needs_torch
def test_torchrun_on_one_host(start, script):
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}"]
    succeed(2, start(*TORCHRUN, "--nproc-per-node=2", *rendezvous, script))


@needs_torch
def test_standalone_torchrun_restarts_a_job(start, script):
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "--max-restarts=1"]
    succeed(2, start(*TORCHRUN, *options, script, "fail-once"))


@pytest.mark.parametrize("environment", MPI_ENVIRONMENTS)
def test_two_mpirun_jobs_at_once_need_no_variable(start, script, environment):
    mpiexec = find_mpi(Path(environment), BenchNetwork(), 3).mpiexec
    jobs = {size: start(*mpiexec, "-n", size, sys.executable, script) for size in (2, 3)}
    for size, job in jobs.items():
        assert succeed(size, job) == [[]] * size


def srun(rank, size, **more):
    job = {"SLURM_JOB_ID": os.getpid(), "SLURM_STEP_ID": 0, "SLURM_NTASKS": 64}
    return job | {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": size} | more


def test_two_srun_steps_on_one_host_need_no_variable(start, script):
    def start_rank(step, rank):
        variables = srun(rank, 2, SLURM_STEP_ID=step, SLURM_STEP_NODELIST="n07.invalid")
        return start(sys.executable, script, **variables)

    for ranks in [[start_rank(step, rank) for rank in (0, 1)] for step in (0, 1)]:
        assert succeed(2, *ranks) == [[], []]


def test_a_batch_script_is_a_world_of_one(start, script):
    succeed(1, start(sys.executable, script, SLURM_JOB_ID=5, SLURM_PROCID=0, SLURM_NTASKS=8))


FAMILY = """
import multiprocessing, os, subprocess, sys
import plait

def total(_=None):
    with plait.init(20) as comm:
        return comm.all_reduce(1)

def helper(**options):
    return int(subprocess.check_output([sys.executable, __file__, "helper"], **options))

if sys.argv[1] == "wrapper":
    sys.exit(subprocess.call([sys.executable, __file__, "rank"]))
if sys.argv[1] == "helper":
    sys.exit(print(total()))
early_pool, early_copy = multiprocessing.get_context("fork").Pool(1), dict(os.environ)
with plait.init() as comm, early_pool:
    found = [helper(), helper(env=early_copy), early_pool.apply(total)]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found.append(pool.apply(total))
print(*found, helper(), total(), plait.spawn(lambda comm: comm.size, 2)[0])
"""


@pytest.mark.parametrize(
    "variables",
    [
        lambda rank: {"RANK": rank, "WORLD_SIZE": 2, "PLAIT_JOB": os.getpid()},
        lambda rank: srun(rank, 2, SLURM_STEP_NODELIST="n07.invalid"),
    ],
    ids=["plain", "srun"],
)
def test_a_wrapper_passes_the_rank_on_and_the_rank_does_not(start, script, variables):
    script.write_text(FAMILY)
    for rank in [start(sys.executable, script, "wrapper", **variables(rank)) for rank in (0, 1)]:
        assert rank.communicate(timeout=120) == ("1 1 1 1 1 2 2\n", "")


@pytest.mark.parametrize(
    ("outer", "inner", "size"),
    [("RANK=0 WORLD_SIZE=1", "", 2), ("", "RANK=0 WORLD_SIZE=1", 1)],
    ids=["before", "after"],
)
def test_plain_variables_count_only_if_they_were_set_after_mpirun(start, outer, inner, size):
    program = "import os, plait; os.write(1, b'%d' % plait.init().all_reduce(1))"
    mpirun = f"""for rank in 0 1; do
        OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=$$ {inner} "$0" -c "$1" &
    done; wait"""
    job = start("env", *outer.split(), "sh", "-c", mpirun, sys.executable, program)
    assert job.communicate(timeout=60) == (f"{size}{size}", "")


def test_a_rank_table_gives_the_hosts_and_the_addresses(start, script, tmp_path):
    ports = free_ports(3)
    devices = [
        {"device_id": rank, "rank_id": rank, "device_ip": f"127.0.1.{rank + 1}", "host_port": port}
        for rank, port in enumerate(ports)
    ]
    servers = [
        {"server_id": "elm", "host_ip": "127.0.0.5", "device": devices[:2]},
        {"server_id": "oak", "device": devices[2:]},
    ]
    table = {"status": "completed", "version": "1.0", "server_count": 2, "server_list": servers}
    (tmp_path / "table.json").write_text(json.dumps(table))
    variables = {"WORLD_SIZE": 3, "PLAIT_RANK_TABLE": tmp_path / "table.json", "PLAIT_TOKEN": "t"}
    ranks = [start(sys.executable, script, RANK=rank, **variables) for rank in range(3)]
    sockets = succeed(3, *ranks)
    assert ["127.0.0.5", ports[1]] in sockets[1]
    assert ["127.0.1.3", ports[2]] in sockets[2]


@pytest.mark.parametrize("options", [["--bind"], ["--simulate-hosts", "2", "--bind"]])
def test_only_simulated_hosts_use_tcp_and_only_on_loopback(start, script, options):
    sockets = succeed(3, start(sys.executable, "-m", "plait", "run", "-n", 3, *options, script))
    expected = {"127.0.0.1"} if "--simulate-hosts" in options else set()
    assert list(map(addresses, sockets)) == [expected] * 3


@needs_torch
def test_torchrun_on_two_hosts_of_unequal_size_restarts_a_job(hosts, start, script):
    options = ["--nnodes=2", f"--master-addr={hosts[0].address()}", "--max-restarts=1"]
    agents = [
        start(*host.prefix, *TORCHRUN, *options, *own, script, "fail-once")
        for host, own in [
            (hosts[0], ["--node-rank=0", "--nproc-per-node=2"]),
            (hosts[1], ["--node-rank=1", "--nproc-per-node=1"]),
        ]
    ]
    succeed(3, *agents)
    assert hosts[1].sent("bytes", "front") > ARRAY_BYTES // 2


def test_plain_variables_on_two_hosts_whose_ranks_alternate(hosts, start_on):
    succeed(4, *[start_on(rank % 2, rank, 4, PLAIT_TOKEN="sesame") for rank in (3, 2, 1, 0)])
    assert hosts[1].sent("bytes", "front") > ARRAY_BYTES // 2 > hosts[1].sent("bytes", "back")


def test_srun_on_two_hosts(hosts, start, script):
    step = {
        "SLURM_STEP_NODELIST": hosts[0].address().removesuffix("1") + "[1-2]",
        "SLURM_STEP_TASKS_PER_NODE": "2,1",
        "PLAIT_TOKEN": "sesame",
    }
    ranks = [
        start(
            *hosts[node].prefix, sys.executable, script, **srun(rank, 3, SLURM_NODEID=node), **step
        )
        for rank, node in enumerate([0, 0, 1])
    ]
    succeed(3, *ranks)


def test_the_interface_that_is_named_carries_the_data(hosts, start_on):
    variables = {"PLAIT_TOKEN": "sesame", "PLAIT_INTERFACE": "back"}
    succeed(2, *[start_on(rank, rank, 2, **variables) for rank in (0, 1)])
    for host in hosts:
        assert host.sent("bytes", "back") > ARRAY_BYTES // 2 > host.sent("bytes", "front")


@pytest.mark.parametrize("tokens", [("", ""), ("sesame", "barley")], ids=["none", "wrong"])
def test_two_hosts_need_the_same_token(start_on, tokens):
    began = time.monotonic()
    ranks = [start_on(rank, rank, 2, PLAIT_TOKEN=tokens[rank], PLAIT_TIMEOUT=3) for rank in (0, 1)]
    leader, follower = fail(*ranks)
    assert time.monotonic() - began < 15
    assert re.match(r"plait\.\S*Error: .*(rank 1|PLAIT_TOKEN)", leader)
    assert re.match(r"plait\.\S*Error: .*PLAIT_TOKEN", follower)
    assert not re.search("sesame|barley", leader + follower)


def test_a_cut_link_is_reported_with_both_its_ends(hosts, start_on):
    variables = {"PLAIT_TOKEN": "sesame", "PLAIT_TIMEOUT": 4}
    ranks = [start_on(rank, rank, 2, ["-c", ENDLESS], **variables) for rank in (0, 1)]
    assert [rank.stdout.readline() for rank in ranks] == ["running\n"] * 2
    hosts[1].switch("front", "down")
    cut = time.monotonic()
    errors = fail(*ranks)
    assert time.monotonic() - cut < 10
    for error in errors:
        assert re.match(r"plait\.\S*(PeerLost|Stall)Error", error)
        assert "rank 0" in error
        assert "rank 1" in error

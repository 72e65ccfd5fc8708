"""New processes that join a running job, and `plait run --keep-going`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from namespaces import two_hosts

import plait

EXAMPLE = Path(__file__).parents[2] / "examples/elastic_training.py"
STORE = """
    import pathlib, sys

    class Store:
        def set(self, key, value):
            file = pathlib.Path(sys.argv[1], key.replace("/", "-"))
            file.with_suffix(f".{os.getpid()}").write_bytes(value)
            file.with_suffix(f".{os.getpid()}").rename(file)

        def get(self, key):
            return pathlib.Path(sys.argv[1], key.replace("/", "-")).read_bytes()
"""
MEMBER = """
    import os, plait

    name, store = os.environ["NAME"], {"store": Store()} if os.environ["BY"] == "store" else {}
    if name == "new":
        comm = plait.init(60, join=True, **store)
    else:
        comm = plait.init(60, rank=int(name), size=3, **store)
        if name == "0":
            os._exit(0)
        comm = comm.shrink().grow(4)
    print(*comm.all_gather_object(name), comm.agree(True), comm.shrink().all_reduce(1))
"""


def run(folder, program, *options):
    (script := folder / "script.py").write_text(textwrap.dedent(program))
    command = [sys.executable, "-m", "plait", "run", *options, script]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("by", ["variables", "store"])
def test_newcomers_on_two_hosts_join_after_rank_0_has_died(by, tmp_path):
    with two_hosts() as hosts:
        environment = os.environ | {"BY": by, "PLAIT_INTERFACE": "front"}
        if by == "variables":
            address = {"MASTER_ADDR": hosts[0].address(), "MASTER_PORT": "29500"}
            environment |= address | {"PLAIT_TOKEN": "a secret"}
        command = [sys.executable, "-c", textwrap.dedent(STORE + MEMBER), tmp_path]
        processes = [
            subprocess.Popen(
                hosts[host].prefix + command,
                env=environment | {"NAME": name},
                stdout=subprocess.PIPE,
                text=True,
            )
            for name, host in [("new", 0), ("new", 1), ("0", 0), ("1", 0), ("2", 1)]
        ]
        outputs = [each.communicate()[0] for each in processes]
    assert sorted(outputs) == ["", *["1 2 new new True 4\n"] * 4]


@pytest.mark.usefixtures("forked_ranks")
def test_growing_with_nobody_waiting():
    def body(comm):
        assert comm.grow() is comm.grow(2) is comm.grow(1) is comm
        with pytest.raises(plait.ArgumentError, match="cannot grow"):
            comm.split(0).grow()
        comm.timeout = 1
        with pytest.raises(plait.StallError, match="has 2 of 3 ranks"):
            comm.grow(3)
        return comm.all_reduce(1)

    assert plait.spawn(body, 2) == [2, 2]


def test_joining_no_job(monkeypatch):
    monkeypatch.setenv("PLAIT_OWNERS", "")  # so that it is put back
    with pytest.raises(plait.ArgumentError, match="no job is named"):
        plait.init(join=True)
    with pytest.raises(plait.StallError, match=r"must call comm\.grow"):
        plait.init(0.2, join=True, store={})


def test_a_newcomer_that_dies_or_does_not_fit_leaves_the_job_as_it_is(tmp_path):
    program = """
        import os, subprocess, sys, time, plait

        DIES = "import plait._runtime.grow as g, os; g._meet = lambda *_: os._exit(0); "
        comm = plait.init()
        for first, variables in ((DIES, {}), ("", {"PLAIT_BUFFER_SIZE": "1M"})):
            command = [sys.executable, "-c", first + "import plait; plait.init(join=True)"]
            child = comm.rank or subprocess.Popen(command, env=os.environ | variables)
            while comm.broadcast_object(comm.rank or child.poll(), 0) is None:
                assert comm.grow() is comm
                time.sleep(0.01)
        print(comm.all_reduce(1))
    """
    result = run(tmp_path, program, "-n", "2")
    assert (result.stdout, result.returncode) == ("2\n2\n", 0)
    assert "MismatchError: ranks must start with the same buffer_size" in result.stderr


SURVIVES = """
    import os, time, plait

    comm = plait.init()
    if comm.rank == 1:
        {death}
    try:
        comm.barrier()
    except plait.PeerLostError:
        comm = comm.shrink()
    time.sleep({seconds})
    print(comm.all_reduce(1))
    {ending}
"""


@pytest.mark.parametrize(
    ("death", "seconds", "ending", "option", "status"),
    [
        ("os.kill(os.getpid(), 9)", 2.5, "", "--keep-going", 0),
        ("raise KeyError('a fault')", 0, "", "--keep-going", 0),
        ("os._exit(3)", 0, "", "--respawn=1", 0),  # The replacement is never admitted.
        ("os._exit(3)", 0, "assert comm.rank, 'a wrong result'", "--keep-going", 1),
        ("os._exit(3)", 0, "os._exit(3)", "--respawn=5", 1),
    ],
)
def test_keep_going(tmp_path, death, seconds, ending, option, status):
    program = SURVIVES.format(death=death, seconds=seconds, ending=ending)
    result = run(tmp_path, program, "-n", "3", option)
    assert (result.stdout, result.returncode) == ("2\n2\n", status)
    assert "plait: the process started as rank 1 " in result.stderr
    assert "plait: 2 of 3 ranks go on, without rank 1" in result.stderr
    assert ("failed first" in result.stderr) == bool(status)


def test_the_example_trains_as_if_undisturbed(tmp_path):
    result = run(tmp_path, EXAMPLE.read_text(), "-n", "3", "--respawn", "10")
    assert result.stderr.count("has joined as rank 2 of 3") >= 2
    alone = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert (result.stdout, result.returncode) == (alone, 0)

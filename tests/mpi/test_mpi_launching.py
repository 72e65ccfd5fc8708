"""The switch, and how a job ends."""

import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from mpi_ranks import launch

REPLACE = ("--replace", "mpi4py", "-n", "3")
HAS_MPI4PY = find_spec("mpi4py") is not None
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
OPEN_MPI = [MPIEXEC, "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm", "-n", "3"]

needs_open_mpi = pytest.mark.skipif(not (HAS_MPI4PY and MPIEXEC), reason="needs mpi4py and openmpi")

HELLO = """
    import mpi4py
    mpi4py.rc(initialize=False, thread_level="funneled")
    from mpi4py import MPI
    import mpi4py.MPI, plait.MPI
    assert MPI is mpi4py.MPI is plait.MPI and not MPI.Is_initialized()
    MPI.Init()
    total = MPI.COMM_WORLD.reduce(1)
    if total:
        print(MPI.get_vendor()[0], total)
"""


def test_the_switch(tmp_path):
    result = launch(tmp_path, HELLO, *REPLACE)
    assert (result.stdout, result.stderr, result.returncode) == ("Plait 3\n", "", 0)


def test_the_switch_under_torchrun(tmp_path):
    pytest.importorskip("torch")
    torchrun = "torch.distributed.run --standalone --nproc-per-node 2"
    assert launch(tmp_path, HELLO, launcher=torchrun, PLAIT_REPLACE="MPI4Py").stdout == "Plait 2\n"


@needs_open_mpi
def test_the_switch_under_mpirun(tmp_path):
    launch(tmp_path, HELLO, *REPLACE)
    command = [*OPEN_MPI, "-x", "PLAIT_REPLACE=mpi4py", sys.executable, tmp_path / "script.py"]
    assert subprocess.check_output(command, text=True) == "Plait 3\n"


@needs_open_mpi
@pytest.mark.parametrize("hosts", ["1", "2"])
def test_random_calls_give_what_open_mpi_gives(hosts):
    program = [Path(__file__).with_name("random_program.py"), "150" if hosts == "1" else "42"]
    ours = [sys.executable, "-m", "plait", "run", *REPLACE, "--simulate-hosts", hosts, *program]
    theirs = [*OPEN_MPI, sys.executable, *program]
    found, expected = (subprocess.check_output(it).splitlines() for it in (ours, theirs))
    assert found == expected
    assert len(found) > 2000


@pytest.mark.skipif(not HAS_MPI4PY, reason="needs mpi4py")
@pytest.mark.parametrize("executor", ["MPICommExecutor", "MPIPoolExecutor"])
def test_futures(executor, tmp_path):
    program = f"""
        from mpi4py.futures import {executor}
        if __name__ == "__main__":
            with {executor}() as pool:
                if pool:
                    print(sum(pool.map(pow, range(100), [2] * 100)))
    """
    runner = ("python", "-m", "mpi4py.futures") if executor == "MPIPoolExecutor" else ()
    result = launch(tmp_path, program, *REPLACE, *runner)
    assert (result.stdout, result.returncode) == ("328350\n", 0), result.stderr


@pytest.mark.skipif(HAS_MPI4PY, reason="needs mpi4py to be absent")
def test_the_rest_of_mpi4py_is_named_when_it_is_absent(tmp_path):
    assert (
        "`pip install mpi4py` brings" in launch(tmp_path, "import mpi4py.futures", *REPLACE).stderr
    )


ENDING = """
    import atexit, time
    from plait import MPI
    comm = MPI.COMM_WORLD
    print("before")
    comm.Barrier()
    if comm.rank == 1:
        atexit.register(print, "handler")
        {}
    try:
        comm.Dup().Barrier() if comm.rank else time.sleep(50)
    finally:
        print("after")
"""


@pytest.mark.parametrize(("code", "hosts"), [(7, "1"), (0, "1"), (2, "3")])
def test_abort_ends_every_rank_with_its_code(code, hosts, tmp_path):
    began = time.monotonic()
    program = ENDING.format(f"MPI.COMM_SELF.Abort({code})")
    result = launch(tmp_path, program, "-n", "3", "--simulate-hosts", hosts)
    assert time.monotonic() - began < 40
    assert (result.returncode, result.stdout) == (code, "before\n" * 3)
    assert result.stderr == f"plait: rank 1 aborts the job with code {code}: it called Abort\n"


def test_an_uncaught_exception_ends_every_rank(tmp_path):
    result = launch(tmp_path, ENDING.format("1 / 0"), "-n", "3")
    assert result.returncode == 1
    assert sorted(result.stdout.split()) == ["before"] * 3 + ["handler"]
    assert result.stderr.count("Traceback") == 1
    assert "rank 1 failed first: it raised ZeroDivisionError" in result.stderr


def test_a_mismatch_in_a_call_that_ran_ahead_fails_the_job(tmp_path):
    program = """
        from plait import MPI
        MPI.COMM_WORLD.bcast(None, root=MPI.COMM_WORLD.rank)
    """
    result = launch(tmp_path, program, "-n", "2")
    assert result.returncode == 1
    assert "rank 1 has root 1" in result.stderr

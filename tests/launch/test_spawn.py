import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import numpy as np
import pytest
from process_checks import alive, eventually

import plait


class NeedsTwo(Exception):
    def __init__(self, left, right):
        super().__init__(f"{left} against {right}")
        self.left = left


def run_python(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=60, cwd=cwd
    )


def test_closure_gets_arguments_and_results_come_in_rank_order():
    offset = 100
    results = plait.spawn(
        lambda comm, step: (offset + step * comm.rank, comm.all_reduce(comm.rank)), 3, 10
    )
    assert results == [(100, 3), (110, 3), (120, 3)]


def test_large_arguments_and_results():
    data = np.arange(4 << 20)
    results = plait.spawn(lambda comm, data: data + comm.rank, 2, data)
    for rank, result in enumerate(results):
        assert np.array_equal(result, data + rank)
        assert result.flags.writeable


def test_concurrent_jobs_from_threads_stay_apart_and_leak_no_descriptor():
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(2) as pool:
        jobs = pool.map(lambda n: plait.spawn(lambda comm: comm.all_reduce(n), 2), [1, 10])
    assert list(jobs) == [[2, 2], [20, 20]]
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_output_reaches_a_text_only_stdout_as_in_a_notebook():
    with redirect_stdout(io.StringIO()) as output:
        plait.spawn(lambda comm: print("héllo", comm.rank), 2)
    assert sorted(output.getvalue().splitlines()) == ["héllo 0", "héllo 1"]


def test_the_root_cause_is_raised_with_its_rank_and_traceback():
    def fail_on_last_rank(comm):
        if comm.rank == 2:
            raise KeyError("the cause")
        try:
            comm.barrier()
        except plait.PeerLostError as error:
            raise RuntimeError("a consequence") from error

    with pytest.raises(KeyError, match="the cause") as caught:
        plait.spawn(fail_on_last_rank, 3)
    assert "rank 2" in caught.value.__notes__[0]
    assert "in fail_on_last_rank" in str(caught.value.__cause__)


def test_an_exception_with_its_own_constructor_keeps_type_and_state():
    def fail(comm):
        raise NeedsTwo(1, 2)

    with pytest.raises(NeedsTwo, match="1 against 2") as caught:
        plait.spawn(fail, 1)
    assert caught.value.left == 1


def test_an_exception_that_cannot_be_pickled_keeps_type_and_message():
    def fail(comm):
        error = LookupError("holds a lock")
        error.lock = threading.Lock()
        threading.Thread(target=time.sleep, args=(600,)).start()
        raise error

    with pytest.raises(LookupError, match="holds a lock"):
        plait.spawn(fail, 1)


@pytest.mark.parametrize(
    ("leave", "how"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed by SIGKILL"),
        (lambda: os._exit(0), "exited with status 0"),
        (lambda: sys.exit(3), "left without a result"),
    ],
)
def test_a_rank_that_leaves_is_named(leave, how):
    with pytest.raises(plait.PeerLostError, match=f"^rank 2 {how}"):
        plait.spawn(lambda comm: leave() if comm.rank == 2 else comm.barrier(), 3)


def test_a_failure_stops_busy_ranks_and_their_children(tmp_path):
    def work(comm):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        (tmp_path / str(child.pid)).touch()
        (tmp_path / str(os.getpid())).touch()
        comm.barrier()
        return 1 / comm.rank + time.sleep(600)

    with pytest.raises(ZeroDivisionError):
        plait.spawn(work, 2)
    pids = [int(path.name) for path in tmp_path.iterdir()]
    assert len(pids) == 4
    assert alive(pids) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ranks_end_with_their_parent(number):
    program = (
        "import os, time, plait; plait.spawn(lambda comm: (print(os.getpid()), time.sleep(600)), 2)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(number)
    assert eventually(lambda: not alive(pids))


def test_a_script_needs_no_guard_and_shares_its_path_and_classes(tmp_path):
    (tmp_path / "beside.py").write_text("def double(x):\n    return 2 * x\n")
    (tmp_path / "script.py").write_text(
        "import dataclasses, plait\n"
        "print('top')\n"
        "@dataclasses.dataclass\n"
        "class Box:\n"
        "    value: int\n"
        "def work(comm):\n"
        "    import beside\n"
        "    return Box(beside.double(comm.rank))\n"
        "print(plait.spawn(work, 2) == [Box(0), Box(2)])\n"
    )
    assert run_python(tmp_path / "script.py").stdout == "top\nTrue\n"


def test_a_module_may_spawn_its_own_function_on_import(tmp_path):
    (tmp_path / "eager.py").write_text(
        "import plait\ndef work(comm):\n    return comm.size\nprint(plait.spawn(work, 1))\n"
    )
    assert run_python("-c", "import eager", cwd=tmp_path).stdout == "[1]\n"


def test_endless_spawning_is_refused(tmp_path):
    (tmp_path / "loop.py").write_text(
        "import plait\nplait.spawn(lambda comm: __import__('loop').__name__, 1)\n"
    )
    result = run_python(tmp_path / "loop.py")
    assert result.returncode == 1
    assert "calling plait.spawn again" in result.stderr


def test_a_result_that_cannot_travel_is_explained():
    with pytest.raises(plait.PlaitError, match="returned a lock that cannot be pickled"):
        plait.spawn(lambda comm: threading.Lock(), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((print, 0), "ranks is 0; allowed"),
        ((print, 2.0), r"ranks is 2\.0; allowed"),
        ((print, 100_000), "ranks is 100000; allowed"),
        ((print, True), "ranks is True; allowed"),
        ((2, print), "function is 2; allowed"),
        ((print, 1, threading.Lock()), "args is .*allowed.*lock"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(plait.ArgumentError, match=message):
        plait.spawn(*arguments)

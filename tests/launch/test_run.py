import os
import pty
import signal
import socket
import subprocess
import sys
import textwrap

import pytest
from process_checks import alive, eventually, state

from plait._util.hardware import usable_cores

PLAIT = [sys.executable, "-m", "plait"]
PRELUDE = "import os, signal, subprocess, sys, time\nrank = int(os.environ['RANK'])\n"
FAMILY = """
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(os.getpid(), child.pid)
    time.sleep(600)
"""


@pytest.fixture
def command(tmp_path):
    def command(ranks, source, *arguments, options=()):
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        return [*PLAIT, "run", "-n", str(ranks), *options, script, *arguments]

    return command


@pytest.fixture
def start():
    started = []

    def start(command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **pipes | options))
        return started[-1]

    yield start
    for launcher in started:
        with launcher:
            launcher.kill()


def finish(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def read_pids(launcher, ranks):
    return [int(pid) for _ in range(ranks) for pid in launcher.stdout.readline().split()]


def test_ranks_get_their_environment_and_the_arguments_after_the_script(command):
    source = """
        names = "LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE MASTER_ADDR MASTER_PORT PLAIT_JOB"
        print(rank, *(os.environ[name] for name in names.split()), *sys.argv[1:])
    """
    stale = os.environ | {"PLAIT_JOB": "stale", "RANK": "7"}
    result = finish(command(2, source, "-n", "5", "--help", "--", "-m"), env=stale)
    assert (result.returncode, result.stderr) == (0, "")
    first, second = sorted(line.split() for line in result.stdout.splitlines())
    assert first[:5] == ["0", "0", "2", "2", "127.0.0.1"]
    assert second == ["1", "1", *first[2:]]
    assert first[6] != "stale"
    assert first[7:] == ["-n", "5", "--help", "--", "-m"]
    with socket.socket() as server:
        server.bind(("127.0.0.1", int(first[5])))


def test_simulated_hosts_hold_consecutive_ranks(command):
    source = """
        names = "PLAIT_HOST LOCAL_RANK LOCAL_WORLD_SIZE WORLD_SIZE"
        print(rank, *(os.environ[name] for name in names.split()))
    """
    result = finish(command(5, source, options=["--simulate-hosts", "3"]))
    assert sorted(result.stdout.splitlines()) == [
        "0 host0 0 2 5",
        "1 host0 1 2 5",
        "2 host1 0 2 5",
        "3 host1 1 2 5",
        "4 host2 0 1 5",
    ]
    refusal = finish(command(2, source, options=["--simulate-hosts", "3"]))
    assert refusal.returncode == 2
    assert "--simulate-hosts is 3; allowed: an integer from 1 to 2" in refusal.stderr


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("ranks", "given", "shares", "threads"),
    [(1, "", [[0, 1]], "2"), (2, "", [[0], [1]], "1"), (4, "7", [[0], [0], [1], [1]], "7")],
)
def test_bind_pins_ranks_and_sets_their_threads(command, ranks, given, shares, threads):
    cores = sorted(os.sched_getaffinity(0))[:2]
    source = "print(rank, sorted(os.sched_getaffinity(0)), os.environ['OMP_NUM_THREADS'])"
    result = finish(
        command(ranks, source, options=["--bind"]),
        env=os.environ | {"OMP_NUM_THREADS": given},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    assert sorted(result.stdout.splitlines()) == [
        f"{rank} {[cores[index] for index in share]} {threads}" for rank, share in enumerate(shares)
    ]


def test_a_module_runs_a_collective(tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, plait\nprint(plait.init().all_reduce(int(sys.argv[2])))\n"
    )
    result = finish([*PLAIT, "run", "-n", "3", "-m", "job", "-n", "5"], cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "15\n" * 3)


@pytest.mark.parametrize(
    "words",
    [
        ["-np", "2", "python", "job.py"],
        ["--np=2", "python3", "-u", "-m", "job"],
        ["-n2", sys.executable, "job.py"],
    ],
)
def test_mpiruns_way_of_writing_it(tmp_path, words):
    (tmp_path / "job.py").write_text(
        "import os, sys\nprint(os.environ['WORLD_SIZE'], sys.argv[1:])"
    )
    result = finish(
        [*PLAIT, "run", *words, "-np", "5"], cwd=tmp_path, env=os.environ | {"PATH": ""}
    )
    assert (result.returncode, result.stdout) == (0, "2 ['-np', '5']\n" * 2)


def test_only_rank_0_reads_stdin(command):
    source = "time.sleep(0.2 * (rank == 0)); print(rank, repr(sys.stdin.read()))"
    result = finish(command(2, source), input="text")
    assert sorted(result.stdout.splitlines()) == ["0 'text'", "1 ''"]


def test_a_prompt_shows_at_once_and_a_terminal_can_answer(command, start):
    keyboard, terminal = pty.openpty()
    launcher = start(command(1, "print(input('name? ').upper())"), stdin=terminal)
    assert launcher.stdout.read(6) == "name? "
    os.write(keyboard, b"ada\n")
    assert launcher.communicate()[0] == "ADA\n"
    os.close(keyboard)
    os.close(terminal)


def test_lines_are_whole_and_none_is_lost(command):
    source = """
        for line in range(30):
            for piece in range(10):
                os.write(1 + rank % 2, str(rank).encode() * 9000)
            time.sleep(0.3 * (line == 10))
            os.write(1 + rank % 2, b"\\n")
        print("end", rank, end="")
    """
    result = subprocess.run(command(3, source), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    expected = [digit * 90000 for digit in "012"] * 30 + ["end 0", "end 1", "end 2"]
    assert sorted(result.stdout.decode().splitlines()) == sorted(expected)


@pytest.mark.parametrize(
    ("failure", "how"),
    [
        ("raise KeyError('[red]cause')", "raised KeyError: '[red]cause'"),
        ("sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "was killed by SIGKILL (signal 9)"),
    ],
)
def test_the_cause_is_named_though_its_peers_exit_first(command, failure, how):
    source = f"""
        import atexit
        if rank == 2:
            atexit.register(time.sleep, 0.7)
        import plait
        comm = plait.init()
        comm.barrier()
        if rank == 2:
            atexit.register(comm.abort)
            {failure}
        comm.barrier()
    """
    result = finish(command(3, source))
    assert result.returncode == 1
    assert result.stderr.count("PeerLostError: ") == 2
    assert result.stderr.splitlines()[-1] == f"plait: rank 2 failed first: it {how}"


def test_a_failure_stops_the_others_even_one_that_ignores_sigterm(command, start):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: print("ignored"))
        print(os.getpid())
        if rank == 0:
            sys.exit(int(input()))
        time.sleep(600)
    """
    launcher = start(command(2, source))
    pids = read_pids(launcher, 2)
    stdout, stderr = launcher.communicate("4\n", timeout=60)
    assert (launcher.returncode, stdout) == (1, "ignored\n")
    assert stderr == "plait: rank 0 failed first: it exited with status 4\n"
    assert alive(pids) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_ranks_and_their_children(command, start, number):
    launcher = start(command(2, FAMILY), process_group=0)
    pids = read_pids(launcher, 2)
    os.killpg(launcher.pid, number)
    _, stderr = launcher.communicate(timeout=60)
    assert launcher.returncode == 128 + number
    assert stderr.splitlines()[-1] == f"plait: stopped by {number.name}"
    assert stderr.count("KeyboardInterrupt") == (2 if number == signal.SIGINT else 0)
    assert alive(pids) == []


def test_nothing_outlives_a_killed_launcher(command, start):
    launcher = start(command(2, FAMILY), process_group=0)
    pids = read_pids(launcher, 2)
    assert len(alive(pids)) == 4
    os.killpg(launcher.pid, signal.SIGKILL)
    assert eventually(lambda: not alive(pids))


def test_a_child_left_by_a_successful_rank_is_ended(command):
    result = finish(command(1, FAMILY.replace("time.sleep(600)", "")))
    assert result.returncode == 0
    assert alive([int(result.stdout.split()[1])]) == []


def test_suspending_the_launcher_suspends_the_ranks(command, start):
    launcher = start(command(1, "print(os.getpid()); print(input())"))
    (pid,) = read_pids(launcher, 1)
    launcher.send_signal(signal.SIGTSTP)
    assert eventually(lambda: state(pid) == state(launcher.pid) == "T")
    launcher.send_signal(signal.SIGCONT)
    assert launcher.communicate("awake\n", timeout=60) == ("awake\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", "2", "[/absent].py"], "SCRIPT is '[/absent].py'; allowed"),
        (["-n", "2", "-m", "absent_module"], "the module is 'absent_module'; allowed"),
        (["-n", "2", "-m", "__main__"], "the module is '__main__'; allowed"),
        (["-np", "2", "python", "absent.py"], "SCRIPT is 'absent.py'; allowed"),
        (["-np", "2", "python"], "nothing follows 'python'; allowed"),
        (["-np", "2", "/absent/python", __file__], "the Python is '/absent/python'; allowed"),
        (["-n", "0", __file__], "Invalid value"),
        ([__file__], "Missing option"),
    ],
)
def test_wrong_usage(arguments, message):
    result = finish([*PLAIT, "run", *arguments])
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr

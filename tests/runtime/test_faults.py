"""Ranks that die, stop or are interrupted. No launcher stands by to end the survivors."""

import json
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
from forked import Forked

PROGRAM = """
import contextlib, json, os, signal, socket, sys, time
import numpy as np
import plait

def say(**facts):
    print(json.dumps(facts | {"at": time.monotonic()}), flush=True)

comm = plait.init()
rank, x = comm.rank, np.ones(1000)
for _ in range(20):
    comm.all_reduce(x.copy())
say(ready=True)
try:
%s
except (plait.PlaitError, KeyboardInterrupt) as error:
    say(error=type(error).__name__, text=str(error))
    try:
        comm.barrier()
    except plait.PlaitError:
        comm.close()
        say(refused=True)
"""
# Long enough for a loaded machine; the timeout that it must beat is 60 s.
PROMPT_SECONDS = 10


class Rank(Forked):
    def __init__(self, program, environment, quiet):
        reader, writer = os.pipe()
        self.stdout = os.fdopen(reader, "rb")
        with os.fdopen(writer, "wb"), Path(os.devnull).open("wb") as null:
            outputs = {1: writer, 2: null.fileno() if quiet else 2}
            super().__init__([sys.executable, "-c", program], environment, outputs)

    def hear(self):
        return json.loads(self.stdout.readline())

    def fails_with(self, kind, culprit, innocent=()):
        facts = self.hear()
        assert facts.get("error") == kind, facts
        assert f"rank {culprit}" in facts["text"]
        assert not any(f"rank {rank}" in facts["text"] for rank in innocent), facts
        assert self.hear()["refused"]
        return facts


@pytest.fixture(params=["shm", "tcp"])
def start(request):
    started = []

    def start(size, body, timeout=60):
        program = PROGRAM % textwrap.indent(textwrap.dedent(body), "    ")
        variables = {
            "WORLD_SIZE": str(size),
            "PLAIT_JOB": os.urandom(8).hex(),
            "PLAIT_TIMEOUT": "60",
            "PLAIT_TRANSPORT": request.param,
        }
        if timeout != 60:  # start-up on a loaded machine gets the long one
            program = program.replace("plait.init()", f"plait.init() and plait.init({timeout})")
        ranks = [
            Rank(program, os.environ | variables | {"RANK": str(rank)}, quiet="raise" in body)
            for rank in range(size)
        ]
        started.extend(ranks)
        assert all(rank.hear()["ready"] for rank in ranks)
        return ranks

    yield start
    for rank in started:
        rank.end()
        rank.stdout.close()


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(0)",
        "os._exit(0)",
        "raise ValueError('bug')",
        "os.kill(os.getpid(), signal.SIGKILL) if os.fork() else time.sleep(100)",
    ],
    ids=["exit", "_exit", "raise", "kill with a forked child"],
)
def test_a_lost_rank_is_named_by_all_survivors(start, ending):
    ranks = start(
        4,
        f"""
        if rank == 2:
            time.sleep(0.2)
            say(leaving=True)
            {ending}
        comm.recv(x, 0) if rank == 3 else comm.all_reduce(x, algorithm="ring")
        """,
    )
    left = ranks[2].hear()["at"]
    for survivor in (0, 1, 3):
        facts = ranks[survivor].fails_with("PeerLostError", 2, innocent=(0, 1, 3))
        assert facts["at"] - left < PROMPT_SECONDS


def test_a_kill_in_the_middle_of_traffic_leaves_nothing(start):
    def traces():
        names = [*Path("/proc/net/unix").read_text().split(), *map(str, Path("/dev/shm").iterdir())]
        return {name for name in names if "plait" in name}

    before = traces()
    ranks = start(3, "while True: comm.all_reduce(np.ones(300_000)); comm.all_gather(x)")
    time.sleep(0.1)
    ranks[0].kill()
    for survivor in ranks[1:]:
        survivor.fails_with("PeerLostError", 0)
        assert survivor.wait() == 0
    left, deadline = traces() - before, time.monotonic() + 60
    while left := left & traces():  # those of tests that run beside this one go away
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


@pytest.mark.parametrize("absence", ["time.sleep(100)", "os.kill(os.getpid(), signal.SIGSTOP)"])
def test_a_stall_names_the_rank_at_the_end_of_the_chain(start, absence):
    ranks = start(
        4,
        f"""
        if rank == 2:
            {absence}
        comm.recv(x, 3) if rank == 1 else comm.all_reduce(x, algorithm="ring")
        """,
        timeout=1.5,
    )
    for waiter in (0, 1, 3):
        facts = ranks[waiter].fails_with("StallError", 2, innocent=(0, 1, 3))
        assert "collective call 20, all_reduce(dtype float64, count 1000" in facts["text"]


def test_a_rank_that_is_stopped_inside_a_call_is_named(start):
    ranks = start(4, "while True: comm.all_reduce(np.ones(500_000), algorithm='ring')", timeout=1.5)
    time.sleep(0.2)
    ranks[1].send_signal(signal.SIGSTOP)
    for waiter in (0, 2, 3):
        ranks[waiter].fails_with("StallError", 1, innocent=(0, 2, 3))


def test_ranks_that_wait_for_each_other_are_told_so(start):
    for rank in start(2, "comm.recv(x, 1 - rank)", timeout=1.5):
        assert "rank 0 and rank 1 wait for each other" in rank.fails_with("StallError", 0)["text"]


@pytest.mark.parametrize(
    "wait", ["comm.barrier()", "comm.recv(x, 0)", "comm.all_reduce(x, async_op=True).wait()"]
)
def test_ctrl_c_ends_a_wait_and_the_peers_hear_of_it(start, wait):
    ranks = start(3, f"{wait} if rank == 1 else comm.recv(x, 2 - rank)")
    time.sleep(0.3)
    sent = time.monotonic()
    ranks[1].send_signal(signal.SIGINT)
    facts = ranks[1].hear()
    assert facts["error"] == "KeyboardInterrupt"
    assert facts["at"] - sent < PROMPT_SECONDS
    for peer in (0, 2):
        assert "KeyboardInterrupt" in ranks[peer].fails_with("PeerLostError", 1)["text"]


def test_waiting_ranks_sleep(start):
    ranks = start(
        3,
        """
        time.sleep(2 * (rank == 0))
        before = time.process_time()
        work = comm.barrier(async_op=True)
        time.sleep(1.8 * (rank == 1))
        work.wait()
        say(busy=time.process_time() - before)
        """,
    )
    assert all(rank.hear()["busy"] < 0.2 for rank in ranks)  # a spinning one would use 1 s or more


def test_a_dropped_send_still_arrives_or_is_reported(start, capfd):
    ranks = start(
        3,
        """
        if rank == 0:
            for size in (10, 8000, 3_000_000):
                comm.send(np.arange(size), 1, async_op=True)
            comm.send(np.arange(3_000_000), 2, async_op=True)
        time.sleep(0.5 * rank)
        if rank == 1:
            for size in (10, 8000, 3_000_000):
                comm.recv(y := np.empty(size, int), 0)
                say(intact=bool((y == np.arange(size)).all()))
        if rank == 2:
            time.sleep(1)
        """,
    )
    assert all(ranks[1].hear()["intact"] for _ in range(3))
    ranks[0].wait()
    assert "rank 2 exited or closed the communicator before receiving" in capfd.readouterr().err


def test_children_do_not_disturb_their_parent(start):
    ranks = start(
        2,
        """
        import multiprocessing, subprocess
        def use(_):
            try:
                comm.all_reduce(x)
            except plait.PlaitError as error:
                return str(error)
        shared = comm.empty(5000, int)
        shared[:] = 1
        work = comm.recv(x, 1 - rank, async_op=True)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            refusals = pool.map(use, range(2))
        subprocess.run(["true"], check=True)
        if not os.fork():
            del shared
            sys.exit()  # runs every exit handler
        os.wait()
        comm.send(np.ones(1000), 1 - rank)
        say(source=work.wait(), total=int(comm.all_reduce(shared).sum()), refusals=refusals)
        """,
    )
    for number, rank in enumerate(ranks):
        facts = rank.hear()
        assert (facts["source"], facts["total"]) == (1 - number, 10_000)
        assert all("forked child" in refusal for refusal in facts["refusals"])
        assert rank.wait() == 0


@pytest.mark.parametrize("start", ["tcp"], indirect=True)
@pytest.mark.parametrize("which", ["[:]", "[-1:]"], ids=["all connections", "the data link"])
def test_a_link_that_is_cut_names_both_ends(start, which):
    ranks = start(
        2,
        f"""
        if rank == 1:
            links = []
            for fd in range(3, 100):
                if "socket:" in os.path.realpath(f"/proc/self/fd/{{fd}}"):
                    link = socket.socket(fileno=os.dup(fd))
                    listens = link.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                    if link.family == socket.AF_INET and not listens:
                        info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
                        links.append((int.from_bytes(info[128:], "little"), link))  # bytes received
            for _, link in sorted(links, key=lambda entry: entry[0]){which}:
                with contextlib.suppress(OSError):  # the first cut may have ended it
                    link.shutdown(socket.SHUT_RDWR)
        comm.all_reduce(x)
        comm.barrier()  # rank 1 may have had all that it needed before the cut
        """,
    )
    for rank in ranks:
        assert (
            "link between rank 0 and rank 1 was cut" in rank.fails_with("PeerLostError", 0)["text"]
        )


@pytest.mark.parametrize("start", ["tcp"], indirect=True)
def test_data_that_a_cut_destroys_is_missed_although_its_sender_has_finished(start, tmp_path):
    ranks = start(
        2,
        f"""
        # Rank 0 holds its data back, or rank 1's previous call may read ahead and take it.
        idle = {str(tmp_path / "idle")!r}
        if rank == 1:
            os.mkdir(idle)
        while not os.path.exists(idle):
            time.sleep(0.01)
        is_cut = False
        while rank == 1 and not is_cut:
            time.sleep(0.01)
            for fd in range(3, 100):
                if "socket:" in os.path.realpath(f"/proc/self/fd/{{fd}}"):
                    with socket.socket(fileno=os.dup(fd)) as link, contextlib.suppress(OSError):
                        if len(link.recv(8000, socket.MSG_PEEK | socket.MSG_DONTWAIT)) > 4000:
                            link.shutdown(socket.SHUT_WR)
                            is_cut = True
        comm.all_reduce(x, algorithm="one_shot")
        comm.close()
        """,
    )
    assert "between rank 0 and rank 1 was cut" in ranks[0].fails_with("PeerLostError", 0)["text"]

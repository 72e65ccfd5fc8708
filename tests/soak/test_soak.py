"""A short, seeded part of tests/soak/soak.py, and the faults that the soak is there to find."""

import os
import signal
import time

import numpy as np
import planning_cost
import pytest
from soak_calls import Deck, holdings, leaks, soak_calls
from soak_cases import Case, WrongResultError
from soak_kills import Trial, run_trial
from test_faults import PROMPT_SECONDS, Rank

import plait
from plait._runtime.lineage import layout_for
from plait._runtime.planning.planner import Planner, Query
from plait._runtime.settings import read_settings
from plait.algorithms.topology import Topology

pytestmark = pytest.mark.usefixtures("forked_ranks")

PROGRAM = """
import json, os, sys, time
import numpy as np
import plait
from plait._runtime.endpoint import Endpoint
from soak_calls import holdings, join

rank, transport = int(os.environ["RANK"]), os.environ["SOAK_TRANSPORT"]
descriptors = holdings()["descriptors"]
try:
%s
except plait.PlaitError as error:
    facts = {"error": type(error).__name__, "text": str(error)}
else:
    facts = {"error": None}
print(json.dumps(facts | {"leaked": holdings()["descriptors"] - descriptors}), flush=True)
"""


@pytest.fixture
def start():
    started = []

    def start(size, transport, body):
        job = {"WORLD_SIZE": str(size), "PLAIT_JOB": os.urandom(8).hex()}
        job = os.environ | job | {"SOAK_TRANSPORT": transport}
        program = PROGRAM % body
        started.extend(Rank(program, job | {"RANK": str(rank)}, False) for rank in range(size))
        return started

    yield start
    for rank in started:
        rank.end()
        rank.stdout.close()


def test_mixed_calls_are_right_and_leak_nothing():
    deck = Deck(cases=16, calls=700, huge_every=0)
    for report in soak_calls("shm", 3, seed=1, calls=1000, deck=deck):
        assert report["faults"] == []
        assert len(report["history"]) > 1
        assert report["made"]["async"] and report["made"]["large"]


@pytest.mark.parametrize(
    ("transport", "phase"),
    [("mixed", "start-up"), ("shm", "calls"), ("tcp", "close")],
)
def test_the_survivors_of_a_random_kill_name_it_or_finish(transport, phase):
    trial = Trial.draw([2, len(phase)], transport, phase)
    outcome = run_trial(trial._replace(ranks=3, victim=trial.victim % 3))
    assert outcome.faults == []


def test_the_soak_sees_a_stale_result_and_a_leak():
    with plait.init() as comm:
        case = Case(comm, [0], 1000, "all_gather")
        case.load()
        case.verify(result := case.call())
        case.load()
        with pytest.raises(WrongResultError):
            case.verify(result)
        before = holdings()
        kept = comm.empty(10_000, np.uint8)
        kept[:] = 1
        assert "heap KiB" in " ".join(leaks(before, holdings(), {}))


@pytest.mark.parametrize(
    ("transport", "step", "victim"),
    [
        ("shm", "_share_memory", 0),
        ("shm", "_share_memory", 2),
        ("tcp", "_connect_other_hosts", 2),
        ("mixed", "_share_memory", 2),
    ],
)
def test_a_death_after_the_exchange_addresses_is_not_taken_for_lateness(
    start, transport, step, victim
):
    body = f"""
    if rank == {victim}:
        Endpoint.{step} = lambda *_: os._exit(1)
    with join(transport, rank, 60) as comm:
        comm.barrier()
    """
    for number, rank in enumerate(start(3, transport, body)):
        if number != victim:
            facts = rank.hear()
            assert (facts["error"], facts["leaked"]) == ("PeerLostError", 0), facts
            assert f"rank {victim}" in facts["text"]


def test_a_receive_from_any_rank_hears_of_a_death_beyond_ranks_that_have_left(start):
    body = """
    comm = join(transport, rank, 60)
    comm.barrier()
    if rank in (1, 2, 4, 5):  # all the neighbours of rank 0, and of rank 3
        comm.close()
    elif rank == 0:
        comm.recv(np.empty(1), plait.ANY)
    else:
        time.sleep(60)
    """
    ranks = start(6, "tcp", body)
    assert [ranks[number].hear() for number in (1, 2, 4, 5)] == [{"error": None, "leaked": 0}] * 4
    time.sleep(0.5)
    killed = time.monotonic()
    ranks[3].send_signal(signal.SIGKILL)
    facts = ranks[0].hear()
    assert (facts["error"], "rank 3" in facts["text"]) == ("PeerLostError", True)
    assert time.monotonic() - killed < PROMPT_SECONDS


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("job --ranks 3", "first calls"),
        ("described --ranks 12 --hosts 3 gather", "gather: the mean"),
    ],
)
def test_the_cost_of_planning_can_be_measured(monkeypatch, capsys, arguments, shown):
    monkeypatch.setattr("sys.argv", ["planning_cost.py", *arguments.split()])
    planning_cost.main()
    assert shown in capsys.readouterr().out


def test_many_ranks_do_not_plan_a_mesh_in_case_their_arrays_are_shared():
    def choice(ranks):
        settings, topology = read_settings(), Topology.one_host(ranks)
        planner = Planner(0, topology, settings, layout_for(0, topology, settings))
        return planner.select(Query("broadcast", 0, block_bytes=8192)).reason

    assert "direct" in choice(8)
    assert "direct" not in choice(65)

"""Real processes, killed or stopped at seeded moments. `--kills N` sets how many are killed."""

import random
import signal
import statistics
import time

import pytest
from surviving_ranks import Job

SIZE = 6
LAYOUTS = {
    "shm": {},
    "tcp": {"PLAIT_TRANSPORT": "tcp"},
    "mixed": {"simulated_hosts": 2},
    "ofi": {"PLAIT_TRANSPORT": "ofi"},
}


def kill_all_but_one(rng, layout):
    """Returns the seconds that the survivors took to go on after each kill that came alone."""
    members, seconds = list(range(SIZE)), []
    with Job(SIZE, **layout) as job:
        job.settle(members)
        while len(members) > rng.choice([1, 1, 2]):
            time.sleep(rng.uniform(0, 0.02))
            # Later victims die together with the first, or while the others shrink.
            victims = rng.sample(members, min(rng.choice([1, 1, 2, 3]), len(members) - 1))
            for victim in victims:
                killed_at = time.monotonic()
                job.ranks[victim].kill()
                members.remove(victim)
                if victim != victims[-1]:
                    time.sleep(rng.choice([0, rng.uniform(0, 0.04), rng.uniform(0.4, 0.5)]))
            settled_at = job.settle(members)
            seconds += [settled_at - killed_at] * (len(victims) == 1)
        job.finish(members)
    blamed = {rank for events in job.events for each in events for rank in each.get("lost", ())}
    assert blamed
    assert blamed.isdisjoint(members)
    return SIZE - len(members), seconds


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_survivors_agree_and_go_on(layout, request):
    if layout == "ofi":
        request.getfixturevalue("libfabric")
    rng, kills, seconds = random.Random(layout), 0, []
    while kills < request.config.getoption("--kills"):
        killed, taken = kill_all_but_one(rng, LAYOUTS[layout])
        kills, seconds = kills + killed, seconds + taken
    if seconds:
        print(
            f"{kills} kills; median {statistics.median(seconds):.3f} s, most {max(seconds):.3f} s"
        )


@pytest.mark.parametrize(("layout", "stopped"), [("shm", [0, 1]), ("tcp", [3])])
@pytest.mark.parametrize("wakes_late", [False, True])
def test_a_rank_that_was_given_up_cannot_come_back(layout, stopped, wakes_late):
    members = [rank for rank in range(5) if rank not in stopped]
    with Job(5, PLAIT_TIMEOUT="1.5", **LAYOUTS[layout]) as job:
        job.settle(list(range(5)))
        for rank in stopped:
            job.ranks[rank].send_signal(signal.SIGSTOP)
        job.settle(members)
        if wakes_late:
            job.finish(members)
        for rank in stopped:
            job.ranks[rank].send_signal(signal.SIGCONT)
        for rank in stopped:
            assert f"given up rank {rank}" in job.next(rank, "excluded")["excluded"]
        if not wakes_late:
            job.finish(members)


def test_half_of_the_ranks_do_not_go_on_while_the_others_may_be_running():
    with Job(4, PLAIT_TIMEOUT="1") as job:
        job.settle([0, 1, 2, 3])
        for rank in (1, 2):
            job.ranks[rank].send_signal(signal.SIGSTOP)
        for rank in (0, 3):
            assert "no majority of the 4 ranks" in job.next(rank, "excluded")["excluded"]

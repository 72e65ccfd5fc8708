"""PLAIT_THREADS: streams on worker threads, which also split large steps."""

from pathlib import Path

import numpy as np
import pytest
from own_plans import two_rings
from reference import run_random_calls

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


def workers():
    """The nanoseconds that each has run, by name."""
    tasks = {
        (task / "comm").read_text().strip(): task for task in Path("/proc/self/task").iterdir()
    }
    return {
        name: (task.name, int((task / "schedstat").read_text().split()[0]))
        for name, task in tasks.items()
        if name.startswith("plait-work")
    }


def test_by_default_there_are_none():
    assert plait.spawn(lambda comm: (comm.all_reduce(1), workers()), 2) == [(2, {})] * 2


def test_workers_persist_and_get_the_same_results(transport, monkeypatch):
    monkeypatch.setenv("PLAIT_THREADS", "3")

    def body(comm):
        for choices in ({"collective": "all_gather", "algorithm": two_rings(3)}, {}):
            before = workers()
            run_random_calls(comm, range(25), max_rows=40_000, **choices)
            after = workers()
            assert sorted(after) == ["plait-work-1", "plait-work-2"]
            for name, (thread, nanoseconds) in after.items():
                assert thread == before[name][0]
                assert nanoseconds > before[name][1]
        comm.close()

    plait.spawn(body, 3)


def test_the_first_error_reaches_the_caller_and_ends_all_streams(monkeypatch):
    monkeypatch.setenv("PLAIT_THREADS", "2")

    def body(world):
        comm = world.split(0)
        with pytest.raises(plait.MismatchError, match="rank 1 has count 500001"):
            comm.all_gather(np.ones(500_000 + (comm.rank == 1)), algorithm=two_rings(3))
        return world.all_gather(np.ones(500_000), algorithm=two_rings(3)).sum()

    assert plait.spawn(body, 3) == [1_500_000] * 3

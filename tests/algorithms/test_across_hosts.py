"""Every algorithm against NumPy, between processes on simulated hosts."""

import pytest
from reference import run_random_calls

from plait.algorithms import ALGORITHMS


@pytest.mark.parametrize("hosts", [(0, 1, 2), (0, 1, 0, 1, 1), (0, 0, 1, 2, 2, 2, 2)], ids=str)
def test_every_algorithm_matches_numpy(hosts, on_hosts, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")  # so that modest arrays take several rounds

    def body(comm):
        for collective, algorithms in ALGORITHMS.items():
            for index, algorithm in enumerate([None, *algorithms]):
                first = 1000 * comm.size + 10 * index
                seeds = range(first, first + 5)
                run_random_calls(comm, seeds, collective=collective, algorithm=algorithm)
        return comm._endpoint.planner.topology.hosts

    assert on_hosts(body, hosts) == [hosts] * len(hosts)

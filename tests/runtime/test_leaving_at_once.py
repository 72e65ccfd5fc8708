"""Ranks that close while others are still starting."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait._runtime.health.control_plane import ControlPlane
from plait._runtime.net.reactor import sleep


@pytest.mark.parametrize(("slow", "quick"), [(4, 3), (5, 0), (5, 1)])
def test_a_neighbour_that_has_started_and_closed_is_not_lost(monkeypatch, slow, quick):
    dial = ControlPlane._dial

    async def hear_the_answer_late(self, peer, hello):
        answered = await dial(self, peer, hello)
        while (self._rank, peer) == (slow, quick) and not self._engine.stopped:
            await sleep(0.01)
        return answered

    def body(rank):
        try:
            comm = plait.init(60, store=store, rank=rank, size=6, host=str(rank))
        finally:
            if rank == slow:
                slow_has_started.set()
        with comm:
            if rank != quick:  # These stay to pass on the news that it has closed.
                slow_has_started.wait()
            return comm.rank

    monkeypatch.setattr(ControlPlane, "_dial", hear_the_answer_late)
    store, slow_has_started = {}, threading.Event()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(body, range(6))) == list(range(6))

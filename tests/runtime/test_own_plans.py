"""`algorithm=` with a user's plan."""

import numpy as np
import pytest
from reference import run_random_calls

import plait
from plait import Builder


def pulling_all_gather(ranks):
    """Reads its peers' inputs, so private arrays need the lowering."""
    plan = Builder("all_gather", ranks)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.signal(peer)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.wait(peer)
            rank.copy(peer.input, rank.output[peer.rank])
            rank.signal(peer)
    for rank in plan.ranks:
        for peer in rank.peers:
            rank.wait(peer)
        rank.copy(rank.input, rank.output[rank.rank])
    return plan.build()


def hub_all_reduce(ranks, layout):
    """Two-unit tasks and a second stream. Apart, the hub also accumulates in its input."""
    plan = Builder("all_reduce", ranks, chunks=2, layout=layout)
    hub = plan.ranks[0]
    for rank in hub.peers:
        hub.reduce([hub.input, hub.receive(rank.send(rank.input, to=hub))], hub.input)
    if layout == "separate":
        hub.copy(hub.input, hub.output)
    courier = hub.stream()
    hub.signal(courier)
    courier.wait(hub)
    total = courier.send(hub.output, to=hub.peers)
    for rank in hub.peers:
        rank.copy(rank.receive(total), rank.output)
    return plan.build()


def windowed_broadcast(ranks):
    """One slot, reused under a semaphore with an initial count."""
    plan = Builder("broadcast", ranks, chunks=1, root=1)
    for rank in plan.root.peers:
        free, slot = plan.channel(initial=1), rank.scratch(rank.output)
        for _ in range(2):
            plan.root.wait(free)
            rank.copy(rank.receive(plan.root.send(plan.root.input, to=rank, via=slot)), rank.output)
            rank.signal(free)
    return plan.build()


def own_first_all_reduce(ranks):
    """Correct for integers, but each rank rounds floats in its own order."""
    plan = Builder("all_reduce", ranks)
    sent = {rank: rank.send(rank.input, to=rank.peers) for rank in plan.ranks}
    for rank in plan.ranks:
        rank.reduce([rank.input, *(rank.receive(sent[peer]) for peer in rank.peers)], rank.output)
    return plan.build()


def test_own_plans_run_on_any_arrays(monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")

    def body(comm):
        for plan in (
            pulling_all_gather(3),
            hub_all_reduce(3, "separate"),
            hub_all_reduce(3, "aliased"),
            windowed_broadcast(3),
        ):
            run_random_calls(comm, range(60), collective=plan.collective.name, algorithm=plan)

    plait.spawn(body, 3)


def test_a_saved_plan_runs(tmp_path):
    path = tmp_path / "ring.json"
    plait.save_plan(plait.build_plan("all_reduce", "ring", 3), path)
    totals = plait.spawn(lambda comm: comm.all_reduce(2, algorithm=plait.load_plan(path)), 3)
    assert totals == [6] * 3


def test_unfit_plans_are_refused_and_nothing_moves():
    def body(comm):
        racy = Builder("all_reduce", 3)
        for rank in racy.ranks:
            rank.reduce([peer.input for peer in racy.ranks], rank.output)
        x = np.ones(6)
        for plan, error, text in [
            (racy.build(), plait.PlanError, "race"),
            (own_first_all_reduce(3), plait.PlanError, "bits would differ"),
            (own_first_all_reduce(2), plait.ArgumentError, "all_reduce on 2 ranks; allowed"),
            (pulling_all_gather(3), plait.ArgumentError, "a plan for all_gather"),
        ]:
            with pytest.raises(error, match=text):
                comm.all_reduce(x, algorithm=plan)
        return x.sum(), comm.all_reduce(comm.rank, algorithm=own_first_all_reduce(3))

    assert plait.spawn(body, 3) == [(6, 3)] * 3

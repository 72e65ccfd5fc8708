"""`algorithm=` with a user's plan."""

import numpy as np
import pytest
from own_plans import hub_all_reduce, own_first_all_reduce, pulling_all_gather, windowed_broadcast
from reference import run_random_calls

import plait
from plait import Builder

pytestmark = pytest.mark.usefixtures("transport")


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
            (own_first_all_reduce(2), plait.ArgumentError, "all_reduce on 2 ranks; allowed"),
            (pulling_all_gather(3), plait.ArgumentError, "a plan for all_gather"),
        ]:
            with pytest.raises(error, match=text):
                comm.all_reduce(x, algorithm=plan)
        return x.sum(), comm.all_reduce(comm.rank, algorithm=own_first_all_reduce(3))

    assert plait.spawn(body, 3) == [(6, 3)] * 3


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_a_plan_whose_ranks_round_differently_runs_unless_determinism_is_strict():
    def body(comm):
        plan, x = own_first_all_reduce(3), [1e16, -1e16, 1.0][comm.rank]
        strict = plait.init(deterministic="strict")
        with strict, pytest.raises(plait.ArgumentError, match="in rank order"):
            strict.all_reduce(x, algorithm=plan)
        return comm.all_reduce(x, algorithm=plan)

    assert plait.spawn(body, 3) == [(1e16 - 1e16) + 1, (-1e16 + 1) + 1e16, (1 + 1e16) - 1e16]

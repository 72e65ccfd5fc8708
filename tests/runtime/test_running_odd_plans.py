"""Plans with a shared counter, or with dead data, on real arrays."""

import pytest
from own_plans import counted_all_reduce, littering_all_reduce
from reference import RandomCall

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


@pytest.mark.parametrize("transport", ["shm", "mixed"], indirect=True)
def test_they_run_with_any_dtype_and_op(transport, monkeypatch):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")
    plans = [counted_all_reduce(3), littering_all_reduce(3)]
    assert plait.check_plan(plans[1]).warnings

    def body(comm):
        for plan in plans:
            for seed in range(40):
                RandomCall(comm, seed, "all_reduce", plan).start()()

    plait.spawn(body, 3)

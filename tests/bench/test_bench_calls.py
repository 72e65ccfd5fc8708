from types import SimpleNamespace

import numpy as np
import pytest

from plait._bench.calls import make_calls_report
from plait._bench.comparison import judge_load
from plait._bench.rounds import Sample, Turn, Workload
from plait._bench.tables import format_calls
from plait._bench.targets import Target
from plait._bench.worker.load import Load, Usage, find_load, tick_seconds
from plait._bench.worker.loops import measure_row
from plait._bench.worker.rows import LENGTH, ROWS, STEPS

LONE_RANK = SimpleNamespace(rank=0, size=1, barrier=lambda: None, largest=float)


def test_unwritten_short_and_stale_results_are_counted():
    def wrong(loop):
        return measure_row(LONE_RANK, loop, ROWS["all_reduce"], 0, iterations=5, checks=1)[1]

    first = {}
    assert wrong(lambda operands, steps: operands.x[:LENGTH]) == 0
    assert wrong(lambda operands, steps: operands.out[:LENGTH]) == 2 * LENGTH
    assert wrong(lambda operands, steps: operands.x[: LENGTH - 1]) == 2 * LENGTH
    assert wrong(lambda operands, steps: first.setdefault("x", operands.x[:LENGTH])) == LENGTH


def test_a_loop_goes_on_with_lengths_that_the_last_did_not_have():
    seen = []

    def loop(operands, steps):
        seen.extend(steps)
        return operands.x[: steps[-1]]

    times, wrong = measure_row(LONE_RANK, loop, ROWS["all_reduce_new_length"], 3, None, 1)
    assert (len(times) >= 3, wrong) == (True, 0)
    assert len(set(seen[:STEPS])) == len(seen[:STEPS])


def test_new_counts_are_new_and_agree_between_ranks():
    by_rank = np.array([ROWS["all_to_all_new_counts"].steps(rank, 3) for rank in range(3)])
    sent, received = by_rank[:, :, 0], by_rank[:, :, 1]
    assert np.array_equal(sent, received.transpose(2, 1, 0))
    assert len({tuple(counts) for counts in sent[0]}) > 0.95 * STEPS
    gathered = ROWS["all_gather_new_counts"].steps(0, 2)
    assert len({tuple(counts) for counts in gathered}) > 0.9 * STEPS


def test_the_summary_takes_the_fastest_mpi_by_row_and_leaves_out_tensors_and_splits():
    rows = ["all_reduce", "all_reduce_tensor", "strided_halo", "split_close"]
    times = {"Plait": (1, 1.25, 2, 100), "A": (8, 3, 10), "B": (9, 1, 20)}
    turns = {name: [Turn([Sample(time, 0) for time in row])] for name, row in times.items()}
    targets = [Target("plait", "Plait", "1"), *(Target("mpi", name, "1") for name in "AB")]
    report = make_calls_report(Workload(rows, [[0], [1]], 1, None, 1), targets, turns)
    assert [cell.speedups.get("fastest MPI") for cell in report.cells] == [8, None, 0.5, 0.1]
    text = format_calls(report)
    assert "geometric mean 2.00x, worst 0.50x (strided_halo)" in text
    assert "Two tensors cost more than two ndarrays by : 0.25 us" in text


def test_the_ranks_own_time_is_no_load():
    def load(busy, steal, wait, crowded=False):
        rounding = 2 * tick_seconds()
        usage = Usage(10, busy + rounding, steal + rounding, own=6, run_queue_wait=wait)
        return pytest.approx(find_load([usage, usage], 2, crowded))

    assert load(busy=12, steal=0, wait=0) == (0, 0, 0)
    assert load(busy=18, steal=2, wait=4) == (0.3, 0.1, 0.4)
    assert load(busy=12, steal=0, wait=4, crowded=True) == (0, 0, 0)


@pytest.mark.parametrize("share", Load._fields)
def test_load_spoils_the_figures_once_it_reaches_any_librarys_median_round(share):
    quiet, busy = Turn([], Load()), Turn([], Load(**{share: 0.5}))
    assert not judge_load({"Plait": [quiet] * 3, "A": [busy, quiet, quiet]}).spoilt
    assert judge_load({"Plait": [quiet] * 3, "A": [busy, quiet, busy]}).spoilt

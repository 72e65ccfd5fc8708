import numpy as np
import pytest

from plait import ArgumentError
from plait._bench.cases import DTYPES, choose_sizes, make_cases, size_in_bytes
from plait._bench.machine import place_ranks
from plait._bench.report import make_report
from plait._bench.rounds import Sample, Turn, Workload, combine_ranks
from plait._bench.tables import format_report
from plait._bench.targets import Target
from plait._bench.worker.case import BenchCase, CaseValues
from plait._bench.worker.timing import measure


class LoneRank:
    """A library of one rank, whose all_reduce is the test's."""

    rank, size = 0, 1
    empty = staticmethod(lambda length, dtype, shared: np.empty(length, dtype))
    largest = staticmethod(float)

    def __init__(self, all_reduce):
        self.all_reduce = all_reduce
        self.events = []

    def barrier(self):
        self.events.append("barrier")

    def prepare(self, case, x, out):
        return lambda: (self.events.append("call"), self.all_reduce(out, x)), out


CASE = BenchCase("all_reduce", 1000, "float32", "sum", None, in_place=False)


def test_each_call_follows_a_barrier_and_gets_a_rewritten_input():
    seen = []

    def spoiling(out, x):
        seen.append(x.copy())
        out[:], x[:] = x, -1

    library = LoneRank(spoiling)
    times, wrong = measure(library, CASE, warmup=2, iterations=3, checks=0)
    assert (len(times), wrong) == (3, 0)
    assert library.events[:10] == ["barrier", "call"] * 5
    assert all(np.array_equal(x, seen[0]) for x in seen)


def test_unwritten_misplaced_and_stale_results_are_counted():
    def wrong(all_reduce):
        return measure(LoneRank(all_reduce), CASE, warmup=1, iterations=2, checks=1)[1]

    first = {}
    assert wrong(np.copyto) == 0
    assert wrong(lambda out, x: np.copyto(out[:-3], x[:-3])) == 2 * 3
    assert wrong(lambda out, x: np.copyto(out, np.roll(x, 256))) == 2 * 1000
    assert wrong(lambda out, x: np.copyto(out, first.setdefault("x", x.copy()))) == 1000


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("op", "ufunc"), [("sum", np.add), ("prod", np.multiply)])
def test_values_reduce_exactly_and_a_missing_rank_shows(dtype, op, ufunc):
    values = CaseValues(BenchCase("all_reduce", 30_000, dtype, op, None, True), ranks=9, seed=0)
    inputs = np.stack([values.input(rank, 30_000) for rank in range(9)])
    assert values.count_wrong(0, ufunc.reduce(inputs, dtype=inputs.dtype)) == 0
    assert values.count_wrong(0, ufunc.reduce(inputs[1:], dtype=inputs.dtype)) > 5000


def test_a_call_takes_its_slowest_rank_and_a_case_its_median_call():
    assert combine_ranks([([1000, 9000, 2000], 1), ([4000, 1000, 3000], 2)]) == Sample(4.0, 3)


def test_speedups_are_ratios_of_medians_and_the_fastest_mpi_is_chosen_by_cell():
    cases = make_cases("all_gather", 4, [4000, 8000], "float32", "sum", "0")[1::2]
    workload = Workload(cases, place_ranks(4, False), 1, None, 1)
    targets = [Target("plait", "Plait", "1"), *(Target("mpi", name, "1") for name in "AB")]
    times = {
        "Plait": [(1, 2), (2, 2), (10, 2)],
        "A": [(2, 40), (30, 40), (20, 40)],
        "B": [(3, 16), (6, 16), (30, 16)],
    }
    samples = {
        name: [Turn([Sample(time, int(name == "B")) for time in row]) for row in rounds]
        for name, rounds in times.items()
    }
    report = make_report("all_gather", workload, targets, samples)
    assert [cell.speedups for cell in report.cells] == [
        {"A": 10, "B": 3, "fastest MPI": 3},
        {"A": 20, "B": 8, "fastest MPI": 8},
    ]
    assert report.mean_speedups["in-place"]["fastest MPI"] == pytest.approx(24**0.5)
    assert (
        "all_gather, ordinary arrays : geometric mean 4.90x, worst 3.00x (all_gather at 4000 B)"
    ) in format_report(report)
    timing = report.cells[0].timings["Plait"]
    assert (timing.time_us, timing.algbw, timing.busbw) == (2, 2, 1.5)
    assert report.wrong == 6
    assert "# FAILED: B gave 6 wrong values" in format_report(report)


def test_the_sweep_sums_up_ordinary_arrays_and_each_kind_of_all_reduce():
    cases = make_cases("sweep", 2, [8, 1024], "float32", "sum", "0")
    assert len(cases) == 7 * 2
    ratios = {("all_reduce", False): (2, 8), ("all_reduce", True): (0.25, 1)}
    ratios["broadcast", False] = (1 / 8, 1 / 2)
    theirs = [
        ratios.get((case.operation, case.shared), (1, 1))[case.elements > 2] for case in cases
    ]
    turns = {
        "Plait": [Turn([Sample(1, 0)] * len(cases))],
        "A": [Turn([Sample(time, 0) for time in theirs])],
    }
    targets = [Target("plait", "Plait", "1"), Target("mpi", "A", "1")]
    text = format_report(make_report("sweep", Workload(cases, [[0], [1]], 1, 1, 1), targets, turns))
    assert [line.partition(", ")[2] for line in text.splitlines() if "Against" in line] == [
        "all operations, ordinary arrays : geometric mean 1.00x, worst 0.12x (broadcast at 8 B)",
        "all_reduce, ordinary arrays : geometric mean 4.00x, worst 2.00x (all_reduce at 8 B)",
        "all_reduce, shared arrays : geometric mean 0.50x, worst 0.25x (all_reduce at 8 B)",
    ]


def test_sizes():
    assert choose_sizes(None, None, None, None, None) == [8, 2**10, 2**16, 2**20, 2**24, 2**26]
    assert choose_sizes("8, 1KiB,2m", None, None, None, None) == [8, 1024, 2 << 20]
    assert choose_sizes(None, "1K", "20K", None, 4) == [1024, 4096, 16384]
    assert choose_sizes(None, "10", "30", "10", None) == [10, 20, 30]
    (case,) = make_cases("scatter", 3, [1, 8], "double", "sum", "2")
    assert (case.elements, size_in_bytes(case, 3), case.root) == (1, 24, 2)


@pytest.mark.parametrize(
    "options",
    [
        ("0", None, None, None, None),
        ("1X", None, None, None, None),
        ("8", "8", None, None, None),
        (None, "2K", "1K", None, None),
        (None, "8", "1G", "1", None),
        (None, "8", "64", "8", 2),
    ],
)
def test_bad_sizes(options):
    with pytest.raises(ArgumentError):
        choose_sizes(*options)

"""XML schedules on real arrays."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from reference import RandomCall
from xml_schedules import GENERATORS, Block, Xml, nop, pairs_all_reduce, ring, ring_all_reduce, step

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")


def run_calls(comm, plan, seeds, **fixed):
    for seed in seeds:
        call = RandomCall(comm, seed, plan.collective.name, plan)
        call.uneven &= call.name != "all_to_all"
        vars(call).update(fixed)
        call.start()()


@pytest.mark.parametrize("transport", ["shm", "mixed"], indirect=True)
def test_every_collective_runs_on_any_arrays(transport, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")
    paths = [generate(3).write(tmp_path, f"{generate.__name__}.xml") for generate in GENERATORS]
    for generate in GENERATORS:
        if (xml := generate(3)).header.get("outofplace"):
            xml.header["inplace"] = 0
            paths.append(xml.write(tmp_path, f"{generate.__name__}_apart.xml"))

    def body(comm):
        for number, path in enumerate(paths):
            run_calls(comm, plait.load_plan(path), range(14 * number, 14 * number + 14))

    plait.spawn(body, 3)


def many_waits():
    """Every block waits for all before it: more channels than a rank has flags."""
    xml = ring_all_reduce(2)
    for blocks in xml.gpus:
        blocks[0].steps[-1]["hasdep"] = 1
        for number in range(1, 50):
            copy = step("cpy", "o0", "s0", wait=(0, 2), hasdep=1)
            blocks.append(Block([*(nop(other, other - 1) for other in range(1, number)), copy]))
    xml.scratch = 1
    return xml


def mixed_sums():
    """One `re` step completes the sum in its first chunk, and makes a needless one beside it."""

    def steps_of(rank):
        return [
            step("s", "i0"),
            step("r", dst="s0"),
            *(step("cpy", "i0", place) for place in ("s1", "s2", "s3")),
            step("re", "s0", "s3"),
            step("re", "s0", "s2", 2),
            step("cpy", "s2", "o0"),
        ]

    return Xml("allreduce", 1, ring(2, steps_of), 4)


def test_schedules_beyond_the_executors_plain_limits_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_BUFFER_SIZE", "64K")
    schedules = [many_waits(), mixed_sums(), pairs_all_reduce(2, width=400)]
    paths = [xml.write(tmp_path, f"{number}.xml") for number, xml in enumerate(schedules)]
    too_large = pairs_all_reduce(2, width=2000).write(tmp_path)

    def body(comm):
        for plan in map(plait.load_plan, paths):
            for count in (0, 1, 800, 9001):
                x = np.arange(count, dtype=np.float64)
                mean = comm.all_reduce(x * (1 + 2 * comm.rank), "avg", algorithm=plan)
                np.testing.assert_array_equal(mean, 2 * x)
        with pytest.raises(plait.PlanError, match="buffer_size of at least 98304"):
            comm.all_reduce(np.ones(1), algorithm=plait.load_plan(too_large))

    plait.spawn(body, 2)


def test_a_faulty_schedule_does_not_run(tmp_path):
    xml = ring_all_reduce(2)
    xml.gpus[0][0].steps[1]["type"] = "rcs"
    path = xml.write(tmp_path)

    def body(comm):
        x = np.ones(4)
        with pytest.raises(plait.PlanError, match="contribution of rank 0 is missing"):
            comm.all_reduce(x, algorithm=plait.load_plan(path))
        return x.sum()

    assert plait.spawn(body, 2) == [4, 4]


def test_bench_times_a_packed_schedule(tmp_path):
    path, results = tmp_path / "ring.xml.gz", tmp_path / "results.json"
    path.write_bytes(gzip.compress(ring_all_reduce(2).text().encode()))
    options = ["--sizes", "12,64K", "--iters", "2", "-N", "1", "--json", results]
    command = [sys.executable, "-m", "plait", "bench", "all_reduce", "--algorithm", path, *options]
    subprocess.run(command, check=True, capture_output=True)  # a wrong element would fail it
    assert json.loads(results.read_text())["algorithm"] == str(path)


def test_the_corpus_runs(corpus):
    def body(comm, paths):
        for plan in map(plait.load_plan, paths):
            for seeds, dtype in ((range(3), "float32"), (range(3, 6), "int32")):
                run_calls(comm, plan, seeds, dtype=np.dtype(dtype), op="sum", row=(), scale=30_000)

    by_ranks = {}
    for path in sorted(corpus.glob("msccl/good/*.xml")):
        by_ranks.setdefault(plait.load_plan(path).ranks, []).append(path)
    assert by_ranks
    for ranks, paths in by_ranks.items():
        if ranks <= 8:
            plait.spawn(body, ranks, paths)

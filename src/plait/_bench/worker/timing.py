"""The timing loop, and the program that runs it for a list of cases or rows."""

import gc
import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from .case import Array, BenchCase, CaseValues, make_arrays
from .library import Call, Library
from .load import read_usage
from .loops import measure_row
from .rows import ALL_ROWS, TENSOR_ROW

# Unless told how many calls to time, time about this long, within these limits.
CASE_NANOSECONDS = 150_000_000
MIN_CALLS = 7
MAX_CALLS = 2000

CASE_DONE = "plait-bench: case done"


def time_calls(call: Call, barrier: Call, x: Array, fresh: Array, calls: int) -> list[int]:
    times = []
    for _ in range(calls):
        np.copyto(x, fresh)
        barrier()
        start = perf_counter_ns()
        call()
        end = perf_counter_ns()
        times.append(end - start)
    return times


def measure(
    library: Library, case: BenchCase, warmup: int, iterations: int | None, checks: int
) -> tuple[list[int], int]:
    """This rank's time for each call in nanoseconds, and how many of its elements were wrong."""
    rank, barrier = library.rank, library.barrier
    x, out = make_arrays(case, library.size, rank, partial(library.empty, shared=case.shared))
    call, result = library.prepare(case, x, out)

    def begin(seed: int) -> tuple[CaseValues, Array]:
        out.view(np.uint8).fill(0xFF)  # Never a right value, so an unwritten element shows.
        values = CaseValues(case, library.size, seed)
        return values, values.input(rank, len(x))

    values, fresh = begin(seed=0)
    time_calls(call, barrier, x, fresh, warmup)
    start = perf_counter_ns()
    times = time_calls(call, barrier, x, fresh, iterations or MIN_CALLS)
    if iterations is None:
        per_call = library.largest((perf_counter_ns() - start) / MIN_CALLS)
        calls = min(MAX_CALLS, int(CASE_NANOSECONDS / per_call))
        times += time_calls(call, barrier, x, fresh, calls - MIN_CALLS)
    barrier()  # So that no rank's checking takes a core from another's last call.
    wrong = values.count_wrong(rank, result)
    # New values catch what the timed calls cannot: stale data from the call before.
    for seed in range(1, checks + 1):
        values, fresh = begin(seed)
        time_calls(call, barrier, x, fresh, 1)
        wrong += values.count_wrong(rank, result)
    return times, wrong


def open_library(kind: str, workload: dict[str, Any]) -> Any:
    if kind in ("mpi", "mpi4py"):
        from .with_mpi import Mpi

        return Mpi()
    if kind == "deepspeed":
        from .with_deepspeed import DeepSpeed

        return DeepSpeed()
    if kind == "fake":
        from .with_fake import Fake

        return Fake()
    if kind in ("gloo", "torch"):
        from .with_torch import Torch

        return Torch("gloo" if kind == "gloo" else "plait")
    from .with_plait import Plait

    return Plait(workload["algorithm"], workload["plan_file"], workload["tensors"])


def move_to_cores(cores: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)


def main(kind: str, directory: str) -> None:
    workload = json.loads(Path(directory, "workload.json").read_text())
    library = open_library(kind, workload)
    if library.size != len(workload["cores"]):
        raise SystemExit(f"{library.size} ranks joined instead of {len(workload['cores'])}")
    # After start-up, so that it overrides whatever an MPI or its launcher chose.
    move_to_cores(workload["cores"][library.rank])
    if TENSOR_ROW in workload["cases"]:
        import torch  # noqa: F401  (Here, so that no row pays for it.)
    gc.disable()
    gc.freeze()
    cores = {core for each in workload["cores"] for core in each}
    options = workload["warmup"], workload["iterations"], workload["checks"]
    results: list[object] = []
    library.barrier()
    before = read_usage(cores)
    for case in workload["cases"]:
        if isinstance(case, str):
            loop = getattr(library.loops(), ALL_ROWS[case].loop)
            results.append(measure_row(library, loop, ALL_ROWS[case], *options))
            gc.collect()  # What one row leaves behind must not slow the next.
        else:
            results.append(measure(library, BenchCase(*case), *options))
        if library.rank == 0:
            print(CASE_DONE, flush=True)
    library.barrier()
    outcome = {"cases": results, "usage": read_usage(cores).since(before)}
    # Results go by file, so that they do not depend on the library under test.
    Path(directory, f"{library.rank}.result").write_text(json.dumps(outcome))
    library.barrier()
    library.close()

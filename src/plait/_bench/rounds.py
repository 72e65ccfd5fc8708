"""Runs a benchmark: in each round, every library measures every case in fresh processes."""

import json
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plait._bench.targets import Target
from plait._bench.worker.case import BenchCase
from plait._bench.worker.load import Load, Usage, find_load
from plait._bench.worker.rows import TENSOR_ROW
from plait._bench.worker.timing import CASE_DONE
from plait._launch.launcher import LocalJob, ProcessSpec
from plait._launch.root_cause import RootCause
from plait._util.hardware import usable_cores
from plait.errors import PlaitError, StallError

# Loads the worker package by itself, without importing Plait or leaving its files on the path.
PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv[1]); import worker; del sys.path[0]; "
    "from worker.{module} import main; main(*sys.argv[2:])"
)


@dataclass(frozen=True)
class Workload:
    """The cases that the ranks are to measure, and how."""

    cases: Sequence[BenchCase] | Sequence[str]  # Or the names of rows.
    cores: list[list[int]]  # For each rank.
    warmup: int
    iterations: int | None
    checks: int
    algorithm: str | None = None
    plan_file: str | None = None
    tensors: bool = False  # Whether Plait's communicator is given tensors.

    @property
    def ranks(self) -> int:
        return len(self.cores)

    @property
    def is_startup(self) -> bool:
        return isinstance(self.cases[0], BenchCase) and self.cases[0].operation == "startup"

    def of(self, target: Target) -> "Workload":
        """Only Plait is given tensors: an MPI's environment need not have PyTorch."""
        if target.kind == "plait" or TENSOR_ROW not in self.cases:
            return self
        return replace(self, cases=[str(row) for row in self.cases if row != TENSOR_ROW])


class Sample(NamedTuple):
    """One library's result for one case in one round."""

    microseconds: float
    wrong: int


class Turn(NamedTuple):
    """One library's part of one round."""

    samples: list[Sample]  # By case.
    load: Load | None = None


def run_rounds(
    workload: Workload,
    targets: Sequence[Target],
    rounds: int,
    timeout: float | None,
    show_progress: Callable[[str, int], None],
) -> dict[str, list[Turn]]:
    """Turns by library and round. Progress is a label and a number of finished cases."""
    turns: dict[str, list[Turn]] = {target.name: [] for target in targets}
    for number in range(rounds):
        first = number % len(targets)  # Nobody always runs first, or always last.
        for target in (*targets[first:], *targets[:first]):
            label = f"round {number + 1} of {rounds}: {target.name}"
            before = sum(map(len, turns.values())) * len(workload.cases)

            def advance(done: int, label: str = label, before: int = before) -> None:
                show_progress(label, before + done)

            advance(0)
            turns[target.name].append(run_once(workload.of(target), target, timeout, advance))
    return turns


def run_once(
    workload: Workload, target: Target, timeout: float | None, advance: Callable[[int], None]
) -> Turn:
    if not workload.cases:
        return Turn([])
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as directory:
        arguments = [str(Path(__file__).parent), target.kind, directory]
        if workload.is_startup:
            module = "startup"
            arguments += map(str, (workload.ranks, *os.sched_getaffinity(0)))
        else:
            module = "timing"
            Path(directory, "workload.json").write_text(json.dumps(asdict(workload)))
        command = ["-P", "-c", PROGRAM.format(module=module), *arguments]
        run_workers(target, target.processes(workload.ranks, command), timeout, advance)
        files = [Path(directory, f"{rank}.result") for rank in range(workload.ranks)]
        by_rank = [json.loads(file.read_text()) for file in files]
    by_case = zip(*(outcome["cases"] for outcome in by_rank), strict=True)
    samples = [combine_ranks(results) for results in by_case]
    if workload.is_startup:  # Too short for the kernel's counters.
        return Turn(samples)
    cores = len({core for each in workload.cores for core in each})
    usages = [Usage(*outcome["usage"]) for outcome in by_rank]
    return Turn(samples, find_load(usages, cores, crowded=workload.ranks > usable_cores()))


def combine_ranks(results: Sequence[tuple[list[float], int]]) -> Sample:
    """A call takes as long as its slowest rank, and a case as long as its median call."""
    times, wrong = zip(*results, strict=True)
    return Sample(float(np.median(np.max(times, axis=0))) / 1000, sum(wrong))


def run_workers(
    target: Target,
    processes: Sequence[ProcessSpec],
    timeout: float | None,
    advance: Callable[[int], None],
) -> None:
    root_cause = RootCause()
    stdout = bytearray()
    stderr = [bytearray() for _ in processes]

    def listen(rank: int, stream: int, data: bytes) -> None:
        root_cause.listen(rank, stream, data)
        (stdout if stream == 1 else stderr[rank]).extend(data)
        advance(stdout.count(CASE_DONE.encode()))

    with LocalJob(processes, echo=False, listener=listen) as launch:
        timer = threading.Timer(timeout or 0, launch.send_signal, [signal.SIGTERM])
        if timeout:
            timer.start()
        try:
            exits = launch.wait()
        finally:
            expired = timer.finished.is_set()
            timer.cancel()
    if expired:
        raise StallError(f"{target.name} did not finish a round within {timeout:g} s")
    if culprit := root_cause.culprit(exits):
        sys.stderr.write(stderr[culprit.rank].decode(errors="replace"))
        how = f"mpiexec {culprit.describe()}" if target.mpiexec else root_cause.explain(exits)
        raise PlaitError(f"the benchmark of {target.name} failed: {how}")

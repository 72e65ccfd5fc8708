"""Runs mpi4py's own tests, unchanged, on whatever `mpi4py.MPI` is, and counts the outcomes.

    plait run --replace mpi4py -n 2 tests/mpi/mpi4py_suite.py FOLDER [--least N] [NAME ...]

FOLDER is `test` of mpi4py's source distribution, and mpi4py must be installed. A test passes only
if it passes on every rank. The exit status is 1 if fewer than N pass.
"""

import argparse
import sys
import time
import unittest
from collections import Counter

NAMES = """cco_obj p2p_obj cco_buf cco_vec cco_nb_buf cco_nb_vec p2p_buf msgzero status request comm
comm_topo group op pickle threads p2p_obj_matched p2p_buf_matched cco_ngh_obj util_pkl5 msgspec
datatype""".split()  # noqa: SIM905


def outcome_of(test):
    test.run(result := unittest.TestResult())
    if problems := result.errors + result.failures:
        return "failed", problems[0][1].strip().splitlines()[-1][:150]
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def tests_in(suite):
    for each in suite:
        yield from tests_in(each) if isinstance(each, unittest.TestSuite) else [each]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--least", type=int, default=0)
    options = parser.parse_intermixed_args()
    sys.path.insert(0, options.folder)
    sys.modules.update(cupy=None, numba=None)  # as mpi4py's own runner does
    from mpi4py import MPI

    comm, totals = MPI.COMM_WORLD.Dup(), Counter()
    for name in options.names:
        began, counts, reasons = time.monotonic(), Counter(), {}
        for test in tests_in(unittest.defaultTestLoader.loadTestsFromName(f"test_{name}")):
            outcomes = comm.allgather(outcome_of(test))
            kind, reason = min(
                outcomes, key=lambda it: ("failed", "skipped", "passed").index(it[0])
            )
            counts[kind] += 1
            if kind != "passed":
                reasons.setdefault((kind, reason), []).append(test.id().rpartition(".")[2])
        totals += counts
        if comm.rank == 0:
            print(f"{name}: {dict(counts)} in {time.monotonic() - began:.1f} s", flush=True)
            for (kind, reason), tests in reasons.items():
                print(f"  {len(tests)} {kind}, {' '.join(dict.fromkeys(tests))}: {reason}")
    if comm.rank == 0:
        print(f"total at {comm.size} ranks: {dict(totals)}")
    sys.exit(totals["passed"] < options.least)


if __name__ == "__main__":
    main()

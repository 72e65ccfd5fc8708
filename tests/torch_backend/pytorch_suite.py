"""Runs PyTorch's own installed distributed tests on a backend, and prints each outcome.

    python tests/torch_backend/pytorch_suite.py gloo > gloo.txt
    python tests/torch_backend/pytorch_suite.py plait $(awk '/^passed/ {print $2}' gloo.txt)

It needs `pip install expecttest`. Many tests skip any backend that they do not know by name, so the
suite gets a name that it also takes for Gloo's. Ranks are forked, which saves
importing PyTorch for each.
"""

import io
import multiprocessing
import os
import sys
import tempfile
import unittest
from collections import Counter
from importlib import import_module

RANKS = os.environ.get("WORLD_SIZE", "3")


class AlsoGloo(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in (str(self), "gloo")

    def __ne__(self, other):
        return not self == other


def main(backend, *names):
    os.environ.update(
        BACKEND="gloo", WORLD_SIZE=RANKS, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1"
    )
    import_module("plait.torch")
    common = import_module("torch.testing._internal.common_distributed")
    suite = import_module("torch.testing._internal.distributed.distributed_test")
    common.TIMEOUT_DEFAULT = 60
    suite.BACKEND = os.environ["BACKEND"] = AlsoGloo(backend)

    class Tests(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        def setUp(self):
            super().setUp()
            self._start_processes(multiprocessing.get_context("fork").Process)

        def run_test(self, *arguments):
            assert import_module("torch.distributed").group.WORLD.name() == backend
            super().run_test(*arguments)

    import_module("torch.testing._internal.common_utils").instantiate_parametrized_tests(Tests)
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the tests print is no part of the report
    counts = Counter()
    for name in names or unittest.defaultTestLoader.getTestCaseNames(Tests):
        with tempfile.TemporaryDirectory() as os.environ["TEMP_DIR"]:
            log = io.StringIO()
            result = unittest.TextTestRunner(log).run(Tests(name))
        outcome = "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed"
        counts[outcome] += 1
        print(outcome, name, file=report, flush=True)
        if outcome == "failed":
            print(log.getvalue(), file=sys.stderr)
    print("total", dict(counts), file=report, flush=True)
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""The example of a user's own algorithm is proved, and gives the right sums on real ranks."""

import runpy
import subprocess
import sys
from pathlib import Path

from plait.check import prove

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_algorithm.py"


def test_tree_is_proved():
    tree_all_reduce = runpy.run_path(str(EXAMPLE))["tree_all_reduce"]
    assert all(prove(tree_all_reduce(ranks)).same_bits for ranks in range(1, 17))


def test_example_runs():
    output = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    sums = [f"rank {rank}: [0.0, 15.0, 30.0, 45.0]" for rank in range(5)]
    assert output.splitlines() == ["proof: ok", *sums]

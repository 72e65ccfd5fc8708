import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "ranks", "expected"),
    [
        ("all_reduce.py", 3, "rank 2 of 3: every element is 3"),
        ("halo_exchange.py", 2, "[88.9 77.8 66.7 55.6 44.4 33.3 22.2 11.1]"),
        ("data_parallel.py", None, "loss after 200 steps: 0.000000"),
    ],
)
def test_an_example_prints_its_answer(name, ranks, expected):
    launcher = ["-m", "plait", "run", "-n", str(ranks)] if ranks else []
    command = [sys.executable, *launcher, EXAMPLES / name]
    assert expected in subprocess.run(command, capture_output=True, text=True, check=True).stdout

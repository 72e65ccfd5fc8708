"""The machine that a benchmark runs on, and where its ranks go."""

import os
import platform
import re
from pathlib import Path

from plait._util.hardware import core_siblings, usable_cores


def describe_machine() -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "usable_cores": usable_cores(),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
    }


def place_ranks(ranks: int, pin: bool) -> list[list[int]]:
    """The cores that each rank may use: one each if there are enough, or else all."""
    cores = sorted(os.sched_getaffinity(0))
    if not pin or ranks > len(cores):
        return [cores] * ranks
    # A physical core's second thread is used only when all first threads are.
    return [
        [core] for core in sorted(cores, key=lambda core: core != min(core_siblings(core)))[:ranks]
    ]

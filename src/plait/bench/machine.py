"""The machine that a benchmark runs on, and where its ranks go."""

import os
import platform
import re
from pathlib import Path


def describe_machine() -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": model[1] if model else platform.machine(),
        "usable_cores": len(os.sched_getaffinity(0)),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
    }


def place_ranks(ranks: int, pin: bool) -> list[list[int]]:
    """The cores that each rank may use: one each if there are enough, or else all."""
    cores = sorted(os.sched_getaffinity(0))
    if not pin or ranks > len(cores):
        return [cores] * ranks
    return [[core] for core in sorted(cores, key=is_second_thread)[:ranks]]


def is_second_thread(core: int) -> bool:
    """Whether it shares a physical core with one of a lower number."""
    siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return siblings.exists() and int(re.split("[,-]", siblings.read_text())[0]) != core

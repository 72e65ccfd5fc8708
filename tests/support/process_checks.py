"""What tests of launching need to know about other processes."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path


def state(pid: int) -> str:
    """The kernel's letter for a process: T if it is stopped, Z if it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def alive(pids: Iterable[int]) -> list[int]:
    return [pid for pid in pids if state(pid) not in "ZX"]


def eventually(condition: Callable[[], object], seconds: float = 20) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True

"""How much input one case may have."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

# Each node has a copy of the inputs, and outputs; a high-precision run has twice as much.
SHARE_OF_MEMORY = 8


@cache
def default_case_bytes() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # A container may have less than its machine.
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory // SHARE_OF_MEMORY >> 20 << 20

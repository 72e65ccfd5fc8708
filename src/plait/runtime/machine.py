"""What this machine offers, as far as speed depends on it."""

import os

_SC_LEVEL2_CACHE_SIZE = 191  # glibc's number, which Python has no name for
ASSUMED_CACHE_BYTES = 512 << 10


def cache_bytes() -> int:
    """The size of a core's second-level cache."""
    try:
        return max(os.sysconf(_SC_LEVEL2_CACHE_SIZE), 0) or ASSUMED_CACHE_BYTES
    except OSError:
        return ASSUMED_CACHE_BYTES


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

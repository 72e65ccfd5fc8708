"""An all-reduce of two ranks that must be right, and run in the core alone, over shared memory."""

import sys
from pathlib import Path

import numpy as np

import plait

with plait.init(timeout=60) as comm:
    assert comm.size == 2
    for count in (8, 1 << 20):
        steps = np.arange(count, dtype=np.float32)
        comm.all_reduce(steps.copy())  # The first call plans and proves, in Python.
        x, functions = steps * (comm.rank + 1), []
        sys.setprofile(lambda frame, event, _: event == "call" and functions.append(frame.f_code))  # noqa: B023
        comm.all_reduce(x)
        sys.setprofile(None)
        assert np.array_equal(x, 3 * steps)
        # A wait for a late rank looks at its peers in Python, but no call may be prepared there.
        assert not [code for code in functions if code.co_name == "all_reduce"], functions
    assert "plait-staging" in Path("/proc/self/maps").read_text()
    print(f"rank {comm.rank} of {comm.size}: all_reduce is right, on the native path")

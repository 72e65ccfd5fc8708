"""Sum an array over all ranks: `plait run -n 4 examples/all_reduce.py`."""

import numpy as np

import plait

with plait.init() as comm:
    x = np.full(1_000_000, comm.rank, np.float32)
    comm.all_reduce(x)
    print(f"rank {comm.rank} of {comm.size}: every element is {x[0]:g}")

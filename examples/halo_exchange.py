"""Heat spreads along a rod that is cut among ranks: `plait run -n 3 examples/halo_exchange.py`."""

import numpy as np

import plait

with plait.init() as comm:
    left = comm.rank - 1 if comm.rank else None
    right = comm.rank + 1 if comm.rank + 1 < comm.size else None
    rod = np.zeros(2 + 4)  # four cells, between two that mirror the neighbours
    rod[0] = 100 if left is None else 0
    for _ in range(2000):
        comm.batch_send_recv(
            [
                plait.Send(rod[1:2], left),
                plait.Send(rod[-2:-1], right),
                plait.Recv(rod[:1], left),
                plait.Recv(rod[-1:], right),
            ]
        )
        rod[1:-1] = (rod[:-2] + rod[2:]) / 2
    whole = comm.gather(rod[1:-1], root=0)
    if whole is not None:
        print(whole.round(1))

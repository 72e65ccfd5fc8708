"""Train a network while ranks are killed and replaced, with no checkpoint.

    plait run -n 3 --respawn 10 examples/elastic_training.py

The ranks kill themselves now and then. Each step's batch is the same however many share it, so the
result is that of an undisturbed run, up to rounding.
"""

import os
import signal

import numpy as np

import plait

FEATURES, HIDDEN, BATCH, STEPS = 16, 64, 384, 1500
FATAL_STEPS = (100, 600, 1100)
TEACHER = np.random.default_rng(0).normal(size=FEATURES) / 4


def gradient(weights, step, rank, size):
    """Of the squared error on this rank's share of the step's batch. The loss comes last."""
    data = np.random.default_rng(step).normal(size=(BATCH, FEATURES))[rank::size]
    inner, outer = weights[:-HIDDEN].reshape(FEATURES, HIDDEN), weights[-HIDDEN:]
    hidden = np.tanh(data @ inner)
    error = hidden @ outer - np.sin(data @ TEACHER)
    to_inner = data.T @ (np.outer(error, outer) * (1 - hidden**2))
    return np.concatenate([to_inner.ravel(), hidden.T @ error, [error @ error]]) / BATCH


def share_state(comm, step, weights):
    """Newcomers take it from the rank that has come furthest."""
    steps = comm.all_gather_object(step)
    return comm.broadcast_object((step, weights), steps.index(max(steps)))


comm = plait.init()  # A replacement waits here until the job calls `grow`.
ranks = int(os.environ.get("WORLD_SIZE", "1"))
step, weights = 0, np.random.default_rng(1).normal(size=(FEATURES + 1) * HIDDEN) / 8
is_in_step = False
while step < STEPS:
    try:
        if not is_in_step:
            step, weights = share_state(comm, step, weights)
            is_in_step = True
        if step in FATAL_STEPS and comm.size == ranks > 1 and comm.rank == step % 7 % ranks:
            os.kill(os.getpid(), signal.SIGKILL)
        total = comm.all_reduce(gradient(weights, step, comm.rank, comm.size))
    except plait.PeerLostError:
        total = None
    # A collective may succeed on some ranks and fail on others. All take the step, or none does.
    if not comm.agree(total is not None):
        comm, is_in_step = comm.shrink(), False
        continue
    weights -= 0.1 * total[:-1]
    step += 1
    if comm.size < ranks and step < STEPS:
        try:
            # The job goes on while a replacement starts, and waits for it only now and then.
            grown = comm.grow(ranks if step % 500 == 0 else None)
            comm, is_in_step = grown, grown is comm
        except plait.PeerLostError:
            comm, is_in_step = comm.shrink(), False
if comm.rank == 0:
    print(f"loss after {STEPS} steps: {total[-1]:.6f}")

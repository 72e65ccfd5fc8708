"""Fit a linear model to data that is spread over the ranks: `python examples/data_parallel.py`."""

import numpy as np

import plait

FEATURES, ROWS, STEPS = 2048, 4000, 200


def train(comm):
    truth = np.random.default_rng(0).normal(size=FEATURES).astype(np.float32)
    data = np.random.default_rng(1 + comm.rank).normal(size=(ROWS, FEATURES)).astype(np.float32)
    labels = data @ truth
    weights = np.zeros(FEATURES, np.float32)
    gradient = comm.empty(FEATURES, np.float32)  # in the shared heap: reduced where it lies
    for _ in range(STEPS):
        residual = data @ weights - labels
        np.matmul(residual / ROWS, data, out=gradient)
        weights -= 0.5 * comm.all_reduce(gradient, "avg")
    return comm.all_reduce(float(np.mean(residual**2)), "avg")


if __name__ == "__main__":
    print(f"loss after {STEPS} steps: {plait.spawn(train, 2)[0]:.6f}")

"""Tiny samples for the loader's tests: a file of one byte, which says how it is to fail."""

import threading

import numpy as np

from plait import graph as G

GOOD, CORRUPT, BUG = b"\0", b"\1", b"\2"


class Draw(G.Operator):
    name, is_random = "draw", True

    def infer(self, operands, world):
        return G.Spec((), "float64")

    def run(self, context, file):
        if file.tobytes() == CORRUPT:
            raise G.InputError("it is corrupt")
        if file.tobytes() == BUG:
            raise ZeroDivisionError
        return np.float64(context.random.random())


def draw(file):
    return G.apply(Draw(), file)


def sample(file, label):
    return draw(file), label


def numbered(count, bad=(), fault=CORRUPT):
    return [(fault if index in bad else GOOD, index) for index in range(count)]


def listed(batches):
    """Each batch as a list of (label, draw)."""
    return [list(zip(labels.tolist(), draws.tolist(), strict=True)) for draws, labels in batches]


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "plait-loader"]

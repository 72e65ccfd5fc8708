"""Collectives on Python objects. They unpickle what the job's other ranks send."""

import pickle
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from plait.errors import ArgumentError
from plait.runtime.arrays import Array


def dump(obj: object) -> Array:
    try:
        return np.frombuffer(pickle.dumps(obj, pickle.HIGHEST_PROTOCOL), np.uint8)
    except Exception as error:
        raise ArgumentError(
            f"obj is of type {type(obj).__name__}; allowed: what pickle can write ({error})"
        ) from error


def load_each(joined: Array, sizes: list[int]) -> list[Any]:
    bounds = pairwise(accumulate(sizes, initial=0))
    return [pickle.loads(joined[start:end].data) for start, end in bounds]

"""Runs a single image operator, for the tests of its pixels."""

import numpy as np
import pytest

from plait import graph as G

Image = pytest.importorskip("PIL.Image")


def noise(*shape, dtype="uint8", seed=0):
    generator = np.random.default_rng([seed, *shape])
    if dtype == "uint8":
        return generator.integers(0, 256, shape, np.uint8)
    return generator.random(shape, np.float32)


def run(operator, image, *args, layout="HWC", **options):
    graph = G.Graph()
    source = graph.input("image", image.shape, image.dtype, layout)
    graph.output("result", operator(source, *args, **options))
    program = graph.compile()
    program.arena[:] = 0xFF  # NaN in float32, wherever it is read before it is written
    return program(image=image)["result"]


def by_pillow(change, image):
    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    return np.atleast_3d(np.asarray(change(picture)))


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).max()

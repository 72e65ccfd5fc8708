"""`resize` and its kernel give Pillow's bits, within the bounds that they promise."""

import numpy as np
import pytest
from pipeline_references import (
    FILTERS,
    LAYOUTS,
    assert_same,
    compiled,
    in_layout,
    noise,
    resized,
    size_by_short_side,
)

from plait import _pixels
from plait import graph as G

EXTENTS = (1, 2, 3, 15, 16, 17, 31, 32, 33, 47, 64, 100, 255, 257, 300, 530)


def check_kernel(random, interpolation, dtype):
    height, width, *size = (int(random.choice(EXTENTS)) for _ in range(4))
    channels = int(random.integers(1, 5))
    image = noise(random, (height, width, channels), dtype)
    top, left = (int(random.integers(extent)) * int(random.integers(2)) for extent in size)
    expected = resized(image, size, interpolation)[top:, left:]
    elements = _pixels.scratch_elements(height, width, *expected.shape)
    found, scratch = np.empty(expected.shape, dtype), np.empty(elements * image.itemsize, np.uint8)
    _pixels.resample(image, found, tuple(size), (top, left), _pixels.Filter[interpolation], scratch)
    if dtype == "uint8":
        assert_same(found, expected)
    else:  # Pillow's sums depend on its compiler.
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize(("dtype", "cases"), [("uint8", 30), ("float32", 8)])
@pytest.mark.parametrize("interpolation", FILTERS)
def test_every_kernel_matches_pillow(interpolation, dtype, cases):
    random = np.random.default_rng(len(interpolation))
    for _ in range(cases):
        check_kernel(random, interpolation, dtype)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corner": (1, 0)}, "outside"),
        ({"scratch": np.empty(8, np.uint8)}, "too small"),
        ({"source": np.zeros((8, 16, 3), np.uint8)[:, ::2]}, "not dense"),
        ({"source": np.zeros((8, 8, 1), np.uint8)}, "channels"),
        ({"source": np.zeros((0, 8, 3), np.uint8)}, "empty"),
    ],
)
def test_the_kernel_checks_its_arrays(change, message):
    arguments = {
        "source": np.zeros((8, 8, 3), np.uint8),
        "target": np.zeros((4, 4, 3), np.uint8),
        "size": (4, 4),
        "corner": (0, 0),
        "filter": _pixels.Filter.bilinear,
        "scratch": np.empty(1 << 12, np.uint8),
    }
    with pytest.raises(ValueError, match=message):
        _pixels.resample(**arguments | change)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, channels):
    images = noise(np.random.default_rng(0), (2, 40, 50, channels))
    given = in_layout(images, layout)
    program = compiled(lambda x: G.resize(x, (33, 70), "BICUBIC"), given.shape, layout=layout)
    expected = np.stack([resized(image, (33, 70), "bicubic") for image in images])
    assert_same(program(x=given)["y"], in_layout(expected, layout))


@pytest.mark.parametrize("max_size", [None, 7, 20])
@pytest.mark.parametrize("least", [1, 9])
def test_every_size_fits_the_bounds_and_some_reach_them(max_size, least):
    shape = (G.Dim(23, least), G.Dim(31, least), 1)
    program = compiled(lambda x: G.resize(x, 7, max_size=max_size), shape)
    shapes = []
    for height in range(least, 24):
        for width in range(least, 32):
            shapes.append(program(x=np.zeros((height, width, 1), np.uint8))["y"].shape)
            assert shapes[-1][:2] == size_by_short_side(height, width, 7, max_size)
    spec = program.plan.outputs["y"].spec
    assert tuple(np.max(shapes, axis=0)) == spec.max_shape
    assert np.prod(shapes, axis=1).max() == spec.max_elements


def test_pillows_names_for_the_filters():
    image = noise(np.random.default_rng(0), (9, 9, 3))
    resampling = pytest.importorskip("PIL.Image").Resampling
    program = compiled(lambda x: G.resize(x, [4], resampling.BOX), image.shape)
    assert_same(program(x=image)["y"], resized(image, (4, 4), "area"))


def test_an_empty_image_is_bad_input():
    program = compiled(lambda x: G.resize(x, 4), (G.Dim(9), G.Dim(9), 3))
    with pytest.raises(G.InputError, match="0 by 5 pixels"):
        program(x=np.zeros((0, 5, 3), np.uint8))


@pytest.mark.parametrize(
    ("arguments", "declared", "message"),
    [
        ((0,), {}, "size is 0"),
        ((2.5,), {}, "size is 2.5"),
        (((1, 2, 3),), {}, "or two"),
        ((4, "hamming"), {}, "allowed: nearest, bilinear, bicubic, area, lanczos"),
        ((4, "area", 3), {}, "max_size is 3"),
        (((4, 4), "area", 9), {}, "short side"),
        ((4,), {"layout": None}, "explicit layout"),
        ((4,), {"dtype": "int32"}, "uint8 or float32"),
        (((1 << 70, 1),), {}, "overflows"),
    ],
)
def test_refusals(arguments, declared, message):
    with pytest.raises(G.GraphError, match=message):
        compiled(lambda x: G.resize(x, *arguments), (8, 8, 3), **declared)

"""Every form of a kernel gives the same pixels, and so do OpenCV and NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from one_operator import Image, by_pillow, distance, noise, run
from pipeline_references import assert_same

from plait import _pixels
from plait import graph as G
from plait.graph.ops.image import opencv


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("factor", [-0.31, 0, 0.07])
def test_the_hue_is_pillows(factor):
    image = noise(400, 401, 3)
    image[:100] //= 16  # Near grey, the hue often lies on the border between two levels.
    hsv = by_pillow(lambda each: each.convert("HSV"), image) + np.array([int(factor * 255), 0, 0])
    expected = Image.frombytes("HSV", (401, 400), hsv.astype(np.uint8).tobytes()).convert("RGB")
    assert_same(run(G.adjust_hue, image, factor), np.asarray(expected))


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("shape", [(90, 300, 3), (70, 150, 1), (2, 2, 3), (1, 5, 1)])
def test_affine_warps_are_pillows(shape, interpolation):
    random, image = np.random.default_rng(0), noise(*shape)
    resample = Image.Resampling[interpolation.upper()]
    for spread in [(0.3, 0.3, 9), (2, 2, 50), (0, 0, 0), (900, 900, 0), (1e12, 0, 0)] * 3:
        along, across, shift = spread
        matrix = np.eye(2, 3) + random.normal(0, [[along, across, shift], [across, along, shift]])
        for each in matrix, matrix * [[1, 0, 1], [0, 1, 1]]:
            arguments = (333, 50), Image.AFFINE, each.ravel().tolist(), resample
            expected = by_pillow(lambda p, given=arguments: p.transform(*given), image)
            found = run(G.warp_affine, image, each, (50, 333), interpolation, inverse=True)
            assert_same(found, expected)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("width", [64, 67])
def test_large_images_are_normalised_alike(width, dtype):
    image, mean = noise(40, width, 3), np.float32([0.1, 0.5, 0.7])
    found = run(lambda x: G.normalize(G.to_tensor(x), mean, 0.3, dtype), image)
    expected = ((image / np.float32(255) - mean) / np.float32(0.3)).astype(dtype)
    assert_same(found, expected.transpose(2, 0, 1))


def test_the_kernels_check_their_arrays():
    image, steps = noise(4, 4, 3), [(_pixels.Adjustment.sharpness, 2.0)]
    for target, message in (image, "in place"), (noise(4, 5, 3), "differ"), (noise(4, 4, 2), "RGB"):
        with pytest.raises(ValueError, match=message):
            _pixels.adjust(image, target, steps)


@pytest.mark.parametrize("shape", [(30, 41, 3), (30, 41, 1), (1, 2, 4), (3, 1, 2)])
def test_numpy_stands_in_for_opencv(shape, monkeypatch):
    pytest.importorskip("cv2")
    image = noise(*shape)
    calls = [(G.flip, image), (G.flip, image, "both"), (G.gaussian_blur, image, (9, 5))]
    with_opencv = [run(*call) for call in calls]
    monkeypatch.setattr(opencv, "load_opencv", lambda: None)
    distances = [distance(run(*call), each) for call, each in zip(calls, with_opencv, strict=True)]
    assert distances[:2] == [0, 0]
    assert distances[2] <= 1


def test_opencv_starts_no_thread():
    pytest.importorskip("cv2")
    program = """
import os, cv2, numpy as np
from plait import graph as G
g, image = G.Graph(), np.zeros((1000, 1000, 3), np.uint8)
g.output("y", G.gaussian_blur(G.flip(g.input("x", image.shape, "uint8", "HWC")), 5))
before = os.listdir("/proc/self/task")
g.compile()(x=image)
assert os.listdir("/proc/self/task") == before
"""
    environment = os.environ | {"OPENCV_FOR_THREADS_NUM": "4"}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)

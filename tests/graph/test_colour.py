import colorsys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from one_operator import Image, by_pillow, distance, noise, run

from plait import graph as G

ImageEnhance = pytest.importorskip("PIL.ImageEnhance")
GREY = np.array([0.299, 0.587, 0.114])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [0, 0.3, 1, 1.1, 2.7])
@pytest.mark.parametrize(
    ("operator", "enhancer"),
    [
        (G.adjust_brightness, ImageEnhance.Brightness),
        (G.adjust_contrast, ImageEnhance.Contrast),
        (G.adjust_saturation, ImageEnhance.Color),
    ],
)
def test_bytes_equal_pillows_enhancers(operator, enhancer, factor, channels):
    image = noise(31, 47, channels)
    expected = by_pillow(lambda each: enhancer(each).enhance(factor), image)
    assert_array_equal(run(operator, image, factor), expected)


@pytest.mark.parametrize(("factor", "levels"), [(-0.5, -127), (-0.1, -25), (0, 0), (0.3, 76)])
def test_the_hue_of_bytes_turns_by_whole_levels(factor, levels):
    image = noise(20, 30, 3)
    hsv = by_pillow(lambda each: each.convert("HSV"), image) + np.array([levels, 0, 0])
    expected = Image.frombytes("HSV", (30, 20), hsv.astype(np.uint8).tobytes()).convert("RGB")
    assert_array_equal(run(G.adjust_hue, image, factor), expected)
    assert_array_equal(run(G.adjust_hue, image[..., :1], factor), image[..., :1])


@pytest.mark.parametrize("count", [1, 3])
def test_grayscale(count):
    for dtype, tolerance in ("uint8", 0.51), ("float32", 1e-6):
        image = noise(200, 190, 3, dtype=dtype)
        assert (
            distance(run(G.grayscale, image, count), np.dstack([image @ GREY] * count)) < tolerance
        )
        assert_array_equal(run(G.grayscale, image[..., :1], count), image[..., [0] * count])


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("float32", 1)])
def test_the_formulas(dtype, white):
    image = (noise(200, 190, 3, dtype=dtype) * [1, 0.5, 0.25]).astype(dtype)
    grey, given = image @ GREY, np.array([0.2, 0.4, 0.8]) * white

    def check(result, base, factor, delta=0):
        expected = ((image - base) * factor + base + delta).clip(0, white)
        assert result.dtype == dtype
        assert distance(result, expected) < (1.5 if white == 255 else 1e-6)

    check(run(G.adjust_brightness, image, 1.9, delta=-0.2 * white), 0.0, 1.9, -0.2 * white)
    check(run(G.adjust_saturation, image, 1.6), grey[..., None], 1.6)
    check(run(G.adjust_contrast, image, 1.6), grey.mean(), 1.6)
    check(run(G.adjust_contrast, image, 0.4, per_channel=True), image.mean((0, 1), float), 0.4)
    check(run(G.adjust_contrast, image, 0.4, mean=given), given, 0.4)
    check(run(G.adjust_contrast, image, 0.4, mean=given[0]), given[0], 0.4)


def in_hsv(image, turn=0, scale=1):
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3).tolist()]
    rgb = [colorsys.hsv_to_rgb((h + turn) % 1, min(s * scale, 1), v) for h, s, v in hsv]
    return np.reshape(rgb, image.shape)


@pytest.mark.filterwarnings("error")
def test_hue_and_saturation_in_hsv_agree_with_colorsys():
    ties = np.indices((3, 3, 3)).reshape(3, 1, 27).transpose(1, 2, 0) / 2
    image = np.concatenate([ties, noise(9, 27, 3, dtype="float32")], dtype=np.float32)
    for turn in -0.5, -0.2, 0, 0.07, 0.5:
        assert distance(run(G.adjust_hue, image, turn), in_hsv(image, turn)) < 2e-6
    levels = (image * 255).astype(np.uint8)
    for scale in 0, 0.4, 1, 2.5:
        for each, tolerance in (image, 1e-6), (levels, 0.501):
            result = run(G.adjust_saturation, each, scale, method="hsv")
            assert distance(result, in_hsv(each, scale=scale)) < tolerance


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: G.adjust_hue(G.adjust_saturation(G.adjust_contrast(x, 2), 2), 0.1),
        lambda x: G.grayscale(G.adjust_saturation(G.adjust_brightness(x, 2), 2, method="hsv")),
        lambda x: G.gaussian_blur(G.flip(G.pad(x, 9, padding_mode="reflect")), 3),
        lambda x: G.rotate(x, 9, "bilinear", padding_mode="edge"),
    ],
)
def test_numpy_makes_no_temporary_of_a_planes_size(operation):
    graph, image = G.Graph(), noise(600, 600, 3, dtype="float32")
    graph.output("result", operation(graph.input("image", image.shape, "float32", "HWC")))
    program = graph.compile(views=True)
    tracemalloc.start()
    try:
        program(image=image)
        assert tracemalloc.get_traced_memory()[1] < image.nbytes / 3 / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("operation", "channels", "message"),
    [
        (lambda x: G.adjust_hue(x, 0.6), 3, "allowed: numbers from -0.5 to 0.5"),
        (lambda x: G.adjust_brightness(x, -1), 3, "factor has -1"),
        (lambda x: G.adjust_contrast(x, 1, per_channel=True, mean=3), 3, "cannot go with mean"),
        (lambda x: G.adjust_contrast(x, 1, mean=(1, 2, 3)), 1, "3 numbers for 1 channel"),
        (lambda x: G.adjust_saturation(x, 1), 4, "it has 4 channels; allowed: 1 or 3"),
        (lambda x: G.adjust_saturation(x, x), 3, "the shape of factor"),
        (lambda x: G.grayscale(x, 2), 3, "allowed: 1 or 3"),
    ],
)
def test_mistakes_are_named(operation, channels, message):
    with pytest.raises(G.GraphError, match=message):
        run(operation, noise(2, 2, channels))
